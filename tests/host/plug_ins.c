/* A C program that loads plug-ins while it uses Weft. Each case has a fresh process. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

enum { TASKS = 20 };

/* ---- The C++ library comes with a plug-in. ---- */

static weft_once loading;
static bool (*keeps_its_exception)(int number, void (*wait)(void));

static int load_cxx(void *unused) {
    (void)unused;
    void *plug_in = dlopen(CXX_PLUG_IN, RTLD_NOW | RTLD_LOCAL);
    if (plug_in) *(void **)&keeps_its_exception = dlsym(plug_in, "keeps_its_exception");
    return !keeps_its_exception;
}

static void nap(void) { weft_sleep(MILLISECOND); }

static void *load_and_throw(void *number) {
    nap();
    return as_pointer(weft_once_run(&loading, load_cxx, NULL) == 0 &&
                      keeps_its_exception((int)(intptr_t)number, nap));
}

static int throw_in_tasks(void) {
    weft_task *tasks[TASKS];
    for (intptr_t index = 0; index < TASKS; index++)
        require(weft_spawn(&tasks[index], load_and_throw, as_pointer(index + 1)) == 0);
    for (int index = 0; index < TASKS; index++) {
        void *kept;
        require(weft_wait(tasks[index], &kept) == 0 && kept);
    }
    return 0;
}

/* hwloc's plug-ins would bring the C++ library earlier. */
static int loaded_by_a_running_task(void) {
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    return throw_in_tasks();
}

static int loaded_before_the_first_task(void) {
    require(weft_once_run(&loading, load_cxx, NULL) == 0);
    return throw_in_tasks();
}

/* ---- A constructor calls Weft while another thread makes the first call. ---- */

static void (*constructor)(void);
static pthread_t first_caller;
static _Atomic pid_t first_callers_id;
static atomic_bool first_call_returned;
static atomic_int tasks_done;

static void *nap_and_count(void *unused) {
    nap();
    tasks_done++;
    return unused;
}

static void run_a_task(void) {
    weft_task *task;
    if (weft_spawn(&task, nap_and_count, NULL) == 0) weft_wait(task, NULL);
}

static void *make_first_call(void *unused) {
    first_callers_id = gettid();
    run_a_task();
    first_call_returned = true;
    return unused;
}

static bool is_asleep(pid_t thread) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "r");
    if (!file) return false;
    bool found = fscanf(file, "%*s %*s %c", &state) == 1;
    fclose(file);
    return found && state == 'S';
}

__attribute__((visibility("default"))) void in_constructor(void);
void in_constructor(void) {
    if (constructor) constructor();
}

/* Where hwloc has plug-ins, the first caller sleeps until this dlopen has ended. */
static void call_beside_first_caller(void) {
    pthread_create(&first_caller, NULL, make_first_call, NULL);
    while (!first_call_returned && !is_asleep(first_callers_id)) sched_yield();
    run_a_task();
}

static int called_from_a_constructor(void) {
    constructor = call_beside_first_caller;
    require(dlopen(PLUG_IN, RTLD_NOW));
    require(pthread_join(first_caller, NULL) == 0 && tasks_done == 2);
    return 0;
}

static int constructors_error = -1;

static void load_and_use_cxx(void) { constructors_error = loaded_before_the_first_task(); }

static int loaded_and_used_inside_dlopen(void) {
    constructor = load_and_use_cxx;
    require(dlopen(PLUG_IN, RTLD_NOW));
    return constructors_error;
}

static _Atomic pid_t collectors_id;

static void *collect(void *unused) {
    collectors_id = gettid();
    weft_gc_collect();
    return unused;
}

