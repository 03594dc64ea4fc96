/* The checks of `weft doctor`. A check makes a quick use
 * of one subsystem and verifies the results. It must fit in the smallest heap and stacks that the
 * settings allow. */
#include "tools/doctor/doctor.h"
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MILLISECOND = 1000000, COUNT = 1000 };

static int expect(bool holds, const char *otherwise) {
    return holds ? 0 : weft_fail(WEFT_EIO, "%s", otherwise);
}

static int downgrade(trial *self, grade milder, const char *advice, int error) {
    self->result.grade = milder;
    self->result.advice = advice;
    return error;
}

/* ---- The scheduler. ---- */

static int add_range(int64_t begin, int64_t end, void *sum) {
    for (int64_t i = begin; i < end; i++) *(_Atomic int64_t *)sum += i;
    return 0;
}

static void *sleep_and_add(void *sum) {
    if (weft_sleep(MILLISECOND) == 0) weft_for(0, COUNT, add_range, sum);
    return NULL;
}

static int check_scheduler(trial *self) {
    (void)self;
    _Atomic int64_t sum = 0;
    weft_task *task;
    int error = weft_spawn(&task, sleep_and_add, &sum);
    if (!error) error = weft_wait(task, NULL);
    return error
               ? error
               : expect(sum == COUNT * (COUNT - 1) / 2, "a task did not finish its parallel loop");
}

/* ---- Input and output. ---- */

static void *write_late(void *descriptor) {
    if (weft_sleep(MILLISECOND) == 0) weft_write(*(int *)descriptor, "w", 1, NULL);
    weft_close(*(int *)descriptor);
    return NULL;
}

static int check_io(trial *self) {
    (void)self;
    int ends[2];
    char letter = 0;
    size_t count;
    weft_task *writer;
    if (pipe(ends)) return weft_fail(WEFT_ERRNO(errno), "cannot make a pipe: %s", strerror(errno));
    int error = weft_read_until(ends[0], &letter, 1, &count, weft_now() + MILLISECOND);
    if (error != WEFT_ETIMEDOUT) return error ? error : expect(false, "an empty pipe was read");
    error = weft_spawn(&writer, write_late, &ends[1]);
    if (!error) error = weft_read(ends[0], &letter, 1, &count);
    if (!error) error = weft_wait(writer, NULL);
    return error ? error : expect(letter == 'w', "what was written to a pipe did not arrive");
}

/* ---- The collector. ---- */

typedef struct cell {
    struct cell *next;
    weft_gc_weak *garbage;
} cell;

/* A stale pointer on a stack may keep some of the garbage alive, so only more than half must be
 * freed. */
static int build_and_collect(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end, (void)unused;
    enum { CELLS = 100 };
    cell *list = NULL;
    for (int i = 0; i < CELLS; i++) {
        cell *made = weft_gc_alloc(sizeof *made);
        void *garbage = made ? weft_gc_alloc_data(64) : NULL;
        if (!garbage || !(made->garbage = weft_gc_weak_new(garbage))) return WEFT_ENOMEM;
        made->next = list;
        list = made;
    }
    weft_gc_weak *witness = weft_gc_weak_new(list);
    if (!witness) return WEFT_ENOMEM;
    weft_gc_collect();
    if (weft_gc_weak_get(witness) != list) return expect(false, "an object in use was freed");
    int freed = 0;
    for (; list; list = list->next) freed += !weft_gc_weak_get(list->garbage);
    return expect(freed > CELLS / 2, "a collection did not free the garbage");
}

static int check_collector(trial *self) {
    (void)self;
    return weft_for(0, 4, build_and_collect, NULL);
}

/* ---- cfunctions. ---- */

static int64_t add_context(int64_t number, void *context) { return number + *(int64_t *)context; }

static int call_through(unsigned flags) {
    const weft_signature *signature;
    weft_fn code;
    int64_t context = 40;
    int error = weft_signature_parse(&signature, "i64(i64)");
    if (!error) error = weft_cfunction_new(&code, signature, (weft_fn)add_context, &context, flags);
    if (!error)
        error = expect(((int64_t(*)(int64_t))code)(2) == 42, "a cfunction gave a wrong result");
    return error ? error : weft_cfunction_free(code);
}

