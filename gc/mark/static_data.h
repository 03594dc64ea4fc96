/* The static data of the executable and its libraries, as roots. */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__static_roots;

/* In a pause, inside weft__modules_hold. */
void weft__static_data_mark(void);
