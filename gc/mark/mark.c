/* The marking loop. A marker pops entries from its mark stack into a short FIFO queue, and
 * prefetches their memory as they enter, so that it has arrived when they leave to be scanned. In a
 * full collection, the pointers of plain objects are pushed as edges, before their targets' marks
 * are tested, so that the prefetch covers the test too (Garner, Blackburn and Frampton, "Effective
 * Prefetch for Mark-Sweep Garbage Collection", 2007).
 *
 * The collecting thread starts each pass alone, and recruits helpers once the pass proves long. */
#include "gc/mark/mark.h"
#include "base/runtime/check.h"
#include "gc/mark/barrier.h"
#include "gc/mark/edges.h"
#include "gc/mark/trace.h"
#include "sched/pause.h"
#include "sched/roots.h"

enum {
    PIECE = 4096,            /* bytes; a longer range is split before it is scanned */
    PREFETCHED = 16,         /* the length of the queue */
    RECRUIT_AFTER = 1 << 12, /* words; a shorter pass is over before a helper would wake */
    SHARE_CHECK_EVERY = 64,  /* entries between checks for idle markers */
};

weft__setting weft__pointer_mask = {"pointer_mask", WEFT__SETTING_BITS, .live = true,
                                    .value = UINT64_MAX};

static bool recruited;                           /* helpers, in this pass */
static bool (*extra_work)(weft_gc_tracer *self); /* of this pass, or NULL */

/* Marks the targets of a range's pointers, and queues them for scanning. */
static inline void scan(weft_gc_tracer *self, const weft__marking *by, weft__words words) {
    self->scanned += (words.end - (uintptr_t)words.begin) / sizeof(weft__word);
    if (weft__unlikely(words.end & WEFT__DESCRIBED)) {
        weft__tracer_scan_described(self, words.begin,
                                    (const weft__word *)(words.end - WEFT__DESCRIBED));
        return;
    }
    for (const weft__word *at = words.begin; (uintptr_t)at < words.end; at++)
        weft__tracer_mark(self, by, weft__read_word(at), at);
}

/* Halves a long range until its first piece is short, and pushes the other halves. The largest end
 * up deepest in the stack, which is where a spill takes entries from. */
static weft__words split(weft_gc_tracer *self, weft__words words) {
    while (weft__unlikely(words.end - (uintptr_t)words.begin > PIECE)) {
        const weft__word *middle =
            words.begin + (words.end - (uintptr_t)words.begin) / sizeof(weft__word) / 2;
        weft__tracer_push(self, middle, words.end);
        words.end = (uintptr_t)middle | (words.end & WEFT__DESCRIBED);
    }
    return words;
}

WEFT__UNSANITIZED static inline bool are_zero(const weft__word *at) {
    return !(at[0] | at[1] | at[2] | at[3] | at[4] | at[5] | at[6] | at[7]);
}

/* Skips zero words at both ends, eight at a time. Static data and tables with spare capacity are
 * mostly zero, as are the 10 MB that clang's sanitizers add to an executable. */
static weft__words without_zero_ends(weft__words words) {
    if (words.end & WEFT__DESCRIBED) return words;
    const weft__word *begin = words.begin, *end = (const weft__word *)words.end;
    while (end - begin >= 8 && are_zero(begin)) begin += 8;
    while (end - begin >= 8 && are_zero(end - 8)) end -= 8;
    return (weft__words){begin, (uintptr_t)end};
}

static void help(void *unused);

static void spread_work(weft_gc_tracer *self) {
    if (self == weft__main_tracer() && self->scanned > RECRUIT_AFTER && !recruited &&
        !self->observe) {
        recruited = true;
        weft__recruit_helpers(help, NULL);
    }
    if (weft__tracer_should_share(self)) weft__tracer_spill(self);
}

/* The slow path of drain(), which has stored its stack's height in self->count. Returns the new top
 * of the stack. */
