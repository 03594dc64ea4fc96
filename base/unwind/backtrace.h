/* Backtraces of stacks that may be changing or already unmapped. All reads go through a probe, so
 * the worst outcome is a wrong frame. Nothing here takes a lock or allocates. */
#pragma once
#include "base/unwind/frame.h"
#include "base/unwind/rule.h"

enum { WEFT__MOST_FRAMES = 64, WEFT__CACHED_RULES = 4093 };

/* Markers that a backtrace holds in place of an address. */
enum {
    WEFT__FRAMES_UNSEEN,     /* frames are missing here */
    WEFT__FRAMES_OF_RESUMER, /* the frames that follow resumed the coroutine whose frames precede */
};

typedef struct weft__backtrace {
    size_t count; /* a whole word, so that there is no padding to upset a comparison of bytes */
    uintptr_t code[WEFT__MOST_FRAMES]; /* each frame's pc, innermost first */
} weft__backtrace;

typedef struct weft__cached_rule {
    uintptr_t pc;
    bool exists; /* false if no unwind table covers pc */
    weft__frame_rule rule;
} weft__cached_rule;

/* What one thread needs to take many backtraces. Zero the walker, and then open its probe. */
typedef struct weft__walker {
    weft__probe probe;
    weft__cached_rule cache[WEFT__CACHED_RULES]; /* direct-mapped by pc */
} weft__walker;

/* Appends an address or a marker. If the backtrace is full, its last entry becomes
 * WEFT__FRAMES_UNSEEN. */
void weft__backtrace_add(weft__backtrace *backtrace, uintptr_t code);

/* Appends `frame` and its callers. Stops at the outermost frame, at the first whose stack pointer
 * is above `limit`, or when the backtrace is full. If a caller cannot be found before that, appends
 * WEFT__FRAMES_UNSEEN and returns false. */
bool weft__backtrace_walk(weft__backtrace *backtrace, weft__walker *walker, weft__frame frame,
                          uintptr_t limit);

/* Walks with no limit and no walker, for a crash, where there may be no memory for a walker. */
void weft__backtrace_walk_uncached(weft__backtrace *backtrace, weft__probe *probe,
                                   weft__frame frame);

/* The caller of the function whose frame pointer is fp. */
weft__frame weft__frame_calling(weft__probe *probe, uintptr_t fp);

/* The caller of a function that has yet to run its first instruction. */
weft__frame weft__frame_before_call(weft__probe *probe, weft__frame callee);

/* What one thread needs for weft__stack_is_one_chain. It starts zeroed. */
typedef struct weft__stack_checker {
    weft__probe stack, tables;
    weft__cached_rule cache[509];
} weft__stack_checker;

/* Whether the unwind tables lead frame by frame, and always upwards, to an outermost frame at the
 * top of the stack from `low` to `high`. The first frame is the caller in the frame record at `fp`,
 * and has the stack pointer `sp`. False too for thousands of frames. The stack must not change
 * meanwhile, since this reads it directly. */
bool weft__stack_is_one_chain(weft__stack_checker *checker, uintptr_t low, uintptr_t high,
                              uintptr_t fp, uintptr_t sp);

/* ---- Which function a word of a stack belongs to. The stack must not change meanwhile. ---- */

/* It starts zeroed. */
typedef struct weft__stack_search {
    weft__stack_checker reader;
    weft__frame first, latest;
} weft__stack_search;

/* Turns to the stack from `low` to `high`, whose innermost frame is `first`. */
void weft__stack_search_begin(weft__stack_search *search, uintptr_t low, uintptr_t high,
                              weft__frame first);

/* The pc of the frame that the word at `address` belongs to, or 0. A saved register belongs to the
 * caller that uses the register. Frames for which `is_skipped` holds pass their words on to their
 * callers. Searches for rising addresses go on from where the last one ended. */
uintptr_t weft__stack_search_owner(weft__stack_search *search, uintptr_t address,
                                   bool (*is_skipped)(uintptr_t pc));
