/* Guards against a task or a finalizer running under the wrong CUDA context (CUDA.jl#1454). Tasks
 * on several devices change threads between all their calls, and finalizers use the GPU. Before
 * each call the thread's current context is set to the host's own, or to none. */
#include "stress_tests/support/gpu.h"
#include <dlfcn.h>
#include <stdatomic.h>

enum { TASKS = 12, STEPS = 10, LENGTH = 32 };

static int (*set_current)(void *context), (*get_current)(void **context);
static void *foreign;
static int devices;
static atomic_int finalized;

static void *entry_point(const char *name) {
    int (*find)(const char *, void **, int, uint64_t, int *) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuGetProcAddress_v2");
    void *address = NULL;
    stress_check(find && !find(name, &address, 11000, 0, NULL) && address, "there is no %s", name);
    return address;
}

static void prepare(void) {
    stress_need_gpu();
    stress_ok(weft_gpu_count(&devices));
    set_current = entry_point("cuCtxSetCurrent");
    get_current = entry_point("cuCtxGetCurrent");
    int (*create)(void **, unsigned, int) = entry_point("cuCtxCreate");
    stress_check(create(&foreign, 0, 0) == 0, "the host gets no context");
}

static void move(uint64_t *seed) {
    if (stress_below(seed, 2))
        weft_yield();
    else
        stress_ok(weft_sleep(stress_below(seed, 100000)));
    stress_check(set_current(stress_below(seed, 3) ? foreign : NULL) == 0, "cannot set a context");
}

static void add_as_guest(weft_gpu_array *sum, weft_gpu_array *term) {
    void *after;
    stress_ok(weft_pin());
    set_current(foreign);
    stress_ok(stress_add(sum, term, 0));
    stress_check(get_current(&after) == 0 && after == foreign, "the host lost its context");
    weft_unpin();
}

typedef struct owner {
    weft_gpu_array *array;
    float value;
} owner;

static void finalize(void *object, void *unused) {
    (void)unused;
    const owner *self = object;
    set_current(foreign);
    int device = 0;
    stress_ok(weft_gpu_array_device(self->array, &device));
    stress_ok(weft_gpu_select(device));
    stress_expect_floats(self->array, self->value, "an array in its finalizer");
    if (finalized++ % 2) stress_ok(weft_gpu_array_free(self->array));
}

static void work(int index, uint64_t seed) {
    stress_ok(weft_gpu_select((int)stress_below(&seed, (uint64_t)devices)));
    move(&seed);
    weft_gpu_array *sum = stress_floats(LENGTH, 0);
    for (int step = 0; step < STEPS; step++) {
        move(&seed);
        owner *term = weft_gc_alloc(sizeof *term);
        *term = (owner){stress_floats(LENGTH, (float)index), (float)index};
        stress_ok(weft_gc_finalize(term, finalize, NULL));
        move(&seed);
        if (step % 2)
            add_as_guest(sum, term->array);
        else
            stress_ok(stress_add(sum, term->array, 10));
        weft_gc_keep_alive(term);
        if (stress_below(&seed, 40) == 0) weft_gc_collect();
    }
    move(&seed);
    stress_expect_floats(sum, (float)(STEPS * index), "a task's sum");
}

static void run_round(uint64_t seed) {
    stress_side_by_side(TASKS, work, seed);
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    stress_check(finalized > 0, "no finalizer ran");
}

STRESS_SCENARIO(.name = "wrong-context",
                .summary = "moves GPU tasks and finalizers among threads with other contexts",
                .prepare = prepare, .round = run_round)
