/* The service thread, which runs alarms and pending work. It never runs tasks and is not attached,
 * so no pause stops it: timers fire and blocked threads lose their cores whatever the workers are
 * doing. It takes no signal, and sleeps on a futex, so it needs no descriptor. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

typedef enum weft__pending_work {
    WEFT__PENDING_ADD_WORKER = 1, /* see weft__cores_lack_worker */
    WEFT__PENDING_TRIM = 2,       /* memory may be unused; see trim.h */
    WEFT__PENDING_CANCEL = 4,     /* cancellations wait to be delivered */
    WEFT__PENDING_END = 8,
    WEFT__PENDING_DISMISS = 16, /* there are more workers than cores */
} weft__pending_work;

/* Any thread or signal handler may call it, and errno is kept. If the service thread is not
 * running, the work is done when it next starts. */
void weft__service_ask(weft__pending_work work);

/* A function that the service thread calls at a time that any thread may set. */
typedef struct weft__alarm {
    void (*fire)(void);
    _Atomic uint64_t deadline; /* 0 while it is not set */
    struct weft__alarm *next;
} weft__alarm;

void weft__alarm_register(weft__alarm *alarm); /* before main */

/* Sets the time at which the alarm fires once, replacing any earlier setting. It takes no lock. */
void weft__alarm_set(weft__alarm *alarm, uint64_t deadline);

/* The same, unless the alarm is already set to fire sooner. */
void weft__alarm_advance(weft__alarm *alarm, uint64_t deadline);

/* For scheduler.c. */
int weft__service_start(void);
void weft__service_stop(void);
