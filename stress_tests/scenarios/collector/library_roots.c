/* An interpreter's library is loaded and unloaded repeatedly while another thread collects. While
 * the library is loaded, its global variables hold the only pointers to two lists. */
#include "stress_tests/support/objects.h"
#include <dlfcn.h>

enum { LOADS = 5, GLOBALS = 2 };

static void **globals[GLOBALS];

static void *set_globals(void *seed) {
    for (int index = 0; index < GLOBALS; index++)
        *globals[index] = new_list((uintptr_t)seed + index);
    return NULL;
}

static void load_and_use(uint64_t *random) {
    void *library = dlopen(INTERPRETER_LIBRARY, RTLD_NOW);
    stress_check(library, "%s", dlerror());
    globals[0] = dlsym(library, "zeroed_global");
    globals[1] = dlsym(library, "initialised_global");
    stress_check(globals[0] && globals[1], "the library lacks its globals");
    uint64_t seed = stress_random(random);
    pthread_join(start_thread(set_globals, (void *)seed), NULL);
    for (int round = 0; round < 2; round++) collect_and_reuse(random);
    for (int index = 0; index < GLOBALS; index++) check_list(*globals[index], seed + index);
    stress_check(dlclose(library) == 0, "%s", dlerror());
}

static void prepare(void) {
    stress_need_file(INTERPRETER_LIBRARY);
    weft_gc_collect();
}

static void run(uint64_t seed) {
    collector other;
    start_collector(&other, stress_random(&seed));
    for (int count = 0; count < LOADS; count++) load_and_use(&seed);
    stop_collector(&other);
}

STRESS_SCENARIO(.name = "library-roots", .prepare = prepare, .round = run,
                .summary = "the globals of a library that is loaded late are roots")
