/* Parking a thread. Each thread has a parker: a word in its record on which it sleeps, in the SAFE
 * state, until another thread sets a bit in that word. A bit that is set early is not lost. */
#pragma once
#include "sched/thread/thread.h"

/* Why a thread stopped sleeping. */
enum {
    WEFT__UNPARKED = 1,    /* it can go on, with a core if it needs one */
    WEFT__HELP = 2,        /* a pause wants help; the thread helps, and sleeps on */
    WEFT__EXIT = 4,        /* an idle worker is to exit */
    WEFT__INTERRUPTED = 8, /* its task has been canceled */
    WEFT__IO_READY = 16,   /* only a result: a descriptor is ready, for a worker that polled */
};

/* Sets one of those bits, and wakes the thread. WEFT__INTERRUPTED is safe in a signal handler. */
void weft__parker_signal(weft__thread *thread, uint32_t reason);

/* On the thread itself. Returns the reasons, or 0 at the deadline. */
uint32_t weft__parker_sleep(weft__thread *thread, uint64_t deadline);

/* On an idle worker: the same with no deadline. If tasks wait for descriptors and no other thread
 * is watching those, the worker sleeps in the poller instead. */
uint32_t weft__parker_sleep_or_poll(weft__thread *worker);

bool weft__parker_is_polling(const weft__thread *worker); /* only a hint */

/* ---- What the scheduler needs from the poller, which is in io/. ----
 *
 * The poller is attended while some thread sleeps in it. While tasks wait for descriptors, it is
 * attended, or a worker is searching, or the monitor is armed. So no event goes unnoticed. */

typedef struct weft__poller {
    bool (*is_unattended)(void); /* and some task waits for a descriptor */

    /* On a worker, in a critical section: wakes tasks whose descriptors are ready, without
     * blocking. Successive values of `round` cover all descriptors, the worker's own share first.
     */
    void (*poll)(weft__thread *worker, unsigned round);

    /* `attend` is false if the poller needs no attendant. After true, the caller may call `wait`
     * once, and must then call `leave`. `wait` ends early after `interrupt`, which any thread may
     * call, and is true if a descriptor is ready. */
    bool (*attend)(void);
    bool (*wait)(void);
    void (*interrupt)(void);
    void (*leave)(void);

    /* For the monitor: finds an attendant if the workers have been too busy to poll. */
    void (*check)(void);
} weft__poller;

extern const weft__poller *_Atomic weft__the_poller; /* NULL until the first wait */

static inline bool weft__poller_is_unattended(void) {
    const weft__poller *poller = weft__the_poller;
    return poller && poller->is_unattended();
}
