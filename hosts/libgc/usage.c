/* What libgc tells of its heap, from Weft's counters. */
#include "hosts/libgc/libgc.h"
#include <string.h>

static _Atomic size_t total_at_collection;

static size_t count(const char *name) {
    int64_t value = 0;
    libgc_check(weft_stat(name, &value), name);
    return (size_t)value;
}

static size_t excess(size_t amount, size_t over) { return amount > over ? amount - over : 0; }

GC_word GC_get_gc_no(void) { return count("gc.collections"); }
size_t GC_get_total_bytes(void) { return count("gc.allocated_bytes"); }
size_t GC_get_bytes_since_gc(void) { return excess(GC_get_total_bytes(), total_at_collection); }

size_t GC_get_heap_size(void) {
    size_t resident = count("gc.heap_bytes"), minimum = libgc_heap_minimum();
    return resident > minimum ? resident : minimum;
}

size_t GC_get_free_bytes(void) {
    return excess(GC_get_heap_size(), count("gc.live_bytes") + GC_get_bytes_since_gc());
}

/* Memory that has gone back to the system is no longer part of the heap, so none is unmapped. */
void GC_get_heap_usage_safe(GC_word *heap, GC_word *unused, GC_word *unmapped, GC_word *recent,
                            GC_word *total) {
    if (heap) *heap = GC_get_heap_size();
    if (unused) *unused = GC_get_free_bytes();
    if (unmapped) *unmapped = 0;
    if (recent) *recent = GC_get_bytes_since_gc();
    if (total) *total = GC_get_total_bytes();
}

/* The fields past those that are known are all ones, as the interface provides. */
size_t GC_get_prof_stats(GC_word *fields, size_t size) {
    GC_word known[] = {GC_get_heap_size(),
                       GC_get_free_bytes(),
                       0, /* unmapped */
                       GC_get_bytes_since_gc(),
                       total_at_collection,
                       0, /* left out of the count towards a collection */
                       GC_get_gc_no(),
                       excess(count("gc.markers"), 1)};
    memset(fields, 0xff, size);
    if (size > sizeof known) size = sizeof known;
    memcpy(fields, known, size);
    return size;
}

static void after(const weft_gc_event *event, void *unused) {
    (void)event, (void)unused;
    total_at_collection = GC_get_total_bytes();
}

void libgc_usage_start(void) {
    static const weft_gc_hooks hooks = {sizeof hooks, .after = after};
    libgc_check(weft_gc_add_hooks(&hooks), "starting");
}
