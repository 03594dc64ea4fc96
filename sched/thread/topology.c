/* The scheduler's copy of hwloc's topology: each processor's last-level cache and NUMA node. The
 * table is written once, and is atomic because idle workers may already be reading it. */
#include "sched/thread/topology.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/lock.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include <errno.h>
#include <hwloc.h>
#include <string.h>
#include <weft/runtime.h>

enum { PLACES = 4096 }; /* processors beyond these share entries, which only blurs distances */

static struct { _Atomic uint16_t cache, node; } places[PLACES];
static _Atomic int nearest = WEFT__FARTHEST;
atomic_bool weft__topology_loaded;
static _Atomic int processors;
static weft__lock lock;          /* guards loading and destroying topologies */
static hwloc_topology_t machine; /* only what the process may use; NULL if hwloc cannot tell */

static const weft__setting_word choices[] = {{"off", false}, {"cores", true}, {0}};
weft__setting weft__bind = {"bind", WEFT__SETTING_CHOICE, .words = choices};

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

/* The static library links hwloc. In the shared one, hwloc_loader.c replaces this. */
__attribute__((weak)) const char *weft__hwloc_load(void) { return NULL; }

/* The topology is restricted to the caller's affinity, which the workers that it starts inherit. */
static hwloc_topology_t read_machine(void) {
    WEFT__DEFER_PTHREAD_CANCEL;
    hwloc_topology_t topology;
    const char *missing = weft__hwloc_load();
    if (missing)
        weft__log(WEFT__LOG_INFO, "workers ignore the topology, for lack of hwloc: %s", missing);
    if (missing || hwloc_topology_init(&topology) != 0) return NULL;
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    bool read = allowed && hwloc_topology_load(topology) == 0 &&
                hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0 &&
                hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) == 0;
    hwloc_bitmap_free(allowed);
    if (read) return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

/* hwloc and its plug-ins are loaded with dlopen, which waits for any dlopen on another thread. If
 * the caller is a constructor inside that other dlopen, it would wait for the lock for ever. So it
 * gives up after a second. */
static bool try_to_lock(void) {
    enum { LONGEST_WAIT_NS = 1000000000 };
    static atomic_bool gave_up; /* the last attempt timed out, so later ones do not wait */
    bool locked = weft__lock_try(&lock) ||
                  (!gave_up && weft__lock_acquire_until(&lock, weft_now() + LONGEST_WAIT_NS));
    gave_up = !locked;
    return locked;
}

void weft__topology_load(void) {
    if (weft__topology_loaded || !try_to_lock()) return;
    if (!weft__topology_loaded && (machine = read_machine())) label_places(machine);
    weft__topology_loaded = true;
    weft__lock_release(&lock);
}

int weft__topology_predict_processors(void) {
    if (processors > 0) return processors;
    int count = weft__processors_allowed();
    uint64_t quota = weft__cgroup_cpus();
    return quota < (uint64_t)count ? (int)quota : count;
}

void weft__topology_count(void) {
    if (processors > 0) return;
    atomic_compare_exchange_strong(&processors, &(int){0}, weft__topology_predict_processors());
}

int weft__topology_processors(void) { return processors > 0 ? processors : 1; }

int weft__topology_place(void) {
    return nearest == WEFT__FARTHEST ? 0 : (int)(weft__processor_in_use() % PLACES);
}

int weft__topology_distance(int place, int other) {
    if (places[place].node != places[other].node) return WEFT__FARTHEST;
    return places[place].cache != places[other].cache;
}

int weft__topology_nearest(void) { return nearest; }

int weft__topology_node(int place) { return places[place].node; }

static int bind_to_share(hwloc_obj_t root, int index, int count) {
    hwloc_cpuset_t *shares = weft__alloc(count * sizeof *shares);
    if (!shares) return -1;
    hwloc_distrib(machine, &root, 1, shares, count, INT_MAX, 0);
    hwloc_bitmap_singlify(shares[index]);
    int result = hwloc_set_cpubind(machine, shares[index], HWLOC_CPUBIND_THREAD);
    while (count > 0) hwloc_bitmap_free(shares[--count]);
    weft__free(shares);
    return result;
}

