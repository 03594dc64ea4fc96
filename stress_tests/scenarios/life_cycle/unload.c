/* A host that does not link Weft loads and unloads a plug-in that does: first one on the shared
 * library, then one on the static library. The host is unload_host.c. */
#include "stress_tests/harness/stress.h"

static void prepare(void) { stress_need_file(UNLOAD_HOST); }

static void run(uint64_t unused) {
    (void)unused;
    static char *const plug_ins[] = {SHARED_PLUG_IN, STATIC_PLUG_IN};
    for (int index = 0; index < 2; index++) {
        stress_ending ending =
            stress_program(UNLOAD_HOST, (char *[]){UNLOAD_HOST, plug_ins[index], NULL});
        stress_check(ending.status == 0, "with %s the host ended with status %#x and: %s",
                     plug_ins[index], ending.status, ending.errors);
    }
}

STRESS_SCENARIO(.name = "unload", .prepare = prepare, .round = run,
                .summary = "a plug-in that used Weft can be unloaded, and leaves nothing running")
