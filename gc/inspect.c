/* Where the memory is, and why an object is alive. A census, a path and a snapshot each come from
 * a full collection of their own, with callbacks from debug/. */
#include "gc/inspect.h"
#include "base/os/system.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include "gc/debug/explain.h"
#include "gc/debug/heap_snapshot.h"
#include "gc/heap/type.h"
#include "gc/trigger.h"
#include "gc/weak/weak.h"
#include "sched/mutator.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

/* With no request, it only finds out whether the caller may collect. */
static int collect(const weft__cycle_request *request) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    error = weft__subsystem_start(&weft__collector);
    if (!error && !(request ? weft__collect(request) : weft__may_collect()))
        error = weft_fail(WEFT_EBUSY, "collection is held off");
    weft__leave(self);
    return error;
}

/* A cleanup handler, since `report` may throw an exception. */
static void free_tallies(weft__tally *const *by_type) { weft__free(*by_type); }

int weft_gc_census(void (*report)(weft_gc_type type, const char *name, size_t objects, size_t bytes,
                                  void *arg),
                   void *arg) {
    if (!report) return weft_fail(WEFT_EINVAL, "a census needs a function to report to");
    __attribute__((cleanup(free_tallies))) weft__tally *by_type =
        weft__alloc(WEFT_GC_MAX_TYPES * sizeof *by_type);
    if (!by_type) return WEFT_ENOMEM;
    int error = collect(
        &(weft__cycle_request){.full = true, .after_marking = weft__census_count, .arg = by_type});
    for (weft_gc_type type = 0; !error && type < WEFT_GC_MAX_TYPES; type++)
        if (by_type[type].objects > 0)
            report(weft__type_public(type), weft__types[type]->options.name, by_type[type].objects,
                   by_type[type].bytes, arg);
    return error;
}

void weft_gc_visit_survivors(void (*visit)(void *object, void *arg), void *arg) {
    for (size_t index = 0; index < weft__space.extent; index++) {
        const weft__page *page = &weft__space.pages[index];
        if (!weft__page_has_objects(page) || weft__type_public(page->type) == WEFT_GC_OPAQUE)
            continue;
        for (size_t slot = 0; slot < page->slots; slot++)
            if (page->states[slot] == weft__space.mark)
                visit(weft__page_memory(page) + slot * page->slot_size, arg);
    }
}

__attribute__((noinline)) static int find_path(weft_gc_weak *weak, char *text, size_t size) {
    if (!weft__is_weak_reference(weak) || !text || size == 0)
        return weft_fail(WEFT_EINVAL, "it needs a weak reference and room for text");
    *text = '\0';
    weft__path_query query = {weak, text, size};
    int error = collect(&(weft__cycle_request){.full = true,
                                               .on_roots = weft__path_log_roots,
                                               .on_mark = weft__path_log_object,
                                               .after_marking = weft__path_answer,
                                               .after_restart = weft__path_name_place,
                                               .arg = &query});
    if (error || !query.error) return error;
    return weft_fail(query.error, "%s",
                     query.error == WEFT_ECLOSED  ? "the object has gone"
                     : query.error == WEFT_EINVAL ? "the reference is not to a collected object"
                                                  : "out of memory for the paths");
}

/* Stale words in Weft's own frames must not be given as roots. */
int weft_gc_why_alive(weft_gc_weak *weak, char *text, size_t size) {
    if (weft__may_hide_frames()) return weft__call_hidden(find_path, weak, text, size);
    return find_path(weak, text, size);
}

/* ---- Snapshots. ---- */

static int fail_to_write(const char *path, int error) {
    if (error == ENXIO) return weft_fail(WEFT_ERRNO(error), "the pipe %s has no reader", path);
    const char *cause =
        error == EEXIST ? "that file exists, and is not a snapshot" : strerror(error);
    return weft_fail(WEFT_ERRNO(error), "cannot write the snapshot to %s: %s", path, cause);
}

static int write_snapshot(const char *path, weft__heap_snapshot_request *request) {
    int error = collect(&(weft__cycle_request){.full = true,
                                               .on_roots = weft__heap_snapshot_log_roots,
                                               .on_mark = weft__heap_snapshot_log_pointer,
                                               .instead_of_freeing = weft__heap_snapshot_write,
                                               .after_restart = weft__heap_snapshot_finish,
                                               .arg = request});
    if (error || !request->error) return error;
    if (request->error != EAGAIN) return fail_to_write(path, request->error);
    return weft_fail(WEFT_EBUSY,
                     "the snapshot in %s is unusable: a trace function gave other pointers at each "
                     "call, or a thread in a blocking region changed an object",
                     path);
}

__attribute__((noinline)) static int take_snapshot(const char *path) {
    if (!path) return weft_fail(WEFT_EINVAL, "a snapshot needs the path of a file");
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__heap_snapshot_request request = {0};
    int error = collect(NULL); /* before an earlier snapshot is truncated */
    if (error) return error;
    error = weft__owned_file_create(&request.file, path, WEFT__SNAPSHOT_OPENING);
    if (error == EWOULDBLOCK) return weft_fail(WEFT_EBUSY, "%s is being written already", path);
    if (error) return fail_to_write(path, error);
    error = write_snapshot(path, &request);
    int closing_error = weft__owned_file_close(&request.file);
    return error || !closing_error ? error : fail_to_write(path, closing_error);
}

int weft_gc_snapshot(const char *path) {
    if (weft__may_hide_frames()) return weft__call_hidden(take_snapshot, path);
    return take_snapshot(path);
}

weft__setting weft__snapshot_signal = WEFT__LISTENER_SETTING("snapshot_signal");

/* Hosts hold collection off for short whiles, which a signal cannot avoid. The thread detaches
 * again, so that it does not hold up weft_shutdown. */
static int take_signaled_snapshot(void) {
    enum { ATTEMPTS = 500, BETWEEN_ATTEMPTS_NS = 10000000 };
    static unsigned taken;
    char path[64];
    snprintf(path, sizeof path, "weft.%d.%u.heapsnapshot", weft__process_id(), ++taken);
    for (int attempt = 1; attempt < ATTEMPTS && collect(NULL) == WEFT_EBUSY; attempt++)
        weft_sleep(BETWEEN_ATTEMPTS_NS);
    int error = weft_gc_snapshot(path);
    if (!error) weft__log(WEFT__LOG_WARNING, "wrote a snapshot of the heap to %s", path);
    weft_thread_detach();
    return error;
}

static weft__listener listener = {&weft__snapshot_signal, "weft snapshot", take_signaled_snapshot};

/* The signal may itself end a program's last sleep. A thread that holds collection off cannot wait
 * for a snapshot. */
static void finish_before_exit(void) {
    if (!weft__thread_self() || weft__may_collect()) weft__listener_await(&listener);
}

int weft__snapshot_signal_listen(void) {
    static atomic_flag is_arranged = ATOMIC_FLAG_INIT;
    if (weft__snapshot_signal.value && !atomic_flag_test_and_set(&is_arranged))
        weft__process_atexit(finish_before_exit);
    return weft__listener_start(&listener);
}
