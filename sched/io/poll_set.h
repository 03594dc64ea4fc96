/* The system's readiness notification, on which poller.c is built: epoll on Linux, and a
 * completion port on Windows.
 *
 * A poll set and a wake event are descriptors of Weft's own. The host may close them at any time,
 * so every function checks that the number is still Weft's before it uses it. None of them changes
 * errno, is a cancellation point, or blocks, except weft__poll_sets_wait. */
#pragma once
#include <stdbool.h>

enum { WEFT__MOST_POLL_SETS = 16, WEFT__POLL_BATCH = 128 };

/* Both give -1 if the process can open no more descriptors. */
int weft__poll_set_open(void);
int weft__wake_event_open(void);

bool weft__poll_descriptor_is_ours(int descriptor);
void weft__poll_descriptor_close(int descriptor); /* unless it is no longer ours */

typedef enum weft__registration {
    WEFT__REGISTERED,
    WEFT__REGISTERED_ONCE, /* each of the events is reported only the next time */
    WEFT__ALWAYS_READY,    /* as a regular file is */
    WEFT__SET_IS_LOST,
} weft__registration;

/* Has the set report each time that the descriptor becomes ready for one of the events, and also
 * if it is ready now. `events` replaces any earlier ones, and has WEFT_READABLE, WEFT_WRITABLE or
 * both. `is_new` is a hint that the descriptor is not in the set. Returns a weft__registration, or
 * a negated errno. */
int weft__poll_set_register(int set, int descriptor, unsigned events, bool is_new);

/* Ends the descriptor's registration. `is_lasting` is false if it has none, or one that reports
 * only once. */
void weft__poll_set_unregister(int set, int descriptor, bool is_lasting);

typedef struct weft__readiness {
    int descriptor;
    unsigned events; /* a hang-up or an error counts as both */
} weft__readiness;

/* Takes the set's next reports. Returns their number, or -1 if the set is lost. */
int weft__poll_set_read(int set, weft__readiness reports[WEFT__POLL_BATCH]);

/* Ends the present or the next weft__poll_sets_wait. */
void weft__wake_event_signal(int event);

typedef struct weft__poll_result {
    unsigned ready; /* a bit for each set that has reports or is lost */
    bool timed_out, event_is_lost;
} weft__poll_result;

/* Sleeps until one of the sets has a report, the event is signaled, or that many milliseconds have
 * passed. It may also return early. Sets that are -1 are skipped. */
weft__poll_result weft__poll_sets_wait(const int *sets, int count, int event, int milliseconds);
