/* A process ends with its last thread, but Weft's own threads never end by themselves. So once the
 * main thread has called pthread_exit, Weft ends the process when only its own threads are left and
 * no task is unfinished. */
#pragma once

/* On a thread that has been attached, and is exiting. It does nothing unless that is the main
 * thread. */
void weft__last_thread_watch(void);