static inline weft__words *scan_slowly(weft_gc_tracer *self, const weft__marking *by,
                                       weft__words words, const weft__words *high_water) {
    if (self->stack + self->count >= high_water && !self->observe) weft__tracer_spill(self);
    words = without_zero_ends(split(self, words));
    spread_work(self);
    weft__words *top = self->stack + self->count;
    if (by->full && top < high_water && !(words.end & WEFT__DESCRIBED))
        return weft__edges_push(by, words, top);
    scan(self, by, words);
    return self->stack + self->count;
}

/* Returns whether the entry has to enter the queue. An edge to a pointer-free object does not: the
 * object is marked here, since its memory is never read. */
static inline bool prefetch(const weft__marking *by, weft__words words, weft__progress *progress) {
    if (!weft__is_edge(words)) {
        __builtin_prefetch(words.begin);
        __builtin_prefetch((const char *)words.begin + WEFT__CACHE_LINE);
        return true;
    }
    weft__slot slot = weft__slot_at(&by->space, (uintptr_t)words.begin);
    if (slot.page && slot.page->scan != WEFT__SCAN_NOTHING) {
        weft__edge_prefetch(words, slot, progress->step);
        return true;
    }
    if (weft__slot_is_unmarked(by, slot)) {
        progress->bytes += slot.page->slot_size;
        weft__slot_set_mark(by, slot);
    }
    return false;
}

/* Empties the private stack. The fast path scans short objects in which every word may be a
 * pointer, and keeps the stack's top and the byte count in registers. Its pushes do not test for
 * overflow: it runs only while the top is below `high_water`, which leaves room for every word of a
 * PIECE. */
static void drain(weft_gc_tracer *self) {
    const weft__marking by = weft__current_marking;
    const weft__words *high_water =
        self->observe ? self->stack : self->stack + WEFT__TRACER_STACK - PIECE / sizeof(weft__word);
    weft__words queue[PREFETCHED] = {0}, *top = self->stack + self->count;
    weft__progress progress = {0, WEFT__CACHE_LINE};
    for (size_t in = 0, out = 0;;) {
        weft__check(top >= self->stack && top <= self->stack + WEFT__TRACER_STACK);
        while (top > self->stack && in - out < PREFETCHED) {
            /* Volatile, to load word by word. The entry was just written by two narrow stores,
             * which the processor cannot forward to one wide load. */
            const volatile weft__words *popped = --top;
            queue[in % PREFETCHED] = (weft__words){popped->begin, popped->end};
            in += prefetch(&by, queue[in % PREFETCHED], &progress);
        }
        if (out == in) break;
        weft__words words = queue[out++ % PREFETCHED];
        bool fast = top < high_water && out % SHARE_CHECK_EVERY != 0;
        if (weft__likely(weft__is_edge(words))) {
            weft__slot slot = weft__slot_at(&by.space, (uintptr_t)words.begin);
            if (!weft__slot_is_unmarked(&by, slot)) continue;
            size_t size = slot.page->slot_size;
            weft__scan how = slot.page->scan;
            weft__slot_set_mark(&by, slot);
            progress.bytes += size;
            if (weft__likely(fast && how == WEFT__SCAN_EVERY_WORD && size <= WEFT__SHORT)) {
                top = weft__edges_push_cluster(&by, words, slot, top, &progress);
                continue;
            }
            words = weft__words_of(how, slot.begin, slot.begin, slot.begin + size);
        }
        if (fast && !(words.end & WEFT__DESCRIBED) &&
            words.end - (uintptr_t)words.begin <= WEFT__SHORT) {
            top = weft__edges_push(&by, words, top);
            continue;
        }
        self->count = (size_t)(top - self->stack);
        self->scanned += SHARE_CHECK_EVERY + progress.bytes / WEFT__GRANULE;
        self->marked_bytes += progress.bytes;
        progress.bytes = 0;
        top = scan_slowly(self, &by, words, high_water);
    }
    self->count = 0;
    self->marked_bytes += progress.bytes;
}

static void scan_root(const void *begin, const void *end, void *arg) {
    weft_gc_tracer *self = arg;
    self->root_bytes += (uintptr_t)end - (uintptr_t)begin;
    scan(self, &weft__current_marking, weft__whole_words(begin, end));
}