void weft__topology_bind(int index, int count) {
    if (!weft__bind.value || !weft__topology_loaded || !machine) return;
    hwloc_obj_t root = hwloc_get_root_obj(machine);
    int result = index < count ? bind_to_share(root, index, count)
                               : hwloc_set_cpubind(machine, root->cpuset, HWLOC_CPUBIND_THREAD);
    if (result != 0)
        weft__log(WEFT__LOG_WARNING, "cannot bind worker %d to a core: %s", index, strerror(errno));
}

void weft__topology_unbind(void) { weft__topology_bind(0, 0); }

/* ---- System information. It uses a temporary topology if none is loaded, because the host may
 * still change its affinity before the scheduler starts. ---- */

static hwloc_topology_t borrow_topology(void) {
    if (!try_to_lock()) return NULL;
    hwloc_topology_t topology = weft__topology_loaded ? machine : read_machine();
    weft__lock_release(&lock);
    return topology;
}

static void return_topology(hwloc_topology_t topology) {
    if (!topology) return;
    weft__lock_acquire(&lock);
    if (topology != machine) hwloc_topology_destroy(topology);
    weft__lock_release(&lock);
}

static uint64_t count_of(hwloc_topology_t topology, hwloc_obj_type_t type) {
    int count = topology ? hwloc_get_nbobjs_by_type(topology, type) : 0;
    return count > 0 ? (uint64_t)count : UINT64_MAX;
}

static hwloc_obj_t first_of(hwloc_topology_t topology, hwloc_obj_type_t type) {
    return topology ? hwloc_get_obj_by_type(topology, type, 0) : NULL;
}

static uint64_t size_of(hwloc_topology_t topology, hwloc_obj_type_t type) {
    hwloc_obj_t cache = first_of(topology, type);
    return cache && cache->attr->cache.size ? cache->attr->cache.size : UINT64_MAX;
}

static void describe(weft__sysinfo *info) {
    hwloc_topology_t topology = borrow_topology();
    const char *unknown = topology ? "hwloc finds none" : "hwloc did not load, or did not start";
    hwloc_obj_t package = first_of(topology, HWLOC_OBJ_PACKAGE);
    weft__sysinfo_text(info, "model",
                       package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL, unknown);
    weft__sysinfo_number(info, "online_processors", (uint64_t)weft__processors_online(),
                         "the system does not say");
    weft__sysinfo_number(info, "processors", count_of(topology, HWLOC_OBJ_PU), unknown);
    weft__sysinfo_number(info, "cores", count_of(topology, HWLOC_OBJ_CORE), unknown);
    weft__sysinfo_number(info, "numa_nodes", count_of(topology, HWLOC_OBJ_NUMANODE), unknown);
    weft__sysinfo_number(info, "cgroup_quota", weft__cgroup_cpus(), "no limit");
    weft__sysinfo_bytes(info, "l1_data_cache_size", size_of(topology, HWLOC_OBJ_L1CACHE), unknown);
    weft__sysinfo_bytes(info, "l2_cache_size", size_of(topology, HWLOC_OBJ_L2CACHE), unknown);
    weft__sysinfo_bytes(info, "l3_cache_size", size_of(topology, HWLOC_OBJ_L3CACHE), unknown);
    weft__sysinfo_number(info, "l3_caches", count_of(topology, HWLOC_OBJ_L3CACHE), unknown);
    return_topology(topology);
}

WEFT__REGISTER static void register_subsystem(void) {
    static weft__subsystem subsystem = {"topology", .topic = "cpu", .describe = describe};
    weft__subsystem_register(&subsystem);
}

WEFT__ATFORK(.lock = &lock)
