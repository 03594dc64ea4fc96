/* The ranges that the host has added as roots, and the objects that it has retained. */
#pragma once

/* The collector holds the lock across its pause, so that no range goes away while it is read. */
void weft__roots_lock(void);
void weft__roots_unlock(void);
void weft__roots_mark(void);
void weft__handles_mark(void);
