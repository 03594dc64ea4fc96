/* Reductions and scans (prefix sums), on top of weft_for.
 *
 * The iterations are cut into blocks whose bounds do not depend on the number of threads, so the
 * result is reproducible. A parallel loop reduces each block into a value of its own, and the
 * caller combines those values from left to right. A scan also replaces each block's value by the
 * total of the blocks before it, and then runs the blocks a second time, starting from those
 * values. */
#include "atomics/cpu.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "sched/parallel/loop.h"
#include "sched/run/call.h"
#include "sched/thread/root_range.h"
#include <string.h>
#include <weft/error.h>
#include <weft/loop.h>

enum { DEFAULT_BLOCKS = 1024 };

/* One call of weft_reduce or weft_scan. */
typedef struct plan {
    weft_reduction how;
    /* The body. Exactly one of these two is set. */
    int (*reduce)(int64_t begin, int64_t end, void *value, void *arg);
    int (*scan)(int64_t begin, int64_t end, void *value, bool final, void *arg);
    void *arg;
    bool final;              /* the first pass is over */
    uint64_t begin, count;   /* of the iterations */
    uint64_t length, blocks; /* the iterations in a block, and the number of blocks */
    size_t stride;           /* between values: whole cache lines, against false sharing */
    char *values;            /* one for each block, then the total, then a temporary */
    void *result;
    int error;
} plan;

static void *value_of(const plan *self, uint64_t block) {
    return self->values + block * self->stride;
}

static void set_identity(const plan *self, void *value) {
    if (self->how.identity) memcpy(value, self->how.identity, self->how.value_size);
}

static int run_blocks(int64_t first, int64_t last, void *arg) {
    const plan *self = arg;
    int error = 0;
    for (uint64_t block = (uint64_t)first; block < (uint64_t)last && !error; block++) {
        uint64_t from = block * self->length;
        uint64_t to = self->count - from > self->length ? from + self->length : self->count;
        int64_t begin = (int64_t)(self->begin + from), end = (int64_t)(self->begin + to);
        void *value = value_of(self, block);
        if (!self->final) set_identity(self, value);
        error = self->scan ? self->scan(begin, end, value, self->final, self->arg)
                           : self->reduce(begin, end, value, self->arg);
    }
    return error;
}

/* Returns the total. For a scan, each block's value also becomes the total of the blocks before
 * it. */
static void *combine_blocks(const plan *self) {
    void *total = value_of(self, self->blocks), *before = value_of(self, self->blocks + 1);
    set_identity(self, total);
    for (uint64_t block = 0; block < self->blocks; block++) {
        if (self->scan) memcpy(before, total, self->how.value_size);
        self->how.combine(total, value_of(self, block), self->arg);
        if (self->scan) memcpy(value_of(self, block), before, self->how.value_size);
    }
    return total;
}

static int run_pass(plan *self) {
    uintptr_t body = self->scan ? (uintptr_t)self->scan : (uintptr_t)self->reduce;
    return weft__loop_over_blocks(self->blocks, run_blocks, self, body, self->length);
}

static void run_passes(void *arg) {
    plan *self = arg;
    self->error = run_pass(self);
    if (self->error) return;
    const void *total = combine_blocks(self);
    self->final = true;
    if (self->scan) self->error = run_pass(self);
    if (!self->error && self->result) memcpy(self->result, total, self->how.value_size);
}

/* Allocates the blocks' values, the total, the temporary, and one more stride to align them. They
 * are roots while the passes run. */
static int run_with_values(weft_task *task, plan *self) {
    size_t size;
    self->stride = (self->how.value_size + WEFT__CACHE_LINE - 1) & -(size_t)WEFT__CACHE_LINE;
    if (!self->stride || __builtin_mul_overflow(self->stride, self->blocks + 3, &size))
        return weft_fail(WEFT_ENOMEM, "a value of %zu bytes is too large", self->how.value_size);
    char *memory = weft__alloc(size);
    if (!memory) return WEFT_ENOMEM;
    self->values = memory + (-(uintptr_t)memory % WEFT__CACHE_LINE);
    weft__root_range roots = {.owner = task};
    weft__root_range_add(&roots, memory, size);
    weft__call_behind_barrier(task, run_passes, self, "a reduction");
    weft__root_range_remove(&roots);
    weft__free(memory);
    return self->error;
}

static int run(plan *self, int64_t begin, int64_t end, const weft_reduction *how) {
    int error = weft__options_read(&self->how, sizeof self->how, how, "weft_reduction");
    if (error) return error;
    if (!self->how.value_size || !self->how.combine ||
        !(self->scan || (self->reduce && self->result)))
        return weft_fail(WEFT_EINVAL,
                         "a reduction needs a body, a value_size, combine and a result");
    if (begin < end) {
        self->begin = (uint64_t)begin;
        self->count = (uint64_t)end - (uint64_t)begin;
        self->length =
            (self->count - 1) / (self->how.blocks ? self->how.blocks : DEFAULT_BLOCKS) + 1;
        self->blocks = (self->count - 1) / self->length + 1;
    }
    weft_task *task = weft__enter(&error);
    if (!task) return error;
    error = run_with_values(task, self);
    weft__leave(task);
    return error;
}

int weft_reduce(void *result, int64_t begin, int64_t end,
                int (*body)(int64_t begin, int64_t end, void *value, void *arg), void *arg,
                const weft_reduction *reduction) {
    return run(&(plan){.reduce = body, .arg = arg, .result = result}, begin, end, reduction);
}

int weft_scan(void *result, int64_t begin, int64_t end,
              int (*body)(int64_t begin, int64_t end, void *value, bool final, void *arg),
              void *arg, const weft_reduction *reduction) {
    return run(&(plan){.scan = body, .arg = arg, .result = result}, begin, end, reduction);
}
