/* The thread that gives the pools' unused memory back to the devices. */
#pragma once

/* After a free: makes sure that the pools will be trimmed. The caller holds the generation. */
void weft__trim_later(void);

/* Ends the thread, for a shutdown. */
void weft__trim_stop(void);
