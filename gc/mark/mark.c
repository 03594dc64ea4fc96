/* Parallel marking. Each marker works from a private stack of ranges to scan, and moves its oldest
 * half to a shared one when another is idle or its own is full. A short queue between popping and
 * scanning lets memory be prefetched, and small objects queue their pointers unmarked so that it
 * covers those too (Garner, Blackburn and Frampton, "Effective Prefetch for Mark-Sweep Garbage
 * Collection"). */
#include "gc/mark/mark.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "gc/mark/barrier.h"
#include "gc/mark/edges.h"
#include "gc/mark/tracer.h"
#include "sched/pause.h"
#include "sched/roots.h"
#include <weft/error.h>

enum {
    MOST_MARKERS = 64,
    PIECE = 4096, /* bytes; a longer range is split */
    PREFETCHED = 16,
    RECRUIT_AFTER = 1 << 12, /* words; less is done sooner than a helper wakes */
    LOOK_UP_EVERY = 64,      /* ranges, for whether anyone needs work */
    FIRST_SHARED_RANGES = 1 << 16,
};

weft__setting weft__pointer_mask = {"pointer_mask", WEFT__SETTING_BITS, .live = true,
                                    .value = UINT64_MAX};
weft__marking weft__now_marking;

static weft_gc_tracer *markers; /* the first is the collecting thread's */
static _Atomic unsigned joined;
static unsigned most_joined;
static bool recruited;

static struct {
    alignas(WEFT__CACHE_LINE) _Atomic unsigned idle;
    alignas(WEFT__CACHE_LINE) weft__spin lock; /* over changes to the rest */
    _Atomic unsigned busy;                     /* tracing ends when this reaches 0 */
    _Atomic size_t count;
    weft__words *ranges;
    size_t capacity;
    bool overflowed;
} shared;

int weft__mark_start(void) {
    if (!markers) markers = weft__pages_map_sparse(MOST_MARKERS * sizeof *markers);
    if (!shared.ranges) shared.ranges = weft__pages_map(FIRST_SHARED_RANGES * sizeof(weft__words));
    shared.capacity = FIRST_SHARED_RANGES;
    return markers && shared.ranges ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for mark stacks");
}

weft_gc_tracer *weft__tracers(unsigned *count) {
    *count = most_joined;
    return markers;
}

static bool make_shared_room(size_t count) {
    if (shared.count + count <= shared.capacity) return true;
    size_t size = shared.capacity * sizeof(weft__words);
    weft__words *grown = weft__pages_resize(shared.ranges, size, 2 * size);
    if (!grown) return false;
    shared.ranges = grown;
    shared.capacity *= 2;
    return true;
}

/* Forwards, and word by word: memcpy would leave dozens of pointers in vector registers that little
 * else uses, and those are roots whenever the signal stops this thread. */
static void copy_ranges(weft__words *to, const volatile weft__words *from, size_t count) {
    for (size_t index = 0; index < count; index++)
        to[index] = (weft__words){from[index].begin, from[index].end};
}

void weft__tracer_spill(weft_gc_tracer *self) {
    size_t count = (self->count + 1) / 2;
    weft__spin_lock(&shared.lock);
    if (make_shared_room(count)) {
        copy_ranges(shared.ranges + shared.count, self->stack, count);
        shared.count += count;
    } else {
        shared.overflowed = true;
    }
    weft__spin_unlock(&shared.lock);
    self->count -= count;
    copy_ranges(self->stack, self->stack + count, self->count);
}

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

/* Halving leaves the largest parts at the old end of the stack, where they are shared from. */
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

/* Static data and tables with room to grow are mostly zero, as are the 10 MB that clang's
 * sanitizers add to an executable. */
static weft__words without_zero_ends(weft__words words) {
    if (words.end & WEFT__DESCRIBED) return words;
    const weft__word *begin = words.begin, *end = (const weft__word *)words.end;
    while (end - begin >= 8 && are_zero(begin)) begin += 8;
    while (end - begin >= 8 && are_zero(end - 8)) end -= 8;
    return (weft__words){begin, (uintptr_t)end};
}

static void help(void *unused);

static void spread_work(weft_gc_tracer *self) {
    if (self == markers && self->scanned > RECRUIT_AFTER && !recruited && !self->observe) {
        recruited = true;
        weft__recruit_helpers(help, NULL);
    }
    if (weft__relaxed_load(&shared.idle) && self->count > 1 && !weft__relaxed_load(&shared.count))
        weft__tracer_spill(self);
}

