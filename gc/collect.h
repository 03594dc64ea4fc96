/* Running a collection. */
#pragma once

/* Collects if enough has been allocated, outside bytes included. The caller has entered, and holds
 * no weft__lock. */
void weft__collect_if_due(void);
