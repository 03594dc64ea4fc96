/* While the host's tasks run, a plug-in on the shared library starts and shuts down the same
 * runtime. A second plug-in, which contains its own copy of Weft, must be refused. */
#include "stress_tests/scenarios/life_cycle/plug_in.h"
#include "stress_tests/steps/load.h"
#include <dlfcn.h>
#include <string.h>

static void expect_success(const char *cause) { stress_check(!cause, "the plug-in: %s", cause); }

static void expect_refusal(const char *cause, const char *path) {
    stress_check(cause && strstr(cause, "second copy of Weft") && strstr(cause, path) &&
                     strstr(cause, IS_STATIC    ? "weft-stress"
                                   : ON_WINDOWS ? "weft.dll"
                                                : "libweft.so"),
                 "a second copy gave: %s", cause ? cause : "success");
}

static void visit(const char *path, bool is_second_copy) {
    void *library = dlopen(path, RTLD_NOW);
    const plug_in *guest = library ? dlsym(library, "the_plug_in") : NULL;
    stress_check(guest, "%s", dlerror());
    if (is_second_copy) {
        expect_refusal(guest->open(), path);
        expect_refusal(guest->work(), path);
    } else {
        expect_success(guest->open());
        expect_success(guest->work());
        expect_success(guest->close());
    }
    dlclose(library);
}

static void prepare(void) { stress_need_file(STATIC_PLUG_IN); }

static void run(uint64_t seed) {
    stress_ok(weft_init());
    if (!IS_STATIC) visit(SHARED_PLUG_IN, false);
    stress_check(stress_stat("sched.workers") > 0, "the plug-in took the host's runtime with it");
    stress_load_start(stress_random(&seed));
    if (!IS_STATIC) visit(SHARED_PLUG_IN, false);
    visit(STATIC_PLUG_IN, true);
    steps_take_each(seed);
    stress_load_stop();
    stress_ok(weft_gc_wait_finalizers());
    stress_ok(weft_shutdown());
    stress_check(stress_stat("sched.workers") == 0, "the host's shutdown was not the last");
}

STRESS_SCENARIO(.name = "two-libraries", .prepare = prepare, .round = run,
                .summary = "a plug-in shares the host's runtime, and a second copy is refused")
