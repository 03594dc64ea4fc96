/* The threads that run tasks. Only the life cycle and the service thread call these, one at a time.
 */
#pragma once

/* Cores, and the threads that blocking regions and pinned tasks have taken. */
enum { WEFT__MOST_WORKERS = 4096 };

/* Starts count workers, with the caller's signal mask. On failure some may have started. */
int weft__workers_start(int count);

/* Starts one more, if the limit and the system allow. Returns an errno. */
int weft__workers_add(void);

/* Waits for all to run out of work and end. */
void weft__workers_stop(void);

int weft__workers_count(void); /* from any thread */
