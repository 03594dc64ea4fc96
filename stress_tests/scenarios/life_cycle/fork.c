/* Forks from every kind of caller while other tasks work and collect. The child uses the whole
 * runtime, and the parent's work goes on being checked. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/objects.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <weft/uv.h>

/* State that every child inherits. `receiver` and the member of `group` stay blocked on
 * `never_sent_on`, and `finished` has ended but has not been waited for. */
static weft_chan *never_sent_on;
static weft_task *receiver, *finished;
static weft_group *group;

static int receive(void *unused) {
    (void)unused;
    stress_check(weft_chan_recv(never_sent_on, NULL) == WEFT_ECLOSED, "a child woke its parent");
    return 0;
}

static void *receive_alone(void *unused) { return (void *)(intptr_t)receive(unused); }
static void *echo(void *value) { return value; }

static void check_others_are_gone(void) {
    void *result;
    stress_check(weft_wait(receiver, NULL) == WEFT_ECANCELED, "a lost task could be waited for");
    weft_detach(receiver);
    stress_ok(weft_wait(finished, &result));
    stress_check(result == &finished, "the result of a finished task was lost");
    stress_check(weft_group_wait(group) == WEFT_ECANCELED, "a lost member could be waited for");
    stress_check(weft_chan_send_until(never_sent_on, NULL, 0) == WEFT_ETIMEDOUT,
                 "a lost task received a value");
}

static void reap(void *child) {
    int status;
    stress_check(waitpid(*(pid_t *)child, &status, 0) > 0, "waitpid: %m");
    stress_check(status == 0, "a child ended with status %#x", status);
}

/* Forks. Returns true in the child, and false in the parent once the child has exited. Under a
 * sanitizer or an emulator the child exits at once, since their own state is inconsistent after a
 * fork. It exits by a bare system call: in _exit, ThreadSanitizer would report as leaked the
 * threads that only the parent has, and is about to join. */
static bool in_child(void) {
    pid_t child = fork();
    stress_check(child >= 0, "fork: %m");
    if (child > 0) stress_ok(weft_blocking(reap, &child));
    if (child == 0 && (STRESS_SANITIZED || EMULATED)) syscall(SYS_exit_group, 0);
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child == 0;
}

static void *fork_and_work(void *arg) {
    uint64_t seed = (uintptr_t)arg;
    cell *list = new_list(seed);
    if (!in_child()) return NULL;
    if (seed % 8 == 0) _exit(execlp("true", "true", NULL));
    check_others_are_gone();
    steps_take_each(seed);
    if (seed % 8 == 1 && in_child()) steps_take_each(~seed);
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    check_list(list, seed);
    _exit(0);
}

static void from_main(uint64_t seed) { fork_and_work((void *)seed); }

static void from_thread(uint64_t seed) {
    pthread_join(start_thread(fork_and_work, (void *)seed), NULL);
}

static void on_task(void *(*fn)(void *), uint64_t seed) {
    weft_task *task;
    weft_task_options options = {sizeof options, .interactive = seed % 3 == 0};
    stress_ok(weft_spawn_with(&task, fn, (void *)seed, &options));
    stress_ok(weft_wait(task, NULL));
}

static void from_task(uint64_t seed) { on_task(fork_and_work, seed); }

static void fork_in_region(void *is_child) { *(bool *)is_child = in_child(); }

/* The child process exits when this task returns. */
static void *block_and_return(void *seed) {
    bool is_child;
    stress_ok(weft_blocking(fork_in_region, &is_child));
    if (is_child) steps_take_each((uintptr_t)seed);
    return NULL;
}

static void from_blocking_region(uint64_t seed) { on_task(block_and_return, seed); }

static void *fork_and_yield(void *unused) {
    void *is_child = in_child() ? &is_child : NULL;
    stress_ok(weft_coroutine_yield(&is_child));
    return unused;
}

/* In the child the task must stay on the thread that forked, even after weft_state_restore. */
static void *resume_and_restore(void *seed) {
    weft_state before;
    void *is_child = NULL;
    stress_ok(weft_state_save(&before));
    stress_ok(
        weft_coroutine_resume(allocated(weft_coroutine_new(fork_and_yield, NULL)), &is_child));
    stress_ok(weft_state_restore(&before));
    if (!is_child) return NULL;
    steps_take_each((uintptr_t)seed);
    stress_check(gettid() == getpid(), "the task has left the child's first thread");
    return NULL;
}

