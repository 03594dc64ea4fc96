/* Only in the shared library: hwloc is loaded when a topology is first read, so that a program that
 * never needs one does not map hwloc and the libraries that it links. */
#include "base/os/forward_linux.h"
#include "sched/thread/topology.h"
#include <hwloc.h>

/* Those that topology.c calls, also through the inline functions of hwloc's headers. */
/* clang-format off */
#define FUNCTIONS(X) \
    X(hwloc_bitmap_t, hwloc_bitmap_alloc, (void), ()) \
    X(hwloc_bitmap_t, hwloc_bitmap_dup, (hwloc_const_bitmap_t a), (a)) \
    X(int, hwloc_bitmap_first, (hwloc_const_bitmap_t a), (a)) \
    X(void, hwloc_bitmap_free, (hwloc_bitmap_t a), (a)) \
    X(int, hwloc_bitmap_next, (hwloc_const_bitmap_t a, int b), (a, b)) \
    X(int, hwloc_bitmap_or, (hwloc_bitmap_t a, hwloc_const_bitmap_t b, hwloc_const_bitmap_t c), \
      (a, b, c)) \
    X(int, hwloc_bitmap_singlify, (hwloc_bitmap_t a), (a)) \
    X(int, hwloc_bitmap_weight, (hwloc_const_bitmap_t a), (a)) \
    X(int, hwloc_get_cpubind, (hwloc_topology_t a, hwloc_cpuset_t b, int c), (a, b, c)) \
    X(unsigned, hwloc_get_nbobjs_by_depth, (hwloc_topology_t a, int b), (a, b)) \
    X(hwloc_obj_t, hwloc_get_obj_by_depth, (hwloc_topology_t a, int b, unsigned c), (a, b, c)) \
    X(int, hwloc_get_type_depth, (hwloc_topology_t a, hwloc_obj_type_t b), (a, b)) \
    X(int, hwloc_obj_type_is_normal, (hwloc_obj_type_t a), (a)) \
    X(int, hwloc_set_cpubind, (hwloc_topology_t a, hwloc_const_cpuset_t b, int c), (a, b, c)) \
    X(void, hwloc_topology_destroy, (hwloc_topology_t a), (a)) \
    X(int, hwloc_topology_init, (hwloc_topology_t *a), (a)) \
    X(int, hwloc_topology_load, (hwloc_topology_t a), (a)) \
    X(int, hwloc_topology_restrict, (hwloc_topology_t a, hwloc_const_cpuset_t b, unsigned long c), \
      (a, b, c)) \
    X(int, hwloc_topology_set_flags, (hwloc_topology_t a, unsigned long b), (a, b))
/* clang-format on */

FUNCTIONS(WEFT__FORWARD) /* NOLINT(readability-inconsistent-declaration-parameter-name) */

const char *weft__hwloc_load(void) {
    static bool is_loaded;
    const char *missing = NULL;
    weft__library *library = is_loaded ? NULL : weft__library_open("libhwloc.so.15", &missing);
    if (library) {
        FUNCTIONS(WEFT__FORWARD_TO_LIBRARY)
    }
    is_loaded = !missing;
    return missing;
}
