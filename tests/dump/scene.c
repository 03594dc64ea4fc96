#include "tests/dump/scene.h"
#include "tests/dump/text.h"
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static weft_chan *channel;
static int ends[2];
static atomic_bool is_over;
static _Atomic int arrived;
static weft_task *tasks[8];
static int task_count;
static pthread_t thread;

void scene_check(int error) {
    if (!error) return;
    fprintf(stderr, "%s\n", weft_last_error());
    abort();
}

__attribute__((noinline)) weft_task *scene_spawn(const char *name, void *(*fn)(void *arg),
                                                 void *arg) {
    weft_task *task;
    weft_task_options options = {sizeof options, .name = name};
    scene_check(weft_spawn_with(&task, fn, arg, &options));
    return task;
}

__attribute__((noinline)) static void *enter(void *fn) {
    ((void (*)(void))fn)();
    scene_keep_frame();
    return NULL;
}

static inline void receive(void) {
    void *value;
    arrived++;
    weft_chan_recv(channel, &value);
}

/* The local is for the debugger to find. */
static void receiver(void) {
    volatile int answer = 42;
    receive();
    (void)answer;
}

static void pinned(void) {
    scene_check(weft_pin());
    receive();
    weft_unpin();
}

static void spinner(void) {
    for (arrived++; !is_over;) continue;
}

/* No signal may cut this short. */
static void poll_pipe(void *unused) {
    (void)unused;
    arrived++;
    if (poll(&(struct pollfd){ends[0], POLLIN}, 1, -1) != 1) abort();
}

static void blocker(void) { scene_check(weft_blocking(poll_pipe, NULL)); }

static void *inner_coroutine(void *unused) {
    receive();
    return unused;
}

static void *outer_coroutine(void *unused) {
    scene_check(weft_coroutine_resume(weft_coroutine_new(inner_coroutine, NULL), NULL));
    return unused;
}

static void resumer(void) {
    scene_check(weft_coroutine_resume(weft_coroutine_new(outer_coroutine, NULL), NULL));
}

static void plain(void) {
    scene_check(weft_thread_attach());
    receive();
    scene_check(weft_thread_detach());
}

static void latecomer(void) {}

/* The spinner has the only core by the time that it wakes. */
static weft_chan *bell;

static void sleeper(void) {
    void *value;
    arrived++;
    weft_chan_recv(bell, &value);
}

static void add(const char *name, void (*fn)(void)) {
    tasks[task_count++] = scene_spawn(name, enter, (void *)fn);
}

static void await(int count) {
    while (arrived < count) weft_yield();
}

static int count_in_dump(const char *words) {
    int count = 0;
    for (const char *at = dump_text(); (at = strstr(at, words)); at++) count++;
    return count;
}

void scene_begin(void) {
    scene_check(weft_configure("threads", "1"));
    scene_check(weft_configure("time_slices", "off")); /* so that tasks stay behind the spinner */
    scene_check(weft_configure("detect_blocking", "off"));
    scene_check(weft_chan_new(&channel, 0));
    scene_check(weft_chan_new(&bell, 0));
    if (pipe(ends) != 0 || pthread_create(&thread, NULL, enter, (void *)plain) != 0) abort();
    add("receiver", receiver);
    add("pinned", pinned);
    add("blocker", blocker);
    add("resumer", resumer);
    add("sleeper", sleeper);
    await(6);
    add("spinner", spinner);
    await(7);
    while (count_in_dump("waiting for a sender") < 5) weft_yield();
    weft_chan_close(bell);
    add("latecomer", latecomer);
}

void scene_end(void) {
    is_over = true;
    weft_chan_close(channel);
    if (write(ends[1], "", 1) != 1) abort();
    while (task_count > 0) scene_check(weft_wait(tasks[--task_count], NULL));
    pthread_join(thread, NULL);
    close(ends[0]);
    close(ends[1]);
    weft_chan_free(channel);
    weft_chan_free(bell);
    is_over = false;
    arrived = 0;
}
