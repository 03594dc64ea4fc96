/* Walking a stack that may be changing, or gone. The worst that comes of that is a wrong frame. */
#pragma once
#include "base/unwind/dwarf.h"
#include "base/unwind/frame.h"

enum { WEFT__MOST_FRAMES = 64, WEFT__RULES_KEPT = 4093 };

/* These stand among the addresses of a backtrace. */
enum { WEFT__FRAMES_UNSEEN, WEFT__FRAMES_OF_RESUMER };

typedef struct weft__backtrace {
    size_t count;                      /* a whole word, so that no padding follows */
    uintptr_t code[WEFT__MOST_FRAMES]; /* innermost first */
} weft__backtrace;

/* It belongs to one thread, and starts out as zero with an open probe. */
typedef struct weft__walker {
    weft__probe probe;
    struct weft__kept_rule {
        uintptr_t code;
        bool exists;
        weft__frame_rule rule;
    } rules[WEFT__RULES_KEPT];
} weft__walker;

/* What does not fit is shown as unseen. */
void weft__backtrace_add(weft__backtrace *backtrace, uintptr_t code);

/* Adds the frame and its callers, leaving out those that lie above the limit. False if it lost its
 * way before that, or before the outermost. */
bool weft__backtrace_walk(weft__backtrace *backtrace, weft__walker *walker, weft__frame frame,
                          uintptr_t limit);

/* The frame that called the one with this frame pointer. */
weft__frame weft__frame_calling(weft__probe *probe, uintptr_t base);

/* The frame that called one which has not run its first instruction. */
weft__frame weft__frame_before_call(weft__probe *probe, weft__frame callee);
