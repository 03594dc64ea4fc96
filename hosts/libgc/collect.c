/* Explicit collections, and disabling collection.
 *
 * A collection that has called the program's start callback must go on to call its push_other_roots
 * function, since Crystal takes a lock in the first and releases it in the second. Weft would
 * abandon the collection if GC_disable came in between. So GC_disable waits for a running
 * collection, as it does in libgc. */
#include "hosts/libgc/libgc.h"
#include <stdlib.h>

/* Held throughout each collection, and while `disabled` changes. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int disabled;
static GC_callback *_Atomic on_start;

void GC_gcollect(void) {
    bool disabled_gc = libgc_enter();
    weft_gc_collect();
    libgc_leave(disabled_gc);
    libgc_run_due_finalizers();
}

/* Collections are not incremental, so there is never a partial collection to advance. */
int GC_collect_a_little(void) {
    libgc_leave(libgc_enter());
    return 0;
}

void GC_set_start_callback(GC_callback *fn) { on_start = fn; }
GC_callback *GC_get_start_callback(void) { return on_start; }

static void wait_for_lock(void *unused) {
    (void)unused;
    pthread_mutex_lock(&lock);
}

/* Outside a critical section, weft_gc_disable would first let a pending collection run. */
void libgc_disable_in_handler(void) {
    weft_gc_critical_begin(libgc_this.self);
    weft_gc_disable();
    weft_gc_critical_end(libgc_this.self);
}

/* Takes `lock`, waiting for any running collection. A signal handler on the alternate stack cancels
 * that collection instead, since the handler's stack would not be scanned. */
static void lock_between_collections(const char *caller) {
    GC_init();
    if (pthread_mutex_trylock(&lock) == 0) return;
    bool disabled_gc = libgc_is_on_alternate_stack();
    if (disabled_gc) libgc_disable_in_handler();
    libgc_check(weft_blocking(wait_for_lock, NULL), caller);
    libgc_leave(disabled_gc);
}

void GC_disable(void) {
    lock_between_collections("GC_disable");
    weft_gc_disable();
    disabled++;
    pthread_mutex_unlock(&lock);
}

void GC_enable(void) {
    lock_between_collections("GC_enable");
    libgc_check(weft_gc_enable(), "GC_enable");
    disabled--;
    pthread_mutex_unlock(&lock);
}

int GC_is_disabled(void) { return disabled > 0; }

static void before(const weft_gc_event *event, void *unused) {
    (void)event, (void)unused;
    pthread_mutex_lock(&lock);
    GC_callback *fn = on_start;
    if (fn && disabled == 0) fn();
}

static void after(const weft_gc_event *event, void *unused) {
    (void)event, (void)unused;
    pthread_mutex_unlock(&lock);
}

/* The atfork child handler. A prepare handler cannot take `lock`: the fork would then wait for a
 * collection that itself waits for `lock`. */
static void renew_lock(void) { pthread_mutex_init(&lock, NULL); }

void libgc_collect_start(void) {
    static const weft_gc_hooks hooks = {sizeof hooks, .before = before, .after = after};
    if (secure_getenv("GC_DONT_GC")) {
        weft_gc_disable();
        disabled++;
    }
    libgc_check(weft_gc_add_hooks(&hooks), "starting");
    if (pthread_atfork(NULL, NULL, renew_lock) != 0) GC_abort_on_oom();
}
