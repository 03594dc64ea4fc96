/* Finalizers, which wait in a queue for the next thread that allocates, and disappearing links. */
#include "hosts/libgc/libgc.h"
#include <stdlib.h>

typedef enum order { NO_ORDER, IGNORE_SELF, STRICT } order;

typedef struct finalizer {
    GC_finalization_proc *fn;
    void *data;
    /* the object that `data` points into, retained since libgc treats `data` as a root */
    void *retained;
    order kind;
} finalizer;

static weft_gc_queue *queue;
atomic_bool libgc_finalizers_may_be_due;

static void drop(finalizer *record) {
    if (record->retained) weft_gc_release(record->retained);
    free(record);
}

static bool points_at_itself(void *const *object) {
    weft_gc_type type;
    size_t size = weft_gc_inspect(object, &type);
    for (size_t word = 0; type != WEFT_GC_DATA && word < size / sizeof *object; word++)
        if ((uintptr_t)object[word] - (uintptr_t)object < size) return true;
    return false;
}

static void run(void *object, void *arg);

/* Registers `record` as the object's finalizer, and returns the record that it replaces. */
static finalizer *enlist(void *object, finalizer *record) {
    void *replaced;
    weft_gc_finalize_options options = {sizeof options, queue, record && record->kind != NO_ORDER,
                                        &replaced};
    libgc_check(weft_gc_finalize_with(object, record ? run : NULL, record, &options),
                "GC_register_finalizer");
    return replaced;
}

/* Weft's ordering ignores an object's pointers to itself. libgc's strict ordering treats them as a
 * cycle and does not finalize the object, so such a finalizer is registered again and not run. */
static void run(void *object, void *arg) {
    finalizer *record = arg;
    if (record->kind == STRICT && points_at_itself(object)) {
        enlist(object, record);
        return;
    }
    record->fn(object, record->data);
    drop(record);
}

static void set_finalizer(void *object, GC_finalization_proc *fn, void *data,
                          GC_finalization_proc **old_fn, void **old_data, order kind) {
    GC_init();
    finalizer *record = NULL, *old = NULL;
    bool is_collected = weft_gc_base(object);
    if (is_collected && fn) {
        if (!(record = malloc(sizeof *record))) GC_abort_on_oom();
        void *retained = data ? weft_gc_base(data) : NULL;
        if (retained) libgc_check(weft_gc_retain(retained), "GC_register_finalizer");
        *record = (finalizer){fn, data, retained, kind};
    }
    if (is_collected) old = enlist(object, record);
    if (old_fn) *old_fn = old ? old->fn : NULL;
    if (old_data) *old_data = old ? old->data : NULL;
    if (old) drop(old);
}

void GC_register_finalizer(void *object, GC_finalization_proc *fn, void *data,
                           GC_finalization_proc **old_fn, void **old_data) {
    set_finalizer(object, fn, data, old_fn, old_data, STRICT);
}

void GC_register_finalizer_ignore_self(void *object, GC_finalization_proc *fn, void *data,
                                       GC_finalization_proc **old_fn, void **old_data) {
    set_finalizer(object, fn, data, old_fn, old_data, IGNORE_SELF);
}

void GC_register_finalizer_no_order(void *object, GC_finalization_proc *fn, void *data,
                                    GC_finalization_proc **old_fn, void **old_data) {
    set_finalizer(object, fn, data, old_fn, old_data, NO_ORDER);
}

int GC_invoke_finalizers(void) {
    GC_init();
    bool nested = libgc_this.finalizing;
    libgc_this.finalizing = true;
    libgc_finalizers_may_be_due = false;
    size_t ran = weft_gc_queue_run(queue);
    libgc_this.finalizing = nested;
    return (int)ran;
}

/* A finalizer that allocates does not start the next one, or the stack could overflow. */
void libgc_run_due_finalizers(void) {
    if (!libgc_this.finalizing) GC_invoke_finalizers();
}

/* A link to memory outside the collected heap is never cleared. */
int GC_general_register_disappearing_link(void **link, const void *object) {
    GC_init();
    bool again = weft_gc_remove_link(link) == 0;
    void *base = weft_gc_base(object);
    int error = base ? weft_gc_add_link(link, base) : 0;
    if (error == WEFT_ENOMEM) return GC_NO_MEMORY;
    libgc_check(error, "GC_general_register_disappearing_link");
    return again ? GC_DUPLICATE : GC_SUCCESS;
}

int GC_register_disappearing_link(void **link) {
    void *holder = weft_gc_base(link);
    if (!holder)
        libgc_fail("GC_register_disappearing_link: %p is not in a collected object", (void *)link);
    return GC_general_register_disappearing_link(link, holder);
}

int GC_unregister_disappearing_link(void **link) { return weft_gc_remove_link(link) == 0; }

static void note_collection(const weft_gc_event *event, void *unused) {
    (void)event, (void)unused;
    libgc_finalizers_may_be_due = true;
}

void libgc_finalize_start(void) {
    static const weft_gc_hooks hooks = {sizeof hooks, .after = note_collection};
    libgc_check(weft_gc_queue_new(&queue, NULL, NULL), "starting");
    libgc_check(weft_gc_add_hooks(&hooks), "starting");
}
