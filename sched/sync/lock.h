/* Locking a mutex, for what is built on it. */
#pragma once
#include <weft/sync.h>

/* what and deadline are as for weft__park. */
int weft__mutex_lock(weft_mutex *mutex, const char *what, const uint64_t *deadline);

/* 0, or the error that unlocking the mutex now would give. */
int weft__mutex_check_locked(weft_mutex *mutex);
