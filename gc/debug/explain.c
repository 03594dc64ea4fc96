/* Where the memory is, and why: each answer comes from a full collection of its own. */
#include "base/os/pages.h"
#include "base/runtime/memory.h"
#include "gc/mark/tracer.h"
#include "gc/trigger.h"
#include "gc/weak/weak.h"
#include "sched/mutator.h"
#include "sched/roots.h"
#include <stdarg.h>
#include <stdio.h>
#include <weft/error.h>

static int collect(const weft__collection *wanted) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    error = weft__subsystem_start(&weft__collector);
    if (!error && !weft__collect(wanted)) error = weft_fail(WEFT_EBUSY, "collection is held off");
    weft__leave(self);
    return error;
}

/* ---- The census. ---- */

typedef struct tally {
    size_t objects, bytes;
} tally;

static void count_marked(void *arg) {
    tally *by_type = arg;
    for (const weft__page *page = weft__space.pages; page < weft__space.pages + weft__space.extent;
         page++) {
        if (!weft__page_has_objects(page)) continue;
        size_t objects = 0;
        for (size_t slot = 0, slots = weft__page_slots(page); slot < slots; slot++)
            objects += weft__page_states(page)[slot] == weft__space.mark;
        by_type[page->type].objects += objects;
        by_type[page->type].bytes += objects * page->slot_size;
    }
}

static void free_tallies(tally *const *by_type) { weft__free(*by_type); }

int weft_gc_census(void (*report)(weft_gc_type type, const char *name, size_t objects, size_t bytes,
                                  void *arg),
                   void *arg) {
    if (!report) return weft_fail(WEFT_EINVAL, "a census needs a function to report to");
    __attribute__((cleanup(free_tallies))) tally *by_type =
        weft__alloc(WEFT_GC_MAX_TYPES * sizeof *by_type);
    if (!by_type) return WEFT_ENOMEM;
    int error = collect(&(weft__collection){.full = true, .marked = count_marked, .arg = by_type});
    for (weft_gc_type type = 0; !error && type < WEFT_GC_MAX_TYPES; type++)
        if (by_type[type].objects > 0)
            report(weft__type_shown(type), weft__types[type]->described.name, by_type[type].objects,
                   by_type[type].bytes, arg);
    return error;
}

/* ---- Why an object is alive. Each marked object is logged with what led to it, which was logged
 * earlier. An entry with no object names the kind of root that follows. Only a pause has the log.
 * ---- */

static weft__pairs steps;
static bool incomplete;

typedef struct question {
    weft_gc_weak *weak;
    char *text;
    size_t size, used;
    int error;
} question;

static void log_step(const void *object, const void *from) {
    incomplete |= !weft__pairs_add(&steps, (void *)object, (void *)from);
}
static void log_stage(const char *roots) { log_step(NULL, roots); }

__attribute__((format(printf, 2, 3))) static void say(question *asked, const char *format, ...) {
    if (asked->used >= asked->size) return;
    va_list args;
    va_start(args, format);
    asked->used +=
        (size_t)vsnprintf(asked->text + asked->used, asked->size - asked->used, format, args);
    va_end(args);
}

static void say_root(question *asked, size_t index, const void *word) {
    char task[96] = "a channel or another value that Weft holds";
    while (index > 0 && steps.items[index].first) index--;
    if (steps.items[index].first && word) weft__scan_describe(word, task, sizeof task);
    say(asked, "%s", steps.items[index].first ? task : (const char *)steps.items[index].second);
    if (word) say(asked, " at %p", word);
    say(asked, "\n");
}

/* Walks back to the root, and leaves in each step the index of the next one, or 0 in the last. */
static size_t trace_back(const void *object, const void **word) {
    size_t later = 0;
    for (size_t index = steps.count; object && index-- > 0;) {
        if (steps.items[index].first != object) continue;
        *word = steps.items[index].second;
        steps.items[index].second = (void *)later;
        later = index;
        object = weft__slot_at(&weft__space, (uintptr_t)*word).begin;
    }
    return later;
}

static void answer(void *arg) {
    question *asked = arg;
    uintptr_t target = (uintptr_t)weft__weak_object(asked->weak);
    weft__slot slot = weft__slot_at(&weft__space, target & weft__now_marking.mask);
    const void *object = slot.page && *slot.state == weft__space.mark ? slot.begin : NULL,
               *word = NULL;
    asked->error = !target ? WEFT_ECLOSED : !object ? WEFT_EINVAL : incomplete ? WEFT_ENOMEM : 0;
    if (!asked->error) {
        size_t index = trace_back(object, &word);
        say_root(asked, index, word);
        do {
            const void *step = steps.items[index].first;
            const weft__page *page = weft__slot_at(&weft__space, (uintptr_t)step).page;
            say(asked, "-> %s %p\n", page ? weft__types[page->type]->described.name : "", step);
        } while ((index = (size_t)steps.items[index].second) != 0);
    }
    if (steps.items) weft__pages_unmap(steps.items, steps.capacity * sizeof *steps.items);
    steps = (weft__pairs){0};
    incomplete = false;
}

int weft_gc_why_alive(weft_gc_weak *weak, char *text, size_t size) {
    if (!weak || !text || size == 0)
        return weft_fail(WEFT_EINVAL, "it needs a weak reference and room for text");
    *text = '\0';
    question asked = {weak, text, size};
    int error = collect(&(weft__collection){true, log_stage, log_step, answer, .arg = &asked});
    if (error || !asked.error) return error;
    return weft_fail(asked.error, "%s",
                     asked.error == WEFT_ECLOSED  ? "the object has gone"
                     : asked.error == WEFT_EINVAL ? "the reference is not to a collected object"
                                                  : "out of memory for the paths");
}