static int check_cfunctions(trial *self) {
    facts_gather(&self->facts, "cfunction");
    int error = call_through(WEFT_CFUNCTION_RAW);
    return error ? error : call_through(0);
}

/* ---- The GPU. ---- */

static int upload(weft_gpu_array **array, float value) {
    int error = weft_gpu_array_new(array, sizeof value);
    return error ? error : weft_gpu_upload(*array, &value, sizeof value);
}

static int expect_on_gpu(weft_gpu_array *array, float wanted) {
    float value;
    int error = weft_gpu_download(&value, array, sizeof value);
    return error ? error : expect(value == wanted, "the GPU gave a wrong result");
}

static bool is_known(const trial *self, const char *name) {
    const fact *found = facts_find(&self->facts, "gpu", name);
    return found && found->kind != WEFT_FACT_NONE;
}

static int check_gpu(trial *self) {
    facts_gather(&self->facts, "gpu");
    int count, error = weft_gpu_count(&count);
    if (error && is_known(self, "devices")) return downgrade(self, SKIPPED, NULL, error);
    if (error && is_known(self, "driver_path") && !is_known(self, "driver_cuda_version"))
        return downgrade(
            self, WARNED,
            "If this machine has a GPU, take that file's folder off the loader's path, "
            "where it hides the driver.",
            error);
    weft_gpu_array *array;
    if (!error) error = upload(&array, 3);
    return error ? error : expect_on_gpu(array, 3);
}

static int check_nvrtc(trial *self) {
    const weft_gpu_kernel *kernel;
    weft_gpu_array *array;
    int error = weft_configure("kernel_cache", "off");
    if (!error)
        error = weft_gpu_kernel_get(
            &kernel, "extern \"C\" __global__ void twice(float *x) { *x *= 2; }", "twice");
    if (error == WEFT_ENOTSUP)
        return downgrade(
            self, WARNED,
            "Kernels in CUDA C need NVRTC, from the CUDA toolkit. The rest works without it.",
            error);
    if (!error) error = upload(&array, 3);
    if (!error)
        error = weft_gpu_launch(kernel, &(weft_gpu_shape){0}, &(weft_gpu_arg){.write = array}, 1);
    return error ? error : expect_on_gpu(array, 6);
}

static int check_cublas(trial *self) {
    weft_gpu_product product = {sizeof product, .m = 1, .n = 1, .k = 1, .alpha = 1};
    int error = upload(&product.a.array, 3);
    if (!error) error = upload(&product.b.array, 5);
    if (!error) error = upload(&product.c.array, 0);
    if (!error) error = weft_gpu_gemm(&product);
    if (error == WEFT_ENOTSUP)
        return downgrade(
            self, WARNED,
            "Matrix products need cuBLAS, from the CUDA toolkit. The rest works without it.",
            error);
    return error ? error : expect_on_gpu(product.c.array, 15);
}

const check checks[] = {
    {"scheduler", check_scheduler, &system_advice.scheduler},
    {"io", check_io, &system_advice.io, "scheduler"},
    {"collector", check_collector, &system_advice.collector, "scheduler"},
    {"cfunctions", check_cfunctions, &system_advice.cfunctions},
    {"gpu", check_gpu, &system_advice.gpu},
    {"nvrtc", check_nvrtc,
     &(const char *){"Set CUDA_PATH to a whole CUDA toolkit that is new enough for this GPU."},
     "gpu"},
    {"cublas", check_cublas,
     &(const char *){
         "Set CUDA_PATH to a whole CUDA toolkit that is new enough for this GPU, and see that "
         "WEFT_GPU_MEMORY_LIMIT leaves room."},
     "gpu"},
    {0},
};
_Static_assert(sizeof checks / sizeof *checks <= MOST_CHECKS,
               "the settings take the last one's place");
