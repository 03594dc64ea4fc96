/* A C program that loads plug-ins while it uses Weft. Each case has a fresh process. */
#include "tests/support.h"
#include <dlfcn.h>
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

/* Where hwloc has plug-ins, the first caller sleeps until this dlopen has ended. */
__attribute__((visibility("default"))) void in_constructor(void);
void in_constructor(void) {
    pthread_create(&first_caller, NULL, make_first_call, NULL);
    while (!first_call_returned && !is_asleep(first_callers_id)) sched_yield();
    run_a_task();
}

static int called_from_a_constructor(void) {
    require(dlopen(CONSTRUCTOR_PLUG_IN, RTLD_NOW));
    require(pthread_join(first_caller, NULL) == 0 && tasks_done == 2);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(loaded_by_a_running_task),
        test_apart(loaded_before_the_first_task),
        test_apart(called_from_a_constructor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
