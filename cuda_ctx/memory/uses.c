/* Ordering work by the bytes that it reads and writes. */
#include "cuda_ctx/memory/uses.h"
#include "base/runtime/memory.h"
#include <string.h>
#include <weft/error.h>

enum {
    FIRST_USES = 4,
    EXACT_USES = 64, /* past this many, a stream's spans are merged, which may order needlessly */
};

typedef weft__use use;

static bool conflict(weft__span a, weft__span b) {
    return (a.write || b.write) && a.begin < b.end && b.begin < a.end;
}

/* True if whatever conflicts with b also conflicts with a. */
static bool covers(weft__span a, weft__span b) {
    return a.begin <= b.begin && b.end <= a.end && a.write >= b.write;
}

/* Orders the next use after those that conflict with it, and forgets those that it stands in for.
 * One that another task has yet to issue cannot be followed, so it must stay. */
static int follow_uses(weft__uses *uses, use next) {
    int error = 0;
    for (size_t index = uses->count; index-- > 0 && !error;) {
        use *earlier = &uses->items[index];
        bool ordered = earlier->point.stream == next.point.stream;
        if (!ordered && conflict(earlier->span, next.span)) {
            ordered = earlier->point.stream->issued >= earlier->point.ticket;
            error = weft__stream_follow(next.point.stream, earlier->point);
        }
        if (ordered && !error && covers(next.span, earlier->span))
            *earlier = uses->items[--uses->count];
    }
    return error;
}

static bool merge_use(weft__uses *uses, use next) {
    for (use *each = uses->items; each < uses->items + uses->count; each++) {
        if (each->point.stream != next.point.stream || each->span.write != next.span.write)
            continue;
        if (each->span.begin < next.span.begin) next.span.begin = each->span.begin;
        if (each->span.end > next.span.end) next.span.end = each->span.end;
        if (each->point.ticket > next.point.ticket) next.point = each->point;
        *each = next;
        return true;
    }
    return false;
}

int weft__uses_grow(weft__uses *uses) {
    size_t capacity = uses->capacity ? 2 * uses->capacity : FIRST_USES;
    use *items = weft__alloc(capacity * sizeof *items);
    if (!items) return WEFT_ENOMEM;
    if (uses->count) memcpy(items, uses->items, uses->count * sizeof *items);
    use *old = uses->items;
    uses->items = items; /* first, since a forked child frees what it finds here */
    uses->capacity = capacity;
    weft__free(old);
    return 0;
}

int weft__uses_add(weft__uses *uses, use next) {
    if (uses->count == uses->capacity)
        for (size_t index = uses->count; index-- > 0;)
            if (weft__point_reached(uses->items[index].point))
                uses->items[index] = uses->items[--uses->count];
    if (uses->count >= EXACT_USES && merge_use(uses, next)) return 0;
    int error = uses->count == uses->capacity ? weft__uses_grow(uses) : 0;
    if (!error) uses->items[uses->count++] = next;
    return error;
}

/* The use is noted even after an error, since it may stand in for some that have been forgotten.
 * Noting it can fail only if none was. */
int weft__uses_order(weft__uses *uses, use next) {
    int error = follow_uses(uses, next), adding = weft__uses_add(uses, next);
    return error ? error : adding;
}