static int a_handler_of_the_stop_signal_is_unloaded(void) {
    void *plug_in = dlopen(PLUG_IN, RTLD_NOW);
    struct sigaction action = {.sa_flags = SA_RESTART}, before;
    require(plug_in && (*(void **)&action.sa_handler = dlsym(plug_in, "ignore_signal")));
    require(weft_thread_attach() == 0 && sigaction(SIGURG, &action, &before) == 0);
    pthread_t collector;
    require(pthread_create(&collector, NULL, collect, NULL) == 0);
    require(pthread_join(collector, NULL) == 0 && sigaction(SIGURG, &before, NULL) == 0);
    require(dlclose(plug_in) == 0 && raise(SIGURG) == 0);
    return 0;
}

static int hooks_keep_their_plug_in_loaded(void) {
    static int switches;
    void *plug_in = dlopen(PLUG_IN, RTLD_NOW);
    weft_task_hooks hooks = {sizeof hooks, .arg = &switches};
    require(plug_in && (*(void **)&hooks.switch_in = dlsym(plug_in, "count_switch")));
    require(weft_task_add_hooks(&hooks) == 0 && dlclose(plug_in) == 0);
    run_a_task();
    require(switches > 0);
    return 0;
}

/* ---- The loader's lock, which a collection needs too. ---- */

static atomic_bool has_loader_lock, may_let_go;

static int allocate_while_listing(struct dl_phdr_info *object, size_t size, void *collector) {
    (void)object, (void)size;
    pthread_create(collector, NULL, collect, NULL);
    while (!is_asleep(collectors_id)) sched_yield();
    bool worked = true;
    for (int index = 0; index < 1000 && worked; index++) {
        void *made = weft_gc_alloc_data(100000);
        worked = made && weft_gc_retain(made) == 0 && weft_gc_release(made) == 0;
    }
    return worked ? 1 : -1;
}

static int a_callback_of_dl_iterate_phdr_allocates(void) {
    pthread_t collector;
    require(weft_gc_alloc(16) && dl_iterate_phdr(allocate_while_listing, &collector) == 1);
    weft_thread_detach();
    require(pthread_join(collector, NULL) == 0);
    return 0;
}

static int stay_in_callback(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    has_loader_lock = true;
    while (!may_let_go) sched_yield();
    return 1;
}

static void *hold_loader_lock(void *unused) {
    dl_iterate_phdr(stay_in_callback, unused);
    return unused;
}

static void *volatile in_static_data;

__attribute__((noinline)) static weft_gc_weak *hold_in_static_data(void) {
    return weft_gc_weak_new(in_static_data = weft_gc_alloc(16));
}

static int collect_in_child(void) {
    weft_gc_weak *weak = hold_in_static_data();
    clear_stack();
    weft_gc_collect();
    int64_t collections;
    require(weft_stat("gc.collections", &collections) == 0 && collections == 1);
    require(weft_gc_weak_get(weak) == in_static_data);
    return 0;
}

static void a_child_collects_though_the_lock_was_taken_at_the_fork(void **state) {
    (void)state;
    if (WEFT__SANITIZED || EMULATED) skip(); /* their own state does not survive such a fork */
    pthread_t holder;
    assert_int_equal(pthread_create(&holder, NULL, hold_loader_lock, NULL), 0);
    while (!has_loader_lock) sched_yield();
    outcome result = run_apart(collect_in_child);
    may_let_go = true;
    pthread_join(holder, NULL);
    assert_int_equal(result.status, 0);
}

int main(void) {
    const struct CMUnitTest cxx[] = {
        test_apart(loaded_by_a_running_task),
        test_apart(loaded_before_the_first_task),
        test_apart(loaded_and_used_inside_dlopen),
    };
    const struct CMUnitTest tests[] = {
        test_apart(called_from_a_constructor),
        test_apart(a_handler_of_the_stop_signal_is_unloaded),
        test_apart(hooks_keep_their_plug_in_loaded),
        test_apart(a_callback_of_dl_iterate_phdr_allocates),
        cmocka_unit_test(a_child_collects_though_the_lock_was_taken_at_the_fork),
    };
    /* AddressSanitizer cannot throw through a C++ library that it did not find at the start. */
    return (!WEFT__ASAN && cmocka_run_group_tests(cxx, NULL, NULL)) ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
