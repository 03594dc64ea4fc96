/* The machine's processors, and how near they are to each other. */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__bind;

/* Distances: 0 shares the last cache, 1 shares a NUMA node, and the farthest shares neither. */
enum { WEFT__FARTHEST = 2 };

/* How many processors the affinity mask and the cgroup quota allowed when they were first counted;
 * 1 until then. */
void weft__topology_count(void);
int weft__topology_processors(void);

/* What that would be if they were counted now. */
int weft__topology_foresee_processors(void);

extern atomic_bool weft__topology_loaded;

/* Reads the machine, the first time. With hwloc's plug-ins that takes milliseconds and megabytes,
 * so workers that only mark go without it. The caller holds no lock, since this may wait for
 * another thread's dlopen. It may return before another thread has finished the reading. */
void weft__topology_load(void);

/* Until it is loaded, all places are one. */
int weft__topology_place(void); /* where the calling thread is now */
int weft__topology_distance(int place, int other);
int weft__topology_nearest(void); /* the least distance that tells any two places apart */
int weft__topology_node(int place);

/* On a worker. If "bind" asks for it, gives it one of `count` processors spread over the
 * machine, and a worker beyond those all of them. */
void weft__topology_bind(int index, int count);

/* On a new thread that is no worker, and may have inherited a worker's one processor. */
void weft__topology_unbind(void);
