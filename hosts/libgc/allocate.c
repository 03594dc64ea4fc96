/* Allocating and freeing. With GC_all_interior_pointers each object gets a byte more, so that a
 * pointer just past its end is inside it. An uncollectable object is one with a handle, and has a
 * type of its own so that GC_free knows to release that.
 *
 * Each thread keeps the small objects that it freed last as spares, which it allocates first. */
#include "hosts/libgc/libgc.h"
#include <errno.h>
#include <string.h>

enum { BLOCK = 4096 }; /* libgc's unit, for lists of objects and for the sizes of large ones */

static weft_gc_type uncollectable, uncollectable_data;

static void *give_null(size_t size) {
    (void)size;
    return NULL;
}

static GC_oom_func *_Atomic out_of_memory = give_null;

void GC_set_oom_fn(GC_oom_func *fn) { out_of_memory = fn; }
GC_oom_func *GC_get_oom_fn(void) { return out_of_memory; }

static void *refuse(size_t size) {
    libgc_warn(weft_last_error());
    return GC_get_oom_fn()(size);
}

static size_t padded(size_t size) { return size + (GC_all_interior_pointers && size < SIZE_MAX); }

/* Not in GC_free, which must not collect. The task-local makes them a root. */
static void make_spares(void) {
    static const weft_local key;
    libgc_this.wants_spares = false;
    libgc_spares *made = weft_gc_alloc(sizeof *made);
    if (made && weft_local_set(&key, made) == 0) libgc_this.spares = made;
}

__attribute__((noinline)) static void *allocate_slowly(weft_gc_type type, size_t size) {
    bool held_off = libgc_enter();
    if (libgc_this.wants_spares) make_spares();
    void *object = weft_gc_alloc_typed(type, padded(size));
    libgc_leave(held_off);
    return object ? object : refuse(size);
}

/* A size that wraps round to 0 goes the slow way. */
static inline void *allocate(weft_gc_type type, size_t size) {
    size_t whole = size + (unsigned)GC_all_interior_pointers, rank = (whole - 1) / LIBGC_STEP;
    if (rank >= LIBGC_SIZES) return allocate_slowly(type, size);
    uint8_t *count = &libgc_this.spare_counts[type][rank];
    if (*count) {
        void **place = &(*libgc_this.spares)[type][rank][--*count], *spare = *place;
        __asm__ volatile("" : "+r"(spare) : : "memory"); /* a stop finds it in one or the other */
        *place = NULL;
        return spare;
    }
    void *object = weft_gc_try_new(libgc_this.self, type, whole);
    return __builtin_expect(object != NULL, 1) ? object : allocate_slowly(type, size);
}

void *GC_malloc(size_t size) { return allocate(WEFT_GC_CONSERVATIVE, size); }
void *GC_malloc_atomic(size_t size) { return allocate(WEFT_GC_DATA, size); }
void *GC_malloc_ignore_off_page(size_t size) { return allocate(WEFT_GC_CONSERVATIVE, size); }
void *GC_malloc_atomic_ignore_off_page(size_t size) { return allocate(WEFT_GC_DATA, size); }

/* The type is not known until the library has started. */
static void *allocate_retained(const weft_gc_type *type, size_t size) {
    bool held_off = libgc_enter();
    void *object = weft_gc_alloc_typed(*type, size);
    bool retained = object && weft_gc_retain(object) == 0;
    libgc_leave(held_off);
    return retained ? object : refuse(size);
}

void *GC_malloc_uncollectable(size_t size) { return allocate_retained(&uncollectable, size); }

void *GC_malloc_atomic_uncollectable(size_t size) {
    return allocate_retained(&uncollectable_data, size);
}

/* In the order of their addresses, which is the one in which they will be used. */
void *GC_malloc_many(size_t size) {
    void **first = GC_malloc(size), **last = first;
    size_t each = padded(size);
    for (size_t total = each; last && each > 0 && total < BLOCK; total += each) {
        void *next = weft_gc_try_new(libgc_this.self, WEFT_GC_CONSERVATIVE, each);
        last = *last = next;
    }
    return first;
}

void *GC_memalign(size_t alignment, size_t size) {
    bool held_off = libgc_enter();
    void *object = weft_gc_alloc_aligned(WEFT_GC_CONSERVATIVE, padded(size), alignment);
    libgc_leave(held_off);
    return object ? object : refuse(size);
}

char *GC_strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = GC_malloc_atomic(length + 1);
    if (!copy) {
        errno = ENOMEM;
        return NULL;
    }
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

char *GC_strdup(const char *text) { return text ? GC_strndup(text, SIZE_MAX) : NULL; }

static size_t inspect(const char *caller, void *object, weft_gc_type *type) {
    size_t size = weft_gc_inspect(object, type);
    if (size == 0) libgc_fail("%s: %p is not the start of a collected object", caller, object);
    if (*type == WEFT_GC_OPAQUE) libgc_fail("%s: %p is one of Weft's own objects", caller, object);
    return size;
}

/* False if the thread has no room for it. */
static bool keep_spare(void *object, weft_gc_type type, size_t size) {
    size_t rank = size / LIBGC_STEP - 1;
    if (type > WEFT_GC_DATA || rank >= LIBGC_SIZES || !libgc_this.spares) return false;
    uint8_t *count = &libgc_this.spare_counts[type][rank];
    if (*count == LIBGC_SPARES) return false;
    (*libgc_this.spares)[type][rank][(*count)++] = object;
    if (type != WEFT_GC_DATA) memset(object, 0, size);
    return true;
}

__attribute__((noinline)) static void free_slowly(void *object, weft_gc_type type) {
    GC_init();
    if (type > WEFT_GC_DATA) libgc_check(weft_gc_release(object), "GC_free");
    weft_gc_free(object);
    libgc_this.wants_spares = !libgc_this.spares;
}

void GC_free(void *object) {
    if (!object) return;
    weft_gc_type type;
    size_t size = inspect("GC_free", object, &type);
    if (!keep_spare(object, type, size)) free_slowly(object, type);
}

/* A large object is rounded up, so that growing it by a little at a time seldom copies. */
void *GC_realloc(void *object, size_t size) {
    if (!object) return GC_malloc(size);
    if (size == 0) {
        GC_free(object);
        return NULL;
    }
    weft_gc_type type;
    size_t room = inspect("GC_realloc", object, &type);
    if (padded(size) <= room && size >= room / 2) {
        if (type != WEFT_GC_DATA) memset((char *)object + size, 0, room - size);
        return object;
    }
    size_t rounded = size > 4 * BLOCK ? size | (BLOCK - 1) : size;
    void *copy = type > WEFT_GC_DATA ? allocate_retained(&type, rounded) : allocate(type, rounded);
    if (!copy) return NULL;
    memcpy(copy, object, size < room ? size : room);
    GC_free(object);
    return copy;
}

void *GC_base(void *address) { return weft_gc_base(address); }
size_t GC_size(const void *object) { return weft_gc_size(object); }
int GC_is_heap_ptr(const void *address) { return weft_gc_base(address) != NULL; }

void libgc_allocate_start(void) {
    weft_gc_type_options scanned = {sizeof scanned, "uncollectable", .element = {1, 1}};
    weft_gc_type_options data = {sizeof data, "uncollectable data"};
    libgc_check(weft_gc_type_new(&uncollectable, &scanned), "starting");
    libgc_check(weft_gc_type_new(&uncollectable_data, &data), "starting");
}