/* One marker's share of a pass. Markers claim the roots and the remembered set in portions. */
static void work(weft_gc_tracer *self) {
    while (weft__scan_some(scan_root, self)) spread_work(self);
    while (weft__remembered_some(self) || (extra_work && extra_work(self))) {
        spread_work(self);
        if (self->count > WEFT__TRACER_STACK / 4) drain(self);
    }
    do drain(self);
    while (weft__tracer_find_work(self));
}

static void help(void *unused) {
    (void)unused;
    weft__chaos();
    weft_gc_tracer *self = weft__tracer_join();
    if (self) work(self);
}

void weft__mark_begin(bool full) {
    weft__check(weft__main_tracer()->count == 0);
    uint8_t before = weft__space.mark;
    if (full)
        weft__space.mark = before == WEFT__SLOT_LAST_MARK ? WEFT__SLOT_FIRST_MARK : before + 1;
    weft__current_marking = (weft__marking){weft__space, weft__pointer_mask.value, before, full};
    weft__tracers.count = 1;
    weft__scan_begin(full);
    weft__remembered_begin(!full);
}

void weft__mark_range(const void *begin, const void *end) {
    weft__words words = weft__whole_words(begin, end);
    weft__main_tracer()->root_bytes += (uintptr_t)end - (uintptr_t)begin;
    weft__tracer_push(weft__main_tracer(), words.begin, words.end);
}

void weft__mark_pointer(const void *pointer) { weft_gc_trace(weft__main_tracer(), pointer); }

/* After a mark stack overflow. Entries were dropped, so no object is known to be dead, and this
 * collection marks them all. */
static void mark_everything(void) {
    for (size_t index = 0; index < weft__space.extent; index++) {
        weft__page *page = &weft__space.pages[index];
        if (!weft__page_has_objects(page)) continue;
        uint8_t *states = weft__page_states(page);
        for (size_t slot = 0; slot < page->slots; slot++) {
            if (!weft__slot_is_unmarked(&weft__current_marking,
                                        (weft__slot){page, NULL, &states[slot]}))
                continue;
            states[slot] = weft__space.mark;
            page->mark = weft__space.mark;
        }
    }
}

void weft__mark_drain(void) {
    weft_gc_tracer *self = weft__main_tracer();
    weft__tracers_begin_pass();
    self->scanned = 0;
    recruited = false;
    work(self);
    if (recruited) weft__dismiss_helpers();
    if (!weft__tracers_end_pass()) mark_everything();
}

void weft__mark_drain_with(bool (*do_some)(weft_gc_tracer *self)) {
    extra_work = do_some;
    weft__mark_drain();
    extra_work = NULL;
}

static void ignore(const void *object, const void *from) { (void)object, (void)from; }

/* The object is marked for the duration of its scan, so that a pointer to itself has no effect. */
void weft__mark_contents(const void *object) {
    weft_gc_tracer *self = weft__main_tracer();
    weft__slot slot = weft__slot_at(&weft__space, (uintptr_t)object);
    if (!slot.page || slot.page->scan == WEFT__SCAN_NOTHING) return;
    uint8_t state = *slot.state;
    *slot.state = weft__space.mark;
    self->observe = ignore; /* makes weft_gc_trace_range scan at once, not later */
    weft__tracer_push_object(self, slot.page, slot.begin, slot.begin,
                             slot.begin + slot.page->slot_size);
    scan(self, &weft__current_marking, self->stack[--self->count]);
    self->observe = NULL;
    *slot.state = state;
}

size_t weft__marked_so_far(void) {
    size_t bytes = 0;
    for (unsigned index = 0; index < weft__tracers.count; index++)
        bytes += weft__tracers.items[index].marked_bytes;
    return bytes;
}

weft__mark_totals weft__mark_end(void) {
    weft__mark_totals totals = {.most_markers = weft__tracers.count};
    for (unsigned index = 0; index < weft__tracers.count; index++) {
        weft_gc_tracer *each = &weft__tracers.items[index];
        weft__check(each->count == 0 && !each->observe);
        totals.marked_bytes += each->marked_bytes;
        totals.root_bytes += each->root_bytes;
        each->marked_bytes = each->root_bytes = 0;
    }
    return totals;
}
