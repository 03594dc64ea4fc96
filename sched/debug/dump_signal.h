/* A dump of all tasks on standard error, whenever the process gets the signal that a setting names.
 */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__dump_signal; /* 0 when it is off */

/* Under the life cycle's lock. Does nothing if the setting is off, or if it has been done since the
 * last fork. */
int weft__dump_signal_listen(void);
