/* Per-thread heaps. */
#pragma once

/* In a pause, before marking: frees the unused rest of every run, and takes the heaps' pages. */
void weft__heaps_retire(void);
