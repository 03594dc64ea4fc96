/* C code that keeps its state in thread-locals, served by hooks or by pinning every task. */
#include "tests/gc/garbage.h"

enum { TASKS = 20, WAITS = 30 };

static _Thread_local void *extension_state;
static _Thread_local int nesting; /* 1 once the worker has started, and one more for each hook */
static const weft_local saved_state;
static atomic_int workers, switches, finalized, faults;

__attribute__((noinline)) static void **state_here(void) {
    void **address = &extension_state;
    __asm__ volatile("" : "+r"(address));
    return address;
}

static void worker_start(void *level) {
    if (level == as_pointer(1)) faults += nesting++ != 0;
    workers++;
}

static void worker_end(void *unused) {
    (void)unused;
    faults += nesting != 1;
    workers--;
}

static void switch_in(weft_task *task, void *level) {
    faults += as_pointer(nesting++) != level || task != weft_self();
    if (level == as_pointer(1)) *state_here() = weft_local_get(&saved_state);
    switches++;
}

static void switch_out(weft_task *task, void *level) {
    faults += as_pointer(--nesting) != level || task != weft_self();
    if (level == as_pointer(1)) faults += weft_local_set(&saved_state, *state_here()) != 0;
}

static void *use_extension(void *own) {
    *state_here() = own;
    for (int round = 0; round < WAITS; round++) {
        round % 2 ? weft_yield() : (void)weft_sleep(50000);
        weft_unpin();
        faults += *state_here() != own;
    }
    return NULL;
}

static int use_in_body(int64_t begin, int64_t end, void *unused) {
    (void)end, (void)unused;
    use_extension(as_pointer(begin + 1));
    return 0;
}

static int run_users(void) {
    weft_task *tasks[TASKS];
    for (int index = 0; index < TASKS; index++)
        require(weft_spawn(&tasks[index], use_extension, &tasks[index]) == 0);
    require(weft_for(0, TASKS, use_in_body, NULL) == 0);
    for (int index = 0; index < TASKS; index++) require(weft_wait(tasks[index], NULL) == 0);
    return 0;
}

static int add_hooks(intptr_t level) {
    weft_task_hooks hooks = {sizeof hooks, switch_in,  switch_out,
                             worker_start, worker_end, as_pointer(level)};
    return weft_task_add_hooks(&hooks);
}

static int with_hooks(void) {
    require(weft_configure("threads", "3") == 0 && add_hooks(1) == 0 && weft_init() == 0);
    require(add_hooks(2) == 0 && run_users() == 0 && workers > 0);
    require(weft_shutdown() == 0);
    require(faults == 0 && workers == 0 && switches >= TASKS * WAITS);
    return 0;
}

static void forget_state(void *unused) {
    (void)unused;
    faults += nesting != 1;
    finalized++;
}

static void set_a_local(void *object, void *unused) {
    (void)unused;
    static const weft_local key = {forget_state};
    faults += nesting != 2 || weft_local_set(&key, object) != 0;
}

static void make_garbage(void *unused) { weft_gc_finalize(weft_gc_alloc(16), set_a_local, unused); }

static int with_finalizers(void) {
    require(add_hooks(1) == 0);
    without_trace(make_garbage, NULL);
    weft_gc_collect();
    require(weft_gc_wait_finalizers() == 0 && finalized == 1 && faults == 0);
    return 0;
}

static int with_pins(void) {
    require(setenv("WEFT_PIN_TASKS", "On", 1) == 0 && weft_configure("threads", "2") == 0);
    require(run_users() == 0 && faults == 0);
    return 0;
}

static int with_neither(void) {
    require(weft_configure("threads", "2") == 0 && run_users() == 0 && faults > 0);
    return 0;
}

static int with_too_many(void) {
    for (int count = 0; count < 16; count++) require(add_hooks(0) == 0);
    require(add_hooks(0) == WEFT_ENOMEM && weft_task_add_hooks(NULL) == WEFT_EINVAL);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"hooks carry a thread-local along with its task", passes_apart,
         .initial_state = with_hooks},
        {"pinning every task keeps it in place", passes_apart, .initial_state = with_pins},
        {"with neither, tasks see each other's", passes_apart, .initial_state = with_neither},
        {"the number of hooks has a limit", passes_apart, .initial_state = with_too_many},
        {"finalizers switch out before their locals go", passes_apart,
         .initial_state = with_finalizers},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
