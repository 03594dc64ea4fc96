/* Steps with tasks, loops, forks, coroutines, threads and cancellation. */
#include "stress_tests/steps/steps.h"
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum { FEW = 4, ITERATIONS = 24 };

static void *make_token(void *seed) {
    static const weft_local key;
    token *made = token_new((uintptr_t)seed);
    bool kept = granted(weft_local_set(&key, made));
    steps_nest((uintptr_t)seed);
    stress_check(!kept || weft_local_get(&key) == made, "a task-local has changed");
    return made;
}

static void spawn(uint64_t seed) {
    weft_task *tasks[FEW] = {0};
    for (int index = 0; index < FEW; index++) {
        weft_task_options options = {sizeof options, "step", seed % 5 ? 0 : 512 << 10,
                                     seed % 7 == 0};
        granted(weft_spawn_with(&tasks[index], make_token, (void *)(seed + index), &options));
    }
    for (int index = 0; index < FEW; index++) {
        void *result;
        if (!tasks[index]) continue;
        stress_ok(weft_wait(tasks[index], &result));
        token_expect(result, seed + index);
    }
}

typedef struct harvest {
    uint64_t seed;
    token *tokens[ITERATIONS];
} harvest;

static int fill_range(int64_t begin, int64_t end, void *arg) {
    harvest *all = arg;
    token **scratch = weft_scratch();
    for (int64_t index = begin; index < end; index++) {
        stress_check(!all->tokens[index], "an iteration ran twice");
        *scratch = token_new(all->seed + index);
        if (index % (ITERATIONS / 2) == 1) steps_nest(all->seed + index);
        all->tokens[index] = *scratch;
    }
    return 0;
}

static void loop(uint64_t seed) {
    harvest all = {stress_random(&seed)};
    weft_loop_options options = stress_any_schedule(&seed);
    options.scratch_size = sizeof(token *);
    if (!granted(weft_for_with(0, ITERATIONS, fill_range, &all, &options))) return;
    for (int index = 0; index < ITERATIONS; index++)
        token_expect(all.tokens[index], all.seed + index);
}

static int add_range(int64_t begin, int64_t end, void *sum, void *unused) {
    (void)unused;
    for (int64_t index = begin; index < end; index++) *(int64_t *)sum += index;
    return 0;
}

static int check_range(int64_t begin, int64_t end, void *sum, bool final, void *unused) {
    stress_check(!final || *(int64_t *)sum == begin * (begin - 1) / 2, "a scan went wrong");
    return add_range(begin, end, sum, unused);
}

static void add(void *left, const void *right, void *unused) {
    (void)unused;
    *(int64_t *)left += *(const int64_t *)right;
}

static void reduce(uint64_t seed) {
    int64_t count = (int64_t)stress_below(&seed, 20000), sum;
    weft_reduction how = {sizeof how, sizeof sum, .combine = add, .blocks = 16};
    if (granted(seed % 2 ? weft_reduce(&sum, 0, count, add_range, NULL, &how)
                         : weft_scan(&sum, 0, count, check_range, NULL, &how)))
        stress_check(sum == count * (count - 1) / 2, "a sum went wrong");
}

typedef struct branch {
    weft_job job;
    uint64_t seed;
    int depth, leaves;
    token *made;
} branch;

static void grow(weft_task *self, weft_job *job) {
    branch *own = (branch *)job;
    own->made = token_new(own->seed);
    own->leaves = 1;
    if (own->depth == 0) return;
    branch left = {.seed = 2 * own->seed, own->depth - 1};
    branch right = {.seed = 2 * own->seed + 1, own->depth - 1};
    weft_fork(self, &left.job, grow);
    if (own->seed % 8 == 0) weft_yield();
    grow(self, &right.job);
    weft_join(self, &left.job);
    token_expect(left.made, left.seed);
    token_expect(right.made, right.seed);
    own->leaves = left.leaves + right.leaves;
}

static void fork_and_join(uint64_t seed) {
    branch root = {.seed = seed, 4};
    grow(weft_self(), &root.job);
    stress_check(root.leaves == 1 << root.depth, "a tree of forks had %d leaves", root.leaves);
}

static int sleep_until_canceled(void *arg) {
    int error = weft_sleep(WEFT_FOREVER);
    stress_check(error == WEFT_ECANCELED, "an endless sleep gave %d", error);
    if (arg) token_check(arg);
    return error;
}

static int sleep_in_range(int64_t begin, int64_t end, void *arg) {
    (void)begin, (void)end;
    return sleep_until_canceled(arg);
}

static void *loop_until_canceled(void *arg) {
    return (void *)(intptr_t)weft_for(0, FEW, sleep_in_range, arg);
}

static void cancel_task(uint64_t seed) {
    weft_task *task;
    void *result;
    if (!granted(weft_spawn(&task, loop_until_canceled, token_new(seed)))) return;
    stress_ok(weft_sleep(seed % 100000));
    weft_cancel(task);
    stress_ok(weft_wait(task, &result));
    stress_check((intptr_t)result == WEFT_ECANCELED, "a canceled loop gave %p", result);
}

