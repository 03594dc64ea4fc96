/* The static data of the executable and its libraries, as roots. */
#pragma once
#include "base/setting.h"

extern weft__setting weft__static_roots;

/* Calls fn while no library can be loaded or unloaded. */
void weft__static_data_hold(void (*fn)(void *arg), void *arg);

/* In a pause inside that. */
void weft__static_data_mark(void);
