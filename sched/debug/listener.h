/* A listener does something whenever the process gets the signal that a setting names. */
#pragma once
#include "atomics/platform.h"
#include "base/runtime/setting.h"

/* Such a setting takes one of these names, or the number of a real-time signal. 0 is "off". */
extern const weft__setting_word weft__listener_signals[];
#define WEFT__LISTENER_SETTING(name)                                                               \
    {                                                                                              \
        name, WEFT__LOWEST_FREE_SIGNAL > 64 ? WEFT__SETTING_CHOICE : WEFT__SETTING_COUNT,          \
            WEFT__LOWEST_FREE_SIGNAL, 64, weft__listener_signals                                   \
    }

typedef struct weft__listener {
    const weft__setting *signal;
    const char *thread_name;
    int (*act)(void);                  /* on a thread that is not attached; an error is logged */
    _Atomic uint32_t arrivals, served; /* counts of signals */
    _Atomic unsigned generation;       /* one more than that of the process that has the thread */
} weft__listener;

/* Installs the handler and starts the listener's thread. It does nothing if the setting is off, or
 * if this process already has that thread. */
int weft__listener_start(weft__listener *self);

/* Waits until every signal that has arrived has been acted on. */
void weft__listener_await(weft__listener *self);