/* Takes the top of the stack from the tracer's record, and returns the new one. */
static inline weft__words *scan_slowly(weft_gc_tracer *self, const weft__marking *by,
                                       weft__words words, const weft__words *roomy) {
    if (self->stack + self->count >= roomy && !self->observe) weft__tracer_spill(self);
    words = without_zero_ends(split(self, words));
    spread_work(self);
    weft__words *top = self->stack + self->count;
    if (by->full && top < roomy && !(words.end & WEFT__DESCRIBED))
        return weft__edges_push(by, words, top);
    scan(self, by, words);
    return self->stack + self->count;
}

/* False if nothing is left to do for it. Data is marked at once, as only its state is read. */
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

/* Short plain objects are done here, in registers, and the rest through the tracer's record. */
static void drain(weft_gc_tracer *self) {
    const weft__marking by = weft__now_marking;
    const weft__words *roomy =
        self->observe ? self->stack : self->stack + WEFT__TRACER_STACK - PIECE / sizeof(weft__word);
    weft__words queue[PREFETCHED] = {0}, *top = self->stack + self->count;
    weft__progress progress = {0, WEFT__CACHE_LINE};
    for (size_t in = 0, out = 0;;) {
        while (top > self->stack && in - out < PREFETCHED) {
            /* Word by word: one wide load would wait for the two narrow stores to retire. */
            const volatile weft__words *popped = --top;
            queue[in % PREFETCHED] = (weft__words){popped->begin, popped->end};
            in += prefetch(&by, queue[in % PREFETCHED], &progress);
        }
        if (out == in) break;
        weft__words words = queue[out++ % PREFETCHED];
        bool quick = top < roomy && out % LOOK_UP_EVERY != 0;
        if (weft__likely(weft__is_edge(words))) {
            weft__slot slot = weft__slot_at(&by.space, (uintptr_t)words.begin);
            if (!weft__slot_is_unmarked(&by, slot)) continue;
            size_t size = slot.page->slot_size;
            weft__scan how = slot.page->scan;
            weft__slot_set_mark(&by, slot);
            progress.bytes += size;
            if (weft__likely(quick && how == WEFT__SCAN_EVERY_WORD && size <= WEFT__SHORT)) {
                top = weft__edges_push_cluster(&by, words, slot, top, &progress);
                continue;
            }
            words = weft__words_of(how, slot.begin, slot.begin, slot.begin + size);
        }
        if (quick && !(words.end & WEFT__DESCRIBED) &&
            words.end - (uintptr_t)words.begin <= WEFT__SHORT) {
            top = weft__edges_push(&by, words, top);
            continue;
        }
        self->count = (size_t)(top - self->stack);
        self->scanned += LOOK_UP_EVERY + progress.bytes / WEFT__GRANULE;
        self->marked_bytes += progress.bytes;
        progress.bytes = 0;
        top = scan_slowly(self, &by, words, roomy);
    }
    self->count = 0;
    self->marked_bytes += progress.bytes;
}

static void scan_root(const void *begin, const void *end, void *arg) {
    weft_gc_tracer *self = arg;
    self->root_bytes += (uintptr_t)end - (uintptr_t)begin;
    scan(self, &weft__now_marking, weft__whole_words(begin, end));
}

/* With the lock held. It leaves some for each other idle marker. */
static bool take_shared(weft_gc_tracer *self) {
    size_t takers = weft__relaxed_load(&shared.idle) + 1,
           count = (shared.count + takers - 1) / takers;
    self->count = count < WEFT__TRACER_STACK / 2 ? count : WEFT__TRACER_STACK / 2;
    shared.count -= self->count;
    copy_ranges(self->stack, shared.ranges + shared.count, self->count);
    return self->count > 0;
}

/* For a busy marker with an empty stack. False when nobody has work left. */
static bool find_work(weft_gc_tracer *self) {
    weft__spin_lock(&shared.lock);
    bool found = take_shared(self);
    if (!found) shared.busy--;
    weft__spin_unlock(&shared.lock);
    if (found) return true;

    shared.idle++;
    for (unsigned round = 0; !found && shared.busy > 0; weft__spin_pause(&round)) {
        if (!weft__relaxed_load(&shared.count)) continue;
        weft__chaos();
        weft__spin_lock(&shared.lock);
        found = take_shared(self);
        if (found) shared.busy++;
        weft__spin_unlock(&shared.lock);
    }
    shared.idle--;
    return found;
}

