/* What the layers record for the "trace" setting. Events go into a ring (ring.c), and are
 * written out (trace_json.c) when the trace ends. */
#pragma once
#include "atomics/cpu.h"
#include "atomics/relaxed.h"
#include <stdbool.h>
#include <stdint.h>

extern atomic_bool weft__trace_is_on;

/* Only a hint: an event may be recorded at any time, and what lies outside a trace is left out. */
static inline bool weft__tracing(void) {
    return weft__unlikely(weft__relaxed_load(&weft__trace_is_on));
}

enum { WEFT__EVENT_NUMBERS = 2, WEFT__EVENT_TEXT = 64 };

/* An event's name is that of its type, then its detail, and then its text, unless that has a key. A
 * number with no key is not shown. */
typedef struct weft__event_type {
    const char *category, *name, *text_key;
    struct {
        const char *key;
        bool is_address;
    } numbers[WEFT__EVENT_NUMBERS];
    bool is_instant;
} weft__event_type;

/* A row of the timeline, whose events must nest. On one that is all zero they may overlap. */
typedef struct weft__lane {
    const char *name;
    int number;
    int gpu; /* one more than the device, or 0 for the process itself */
} weft__lane;

/* All that it points to is static. */
typedef struct weft__event {
    const weft__event_type *type;
    weft__lane lane;
    uint64_t begin, end; /* by weft_now; they are cut to the trace's own */
    int64_t numbers[WEFT__EVENT_NUMBERS];
    const char *detail;
    char text[WEFT__EVENT_TEXT]; /* any bytes, and then a zero */
} weft__event;

/* It takes only spin locks, so the thread is in a critical section, safe or not attached. Threads
 * that give different keys, such as their ids, seldom contend. */
void weft__trace_record(const weft__event *event, unsigned key);

/* As a trace ends, each source records what it still holds. The thread is safe meanwhile. */
typedef struct weft__trace_source {
    void (*flush)(void);
    struct weft__trace_source *next;
} weft__trace_source;

void weft__trace_register(weft__trace_source *source); /* before main */
