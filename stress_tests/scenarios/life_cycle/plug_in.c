/* The plug-in of the scenarios unload and two-libraries. Since it is unloaded, it must leave Weft
 * no pointer into its code. */
#include "stress_tests/scenarios/life_cycle/plug_in.h"
#include <weft.h>

enum { COUNT = 64 };

static const char *cause(int error) { return error ? weft_last_error() : NULL; }

static int box_range(int64_t begin, int64_t end, void *boxes) {
    for (int64_t index = begin; index < end; index++) {
        int64_t *box = ((int64_t **)boxes)[index] = weft_gc_alloc(sizeof *box);
        if (!box) return WEFT_ENOMEM;
        *box = index;
    }
    return weft_sleep(10000);
}

static const char *work(void) {
    int64_t *boxes[COUNT];
    int error = weft_for(0, COUNT, box_range, boxes);
    weft_gc_collect();
    for (int index = 0; !error && index < COUNT; index++)
        if (*boxes[index] != index) return "a live object was lost";
    return cause(error);
}

static const char *open_runtime(void) { return cause(weft_init()); }
static const char *close_runtime(void) { return cause(weft_shutdown()); }

const plug_in the_plug_in = {open_runtime, work, close_runtime};
