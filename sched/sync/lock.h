/* The mutex's slow path, for the runtime's own uses of a weft_mutex. */
#pragma once
#include <weft/sync.h>

/* Locks the mutex. `what` and `deadline` are as for weft__park. */
int weft__mutex_lock(weft_mutex *mutex, const char *what, const uint64_t *deadline);
