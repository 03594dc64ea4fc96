/* Parallel marking. Each marker works from a private stack of ranges to scan, and moves its oldest
 * half to a shared one when another is idle or its own is full. A short queue between popping and
 * scanning lets memory be prefetched (Cher, Hosking and Vijaykumar, "Software Prefetching for
 * Mark-Sweep Garbage Collection"). Two markers may both take an object, which only repeats work. */
#include "gc/mark.h"
#include "base/checked.h"
#include "base/pages.h"
#include "base/sanitizer.h"
#include "gc/space.h"
#include "sched/scan.h"
#include "sched/world.h"
#include <string.h>
#include <weft/error.h>

enum {
    MOST_MARKERS = 64,
    STACK_RANGES = 2048,
    PIECE_WORDS = 512, /* a longer range is split */
    PREFETCHED = 8,
    RECRUIT_AFTER = 1 << 14, /* words; less is done sooner than a helper wakes */
    FIRST_SHARED_RANGES = 1 << 16,
};

typedef uintptr_t __attribute__((may_alias)) word;

typedef struct range {
    const word *begin, *end;
} range;

typedef struct marker {
    alignas(WEFT__CACHE_LINE) size_t count;
    size_t live_bytes, root_bytes, scanned;
    range stack[STACK_RANGES];
} marker;

weft__setting weft__pointer_mask = {"pointer_mask", WEFT__SETTING_BITS, .live = true,
                                    .value = UINT64_MAX};

static marker *markers; /* the first is the collecting thread's */
static _Atomic unsigned joined;
static unsigned most_joined;
static bool recruited;

static struct {
    alignas(WEFT__CACHE_LINE) _Atomic unsigned idle;
    alignas(WEFT__CACHE_LINE) weft__spin lock; /* over changes to the rest */
    _Atomic unsigned busy;                     /* tracing ends when this reaches 0 */
    _Atomic size_t count;
    range *ranges;
    size_t capacity;
    bool overflowed;
} shared;

int weft__mark_start(void) {
    if (!markers) markers = weft__pages_map(MOST_MARKERS * sizeof *markers);
    if (!shared.ranges) shared.ranges = weft__pages_map(FIRST_SHARED_RANGES * sizeof(range));
    shared.capacity = FIRST_SHARED_RANGES;
    return markers && shared.ranges ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for mark stacks");
}

static bool make_shared_room(size_t count) {
    if (shared.count + count <= shared.capacity) return true;
    size_t size = shared.capacity * sizeof(range);
    range *grown = weft__pages_resize(shared.ranges, size, 2 * size);
    if (!grown) return false;
    shared.ranges = grown;
    shared.capacity *= 2;
    return true;
}

__attribute__((noinline)) static void share_half(marker *self) {
    size_t count = self->count / 2;
    weft__spin_lock(&shared.lock);
    if (make_shared_room(count)) {
        memcpy(shared.ranges + shared.count, self->stack, count * sizeof(range));
        shared.count += count;
    } else {
        shared.overflowed = true;
    }
    weft__spin_unlock(&shared.lock);
    self->count -= count;
    memmove(self->stack, self->stack + count, self->count * sizeof(range));
}

static inline void push(marker *self, const word *begin, const word *end) {
    if (weft__unlikely(self->count == STACK_RANGES)) share_half(self);
    self->stack[self->count++] = (range){begin, end};
}

WEFT__UNSANITIZED static inline uintptr_t read_word(const word *at) {
    return *(const volatile word *)at;
}

static inline void scan(marker *self, range words) {
    const uintptr_t mask = weft__peek(&weft__pointer_mask.value);
    const uint8_t mark = weft__space.mark;
    self->scanned += words.end - words.begin;
    for (const word *at = words.begin; at < words.end; at++) {
        weft__slot slot = weft__slot_at(&weft__space, read_word(at) & mask);
        if (!slot.page) continue;
        _Atomic uint8_t *state = (_Atomic uint8_t *)slot.state;
        uint8_t was = weft__peek(state);
        if (was == WEFT__SLOT_FREE || was == mark) continue;
        weft__poke(state, mark);
        if (!weft__peek(&slot.page->marked)) weft__poke(&slot.page->marked, true);
        size_t size = slot.page->slot_size;
        self->live_bytes += size;
        if (slot.page->kind != WEFT__DATA)
            push(self, (const word *)slot.begin, (const word *)(slot.begin + size));
    }
}

/* Halving leaves the largest parts at the old end of the stack, where they are shared from. */
static inline range pop_piece(marker *self) {
    range words = self->stack[--self->count];
    while (weft__unlikely(words.end - words.begin > PIECE_WORDS)) {
        const word *middle = words.begin + (words.end - words.begin) / 2;
        push(self, middle, words.end);
        words.end = middle;
    }
    return words;
}

static void help(void *unused);

