/* The machine's processors, and how near they are to each other. */
#pragma once
#include "base/setting.h"

extern weft__setting weft__bind;

/* Distances: 0 shares the last cache, 1 shares a NUMA node, and the farthest shares neither. */
enum { WEFT__FARTHEST = 2 };

/* Reads the machine, the first time. It may take milliseconds, and allocates. */
void weft__topology_load(void);

/* How many processors the affinity mask and the cgroup quota allow; 1 until it is loaded. */
int weft__topology_processors(void);

/* These need it loaded. */
int weft__topology_place(void); /* where the calling thread is now */
int weft__topology_distance(int place, int other);
int weft__topology_nearest(void); /* the least distance that tells any two places apart */
int weft__topology_node(int place);

/* On a new worker. If "bind" asks for it, gives it one of `count` processors spread over the
 * machine, and a worker beyond those all of them. */
void weft__topology_bind(int index, int count);