static int give_up(void *seed) {
    steps_nest((uintptr_t)seed);
    return weft_fail(WEFT_EIO, "on purpose");
}

static void cancel_group(uint64_t seed) {
    weft_group *group;
    if (!granted(weft_group_new(&group))) return;
    for (int count = 0; count < FEW; count++)
        granted(weft_group_spawn(group, sleep_until_canceled, token_new(seed + count)));
    if (granted(weft_group_spawn(group, give_up, (void *)seed)))
        stress_check(weft_group_wait(group) == WEFT_EIO, "a group lost its first failure");
    weft_group_free(group);
}

static void nap(void *microseconds) { usleep((useconds_t)(uintptr_t)microseconds); }

static void block(uint64_t seed) {
    token *live = token_new(seed);
    if (!granted(weft_pin())) return;
    pid_t thread = gettid();
    granted(weft_blocking(nap, (void *)(seed % 200)));
    steps_nest(seed);
    stress_check(gettid() == thread, "a pinned task has moved");
    weft_unpin();
    token_expect(live, seed);
}

static void *visit(void *seed) {
    if (granted(weft_thread_attach())) token_expect(make_token(seed), (uintptr_t)seed);
    return NULL;
}

static void host_visitor(void *seed) {
    pthread_t thread;
    stress_check(pthread_create(&thread, NULL, visit, seed) == 0, "cannot start a thread");
    pthread_join(thread, NULL);
}

static void start_thread(uint64_t seed) { granted(weft_blocking(host_visitor, (void *)seed)); }

static void *generate(void *seed) {
    for (uint64_t next = (uintptr_t)seed;; next++) {
        token *kept = token_new(~next);
        void *value = token_new(next);
        if (next % FEW == 0) steps_nest(next);
        stress_ok(weft_coroutine_yield(&value));
        token_expect(kept, ~next);
    }
    return NULL;
}

static void *take_next(void *generator) {
    void *value = NULL;
    stress_ok(weft_coroutine_resume(generator, &value));
    return value;
}

/* The generator is resumed here and then on another task. Two times in three it is abandoned. */
static void run_generator(uint64_t seed) {
    weft_coroutine *generator = obtained(weft_coroutine_new(generate, (void *)seed));
    if (!generator) return;
    token_expect(take_next(generator), seed);
    weft_task *task;
    void *value;
    if (!granted(weft_spawn(&task, take_next, generator))) return;
    stress_ok(weft_wait(task, &value));
    token_expect(value, seed + 1);
    if (seed % 3 == 0) stress_ok(weft_coroutine_close(generator));
}

/* A crowd of tasks waits for a few milliseconds, and ends. A checked build trims that often, so the
 * wake-ups meet trims of the tasks' stacks, and later steps meet trims of what the crowd left. */
enum { CROWD = 48, FRAME_WORDS = 1024 };

static void *wait_with_frame(void *gate) {
    volatile uintptr_t frame[FRAME_WORDS];
    for (int index = 0; index < FRAME_WORDS; index++) frame[index] = (uintptr_t)gate + index;
    stress_ok(weft_semaphore_acquire(gate));
    for (int index = 0; index < FRAME_WORDS; index++)
        stress_check(frame[index] == (uintptr_t)gate + index, "a waiting task's frame has changed");
    return NULL;
}

static void gather_crowd(uint64_t seed) {
    weft_task *tasks[CROWD];
    weft_semaphore gate = {0};
    int count = 0, wanted = 1 + (int)stress_below(&seed, CROWD);
    while (count < wanted && granted(weft_spawn(&tasks[count], wait_with_frame, &gate))) count++;
    weft_sleep(stress_below(&seed, 4000000));
    stress_ok(weft_semaphore_release(&gate, count));
    while (count > 0) stress_ok(weft_wait(tasks[--count], NULL));
}

static void *post_after_nap(void *semaphore) {
    stress_ok(weft_sleep(100000));
    sem_post(semaphore);
    return NULL;
}

/* Keeps its core without telling Weft: now and then by spinning for longer than a time slice, and
 * otherwise by blocking until a new task has run. */
static void keep_core(uint64_t seed) {
    token *kept = token_new(seed);
    sem_t semaphore;
    weft_task *task;
    sem_init(&semaphore, 0, 0);
    if (granted(weft_spawn(&task, post_after_nap, &semaphore))) {
        if (seed % 32 == 0) stress_spin(12000000);
        while (sem_wait(&semaphore) != 0) continue; /* a collection may interrupt it */
        stress_ok(weft_wait(task, NULL));
    }
    sem_destroy(&semaphore);
    token_expect(kept, seed);
}

step *const task_steps[] = {run_generator, spawn,       loop,         reduce,
                            fork_and_join, cancel_task, cancel_group, block,
                            start_thread,  keep_core,   gather_crowd, NULL};
