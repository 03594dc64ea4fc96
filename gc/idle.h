/* Collections in a program that has gone idle, or nearly so. */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__idle_delay;

/* Says that the program is using the heap, so that an idle collection follows. It starts the idle
 * thread once there is enough memory at stake. */
void weft__idle_note_use(void);

/* Ends the idle thread, for a shutdown. The next use of the heap starts it again. */
void weft__idle_stop(void);
