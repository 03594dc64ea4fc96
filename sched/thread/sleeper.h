/* Sleepers: threads that the host has put to sleep without telling Weft, in a wait that an
 * interrupt cannot disturb. A quiet stop (world.h) may interrupt those and no others. On Linux they
 * are the threads in pthread_join, sem_wait, pthread_cond_wait and other untimed waits on a futex.
 *
 * One thread at a time uses these functions. A port may always answer false. */
#pragma once
#include "sched/thread/thread.h"

/* Whether the thread is a sleeper just now. It may start a thread, which lasts until
 * weft__sleepers_end, so it is not for use while the world is stopping. */
bool weft__sleeper_detect(const weft__thread *thread);

/* The same, after a call of weft__sleeper_detect, but it starts nothing. A sleeper is then held: it
 * stays in its wait until it is interrupted, or until weft__sleepers_release. Whatever the answer,
 * that call must follow, and meanwhile the caller must wait for none of the host's threads. */
bool weft__sleeper_hold(const weft__thread *thread);
void weft__sleepers_release(void);

void weft__sleepers_end(void);