static void from_coroutine(uint64_t seed) { on_task(resume_and_restore, seed); }

typedef struct theft {
    weft_job job;
    weft_task *owner;
    weft_semaphore begun, may_end;
    bool is_child, has_forked;
} theft;

static void be_the_thief(theft *self) {
    stress_ok(weft_semaphore_release(&self->begun, 1));
    stress_ok(weft_semaphore_acquire(&self->may_end));
}

static void fork_under_thief(theft *self) {
    stress_ok(weft_semaphore_acquire(&self->begun));
    self->is_child = in_child();
    stress_ok(weft_semaphore_release(&self->may_end, 1));
}

static int play_part(int64_t begin, int64_t end, void *arg) {
    theft *self = arg;
    (void)begin, (void)end;
    if (weft_self() != self->owner) {
        be_the_thief(self);
    } else if (!self->has_forked) {
        self->has_forked = true;
        fork_under_thief(self);
    }
    return 0;
}

static void from_loop(uint64_t seed) {
    theft self = {.owner = weft_self()};
    weft_loop_options options = {sizeof options, .scratch_size = 8};
    int result = weft_for_with(0, 2, play_part, &self, &options);
    stress_check(result == (self.is_child ? WEFT_ECANCELED : 0), "the loop gave %d", result);
    if (!self.is_child) return;
    steps_take_each(seed);
    _exit(0);
}

static void run_job(weft_task *task, weft_job *job) {
    (void)task;
    be_the_thief((theft *)job);
}

static void before_join(uint64_t seed) {
    theft self = {.owner = weft_self()};
    weft_fork(self.owner, &self.job, run_job);
    fork_under_thief(&self);
    weft_join(self.owner, &self.job);
    stress_check(weft_cancel_clear() == self.is_child, "a join hid that its job was lost");
    if (!self.is_child) return;
    steps_take_each(seed);
    _exit(0);
}

static void fork_in_job(weft_task *task, weft_job *job) {
    (void)task;
    stress_ok(weft_semaphore_release(&((theft *)job)->begun, 1));
    fork_and_work(job);
}

static void from_thief(uint64_t unused) {
    (void)unused;
    theft self = {.owner = weft_self()};
    weft_fork(self.owner, &self.job, fork_in_job);
    stress_ok(weft_semaphore_acquire(&self.begun));
    weft_join(self.owner, &self.job);
}

/* Forks on libuv's thread, as uv_spawn does. */
static int fork_on_loop(struct uv_loop_s *loop, weft_uv_call *call, void *child) {
    (void)loop;
    if ((*(pid_t *)child = fork()) == 0) syscall(SYS_exit_group, 0);
    weft_uv_finish(call, 0);
    return 0;
}

static void from_libuv(uint64_t unused) {
    (void)unused;
    pid_t child;
    stress_ok(weft_uv_run(fork_on_loop, NULL, &child));
    stress_ok(weft_blocking(reap, &child));
}

static void prepare(void) {
    /* On musl, a child that is forked while libuv starts cannot use libuv. */
    if (ON_MUSL) from_libuv(0);
    stress_ok(weft_chan_new(&never_sent_on, 0));
    stress_ok(weft_spawn(&finished, echo, &finished));
    while (stress_stat("sched.tasks") > 0) weft_yield();
    stress_ok(weft_spawn(&receiver, receive_alone, NULL));
    stress_ok(weft_group_new(&group));
    stress_ok(weft_group_spawn(group, receive, NULL));
}

static void run(uint64_t seed) {
    static void (*const ways[])(uint64_t seed) = {from_main,  from_thread,          from_task,
                                                  from_loop,  from_blocking_region, before_join,
                                                  from_thief, from_libuv,           from_coroutine};
    stress_load_start(stress_random(&seed));
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) ways[way](stress_random(&seed));
    stress_load_stop();
}

static void finish(void) {
    weft_chan_close(never_sent_on);
    stress_ok(weft_wait(receiver, NULL));
    stress_ok(weft_wait(finished, NULL));
    stress_ok(weft_group_wait(group));
    weft_group_free(group);
    weft_chan_free(never_sent_on);
}

STRESS_SCENARIO(.name = "fork", .prepare = prepare, .round = run, .finish = finish,
                .summary = "a child forked under load can use everything, and harms nothing")
