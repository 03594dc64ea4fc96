/* What a collection calls in weak/, in this order. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The collecting thread holds the lock across the pause. */
void weft__weak_lock(void);
void weft__weak_unlock(void);

/* In the pause, after marking from the roots: marks what due finalizers, ephemerons and finalizers'
 * arguments keep alive. Returns the bytes that only the due finalizers keep. */
size_t weft__weak_mark(bool full);

/* Clears what refers weakly to unmarked objects, and makes finalizers and cleaners due. An object
 * that is still unmarked afterwards is dead. */
void weft__weak_process(bool full);

/* After the pause: returns spare memory to the system. */
void weft__weak_trim(bool full);