static inline void spread_work(marker *self) {
    if (weft__unlikely(self == markers && self->scanned > RECRUIT_AFTER && !recruited)) {
        recruited = true;
        weft__world_recruit(help, NULL);
    }
    if (weft__unlikely(weft__peek(&shared.idle)) && self->count > 1 && !weft__peek(&shared.count))
        share_half(self);
}

static void drain(marker *self) {
    range queue[PREFETCHED];
    for (size_t in = 0, out = 0; self->count > 0 || out < in;) {
        while (self->count > 0 && in - out < PREFETCHED) {
            range words = queue[in++ % PREFETCHED] = pop_piece(self);
            __builtin_prefetch(words.begin);
        }
        scan(self, queue[out++ % PREFETCHED]);
        spread_work(self);
    }
}

static range whole_words(const void *begin, const void *end) {
    uintptr_t low = ((uintptr_t)begin + sizeof(word) - 1) & -sizeof(word);
    uintptr_t high = (uintptr_t)end & -sizeof(word);
    return (range){(const word *)low, (const word *)(high > low ? high : low)};
}

static void scan_root(const void *begin, const void *end, void *arg) {
    marker *self = arg;
    self->root_bytes += (uintptr_t)end - (uintptr_t)begin;
    scan(self, whole_words(begin, end));
    spread_work(self);
}

/* With the lock held. */
static bool take_shared(marker *self) {
    size_t count = (shared.count + 1) / 2;
    self->count = count < STACK_RANGES / 2 ? count : STACK_RANGES / 2;
    shared.count -= self->count;
    memcpy(self->stack, shared.ranges + shared.count, self->count * sizeof(range));
    return self->count > 0;
}

/* For a busy marker with an empty stack. False when nobody has work left. */
static bool find_work(marker *self) {
    weft__spin_lock(&shared.lock);
    bool found = take_shared(self);
    if (!found) shared.busy--;
    weft__spin_unlock(&shared.lock);
    if (found) return true;

    shared.idle++;
    for (unsigned round = 0; !found && shared.busy > 0; weft__spin_pause(&round)) {
        if (!weft__peek(&shared.count)) continue;
        weft__chaos();
        weft__spin_lock(&shared.lock);
        found = take_shared(self);
        if (found) shared.busy++;
        weft__spin_unlock(&shared.lock);
    }
    shared.idle--;
    return found;
}

static void work(marker *self) {
    while (weft__scan_some(scan_root, self)) {
    }
    do drain(self);
    while (find_work(self));
}

static void help(void *unused) {
    (void)unused;
    weft__chaos();
    weft__spin_lock(&shared.lock);
    marker *self = shared.busy > 0 && joined < MOST_MARKERS ? &markers[joined++] : NULL;
    if (self) shared.busy++;
    weft__spin_unlock(&shared.lock);
    if (self) work(self);
}

void weft__mark_begin(void) {
    weft__space.mark ^= WEFT__SLOT_MARK_A ^ WEFT__SLOT_MARK_B;
    most_joined = 1;
    weft__scan_begin();
}

void weft__mark_range(const void *begin, const void *end) {
    range words = whole_words(begin, end);
    markers->root_bytes += (uintptr_t)end - (uintptr_t)begin;
    push(markers, words.begin, words.end);
}

void weft__mark_pointer(const void *pointer) {
    word value = (uintptr_t)pointer;
    scan(markers, (range){&value, &value + 1});
}

/* Some work was dropped for lack of memory, so nothing can be called dead this time. */
static void keep_everything(void) {
    for (size_t index = 0; index < weft__space.extent; index++) {
        weft__page *page = &weft__space.pages[index];
        if (page->use != WEFT__PAGE_SMALL && page->use != WEFT__PAGE_LARGE) continue;
        page->marked = true;
        uint8_t *states = weft__page_states(page);
        for (size_t slot = 0; slot < weft__page_slots(page); slot++)
            if (states[slot] != WEFT__SLOT_FREE) states[slot] = weft__space.mark;
    }
    shared.overflowed = false;
}

void weft__mark_trace(void) {
    shared.busy = joined = 1;
    markers->scanned = 0;
    recruited = false;
    work(markers);
    if (recruited) weft__world_dismiss();
    if (joined > most_joined) most_joined = joined;
    if (shared.overflowed) keep_everything();
}

bool weft__is_unmarked(const void *pointer) {
    weft__slot slot = weft__slot_at(&weft__space, (uintptr_t)pointer & weft__pointer_mask.value);
    return slot.page && *slot.state != WEFT__SLOT_FREE && *slot.state != weft__space.mark;
}

weft__mark_totals weft__mark_end(void) {
    weft__mark_totals totals = {.most_markers = most_joined};
    for (marker *each = markers; each < markers + most_joined; each++) {
        totals.live_bytes += each->live_bytes;
        totals.root_bytes += each->root_bytes;
        each->live_bytes = each->root_bytes = 0;
    }
    return totals;
}
