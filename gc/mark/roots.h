/* The roots that the scheduler does not know of: static data, the ranges that the host has added,
 * and handles, which are the objects that the host has retained. */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__static_roots;

/* Guards the ranges and the handles. The collecting thread holds it across the pause, so that no
 * range is removed while it is being scanned. */
void weft__roots_lock(void);
void weft__roots_unlock(void);

/* In a pause: these queue the roots for marking. The first must run inside weft__modules_hold. */
void weft__static_data_mark(void);
void weft__ranges_mark(void);
void weft__handles_mark(bool full);
