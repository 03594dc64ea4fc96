/* What the scheduler keeps from hwloc. It is written once, and read-only from then on. */
#include "sched/topology.h"
#include "base/cgroup.h"
#include "base/lock.h"
#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

enum { PLACES = 4096 }; /* processors beyond these share entries, which only blurs distances */

static struct { uint16_t cache, node; } places[PLACES];
static int nearest = WEFT__FARTHEST;
static _Atomic int processors;

static void label_places(hwloc_topology_t topology) {
    hwloc_obj_t object = NULL;
    unsigned index;
    while ((object = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, object))) {
        hwloc_bitmap_foreach_begin(index, object->cpuset) {
            places[index % PLACES].node = (uint16_t)object->logical_index;
        }
        hwloc_bitmap_foreach_end();
    }
    while ((object = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_L3CACHE, object))) {
        hwloc_bitmap_foreach_begin(index, object->cpuset) {
            places[index % PLACES].cache = (uint16_t)object->logical_index;
        }
        hwloc_bitmap_foreach_end();
    }
    int nodes = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);
    int caches = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_L3CACHE);
    nearest = caches > nodes ? 0 : nodes > 1 ? 1 : WEFT__FARTHEST;
}

/* The number of processors that the caller, and so the workers, may run on; 0 if hwloc cannot tell.
 */
static int read_machine(void) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) return 0;
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    int count = 0;
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    if (allowed && hwloc_topology_load(topology) == 0 &&
        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0) {
        count = hwloc_get_nbobjs_inside_cpuset_by_type(topology, allowed, HWLOC_OBJ_PU);
        label_places(topology);
    }
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return count;
}

void weft__topology_load(void) {
    static weft__lock lock;
    weft__lock_acquire(&lock);
    if (processors == 0) {
        long count = read_machine();
        if (count <= 0) count = sysconf(_SC_NPROCESSORS_ONLN);
        uint64_t quota = weft__cgroup_cpus();
        processors = (int)(quota < (uint64_t)count ? (long)quota : count);
    }
    weft__lock_release(&lock);
}

int weft__topology_processors(void) { return processors > 0 ? processors : 1; }

int weft__topology_place(void) {
    return nearest == WEFT__FARTHEST ? 0 : (int)((unsigned)sched_getcpu() % PLACES);
}

int weft__topology_distance(int place, int other) {
    if (places[place].node != places[other].node) return WEFT__FARTHEST;
    return places[place].cache != places[other].cache;
}

int weft__topology_nearest(void) { return nearest; }
