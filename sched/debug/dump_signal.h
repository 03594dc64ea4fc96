/* The dump_signal setting: a signal that makes the process dump its tasks to standard error. */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__dump_signal; /* 0 when it is off */

/* Under the subsystems' lock: installs the handler and starts the dump's thread. It does nothing if
 * the setting is off, or if this process already has that thread. */
int weft__dump_signal_listen(void);