static void work(weft_gc_tracer *self) {
    while (weft__scan_some(scan_root, self)) spread_work(self);
    while (weft__remembered_some(self)) {
        spread_work(self);
        if (self->count > WEFT__TRACER_STACK / 4) drain(self);
    }
    do drain(self);
    while (find_work(self));
}

static void help(void *unused) {
    (void)unused;
    weft__chaos();
    weft__spin_lock(&shared.lock);
    weft_gc_tracer *self = shared.busy > 0 && joined < MOST_MARKERS ? &markers[joined++] : NULL;
    if (self) shared.busy++;
    weft__spin_unlock(&shared.lock);
    if (self) work(self);
}

weft_gc_tracer *weft__mark_begin(bool full) {
    uint8_t before = weft__space.mark;
    if (full) {
        weft__space.mark = before == WEFT__SLOT_LAST_MARK ? WEFT__SLOT_FIRST_MARK : before + 1;
        for (size_t index = 0; index < weft__space.extent; index++)
            weft__relaxed_store(&weft__space.pages[index].marked, false);
    }
    weft__now_marking = (weft__marking){weft__space, weft__pointer_mask.value, before, full};
    most_joined = 1;
    weft__scan_begin();
    weft__remembered_begin(!full);
    return markers;
}

void weft__mark_range(const void *begin, const void *end) {
    weft__words words = weft__whole_words(begin, end);
    markers->root_bytes += (uintptr_t)end - (uintptr_t)begin;
    weft__tracer_push(markers, words.begin, words.end);
}

void weft__mark_pointer(const void *pointer) { weft_gc_trace(markers, pointer); }

/* Some work was dropped for lack of memory, so nothing can be called dead this time. */
static void keep_everything(void) {
    for (size_t index = 0; index < weft__space.extent; index++) {
        weft__page *page = &weft__space.pages[index];
        if (!weft__page_has_objects(page)) continue;
        uint8_t *states = weft__page_states(page);
        for (size_t slot = 0; slot < weft__page_slots(page); slot++) {
            if (!weft__slot_is_unmarked(&weft__now_marking,
                                        (weft__slot){page, NULL, &states[slot]}))
                continue;
            states[slot] = weft__space.mark;
            page->marked = true;
        }
    }
    shared.overflowed = false;
}

void weft__mark_trace(void) {
    shared.busy = 1;
    joined = 1;
    markers->scanned = 0;
    recruited = false;
    work(markers);
    if (recruited) weft__dismiss_helpers();
    if (joined > most_joined) most_joined = joined;
    if (shared.overflowed) keep_everything();
}

static void ignore(const void *object, const void *from) { (void)object, (void)from; }

void weft__mark_contents(const void *object) {
    weft__slot slot = weft__slot_at(&weft__space, (uintptr_t)object);
    if (!slot.page || slot.page->scan == WEFT__SCAN_NOTHING) return;
    uint8_t state = *slot.state;
    *slot.state = weft__space.mark;
    markers->observe = ignore; /* which has a trace function's ranges scanned at once */
    weft__tracer_push_part(markers, slot.page, slot.begin, slot.begin,
                           slot.begin + slot.page->slot_size);
    scan(markers, &weft__now_marking, markers->stack[--markers->count]);
    markers->observe = NULL;
    *slot.state = state;
}

bool weft__is_unmarked(const void *pointer) {
    const weft__marking *by = &weft__now_marking;
    return weft__slot_is_unmarked(by, weft__slot_at(&by->space, (uintptr_t)pointer & by->mask));
}

size_t weft__marked_so_far(void) {
    size_t bytes = 0;
    for (unsigned index = 0; index < most_joined; index++) bytes += markers[index].marked_bytes;
    return bytes;
}

weft__mark_totals weft__mark_end(void) {
    weft__mark_totals totals = {.most_markers = most_joined};
    for (weft_gc_tracer *each = markers; each < markers + most_joined; each++) {
        totals.marked_bytes += each->marked_bytes;
        totals.root_bytes += each->root_bytes;
        each->marked_bytes = each->root_bytes = 0;
    }
    return totals;
}
