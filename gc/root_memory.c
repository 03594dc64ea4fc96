/* Memory outside the heap that is a root, and the question whether other memory is scanned. Neither
 * starts the collector. */
#include "base/runtime/memory.h"
#include "sched/mutator.h"
#include "sched/roots.h"
#include <weft/error.h>
#include <weft/object.h>

/* It lies directly before the host's bytes. */
typedef struct header {
    weft__root_range range;
    void *allocation;
} header;

void *weft_gc_malloc_root(size_t size, size_t alignment) {
    if (alignment & (alignment - 1)) {
        weft_fail(WEFT_EINVAL, "an alignment of %zu is not a power of two", alignment);
        return NULL;
    }
    if (alignment < alignof(max_align_t)) alignment = alignof(max_align_t);
    size_t total;
    bool is_huge = __builtin_add_overflow(size, sizeof(header) + alignment, &total);
    char *allocation = is_huge || total > PTRDIFF_MAX ? NULL : weft__alloc_no_error(total);
    if (!allocation) {
        weft_fail(WEFT_ENOMEM, "out of memory for a root of %zu bytes", size);
        return NULL;
    }
    char *memory = allocation + sizeof(header);
    memory += -(uintptr_t)memory & (alignment - 1);
    header *self = (header *)memory - 1;
    self->allocation = allocation;
    weft__root_range_add(&self->range, memory, size);
    return memory;
}

void weft_gc_free_root(void *memory) {
    if (!memory) return;
    header *self = (header *)memory - 1;
    weft__root_range_remove(&self->range);
    weft__free(self->allocation);
}

bool weft_gc_scans(const void *address) {
    if (weft__is_in_callers_frames(address)) return true;
    weft_gc_type type;
    return weft_gc_inspect(weft_gc_base(address), &type) && type == WEFT_GC_CONSERVATIVE;
}
