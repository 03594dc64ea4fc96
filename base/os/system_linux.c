/* The machine and the process on Linux. */
#include "base/os/libc_linux.h"
#include "base/os/pages.h"
#include "base/os/proc_linux.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>
#include <weft/runtime.h>

uint64_t weft_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int weft__processors_online(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }

int weft__processors_allowed(void) {
    enum { MOST_PROCESSORS = 8192 }; /* the most that Linux can be built for */
    cpu_set_t allowed[MOST_PROCESSORS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return weft__processors_online();
    return CPU_COUNT_S(sizeof allowed, allowed);
}

unsigned weft__processor_in_use(void) { return (unsigned)sched_getcpu(); }

size_t weft__physical_memory(void) { return (size_t)sysconf(_SC_PHYS_PAGES) * weft__page_size(); }

size_t weft__address_space(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur;
}

weft__system_names weft__system_get_names(void) {
    struct utsname kernel = {0};
    uname(&kernel);
    weft__system_names names = {.libc_version = weft__libc_version()};
    snprintf(names.system, sizeof names.system, "%s", kernel.sysname);
    snprintf(names.kernel_version, sizeof names.kernel_version, "%s", kernel.release);
    snprintf(names.architecture, sizeof names.architecture, "%s", kernel.machine);
    return names;
}

int weft__process_id(void) { return getpid(); }
const char *weft__program_path(void) { return program_invocation_name; }
const char *weft__program_name(void) { return program_invocation_short_name; }
const char *weft__environment(const char *name) { return secure_getenv(name); }

bool weft__process_atexit(void (*fn)(void)) { return atexit(fn) == 0; }

void weft__process_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
    pthread_atfork(prepare, parent, child);
}

/* ---- Control groups, of version 1 or 2, at their usual mount points. ---- */

#define NO_LIMIT UINT64_MAX

/* The number in column 0 or 1 of a file's first line. "max", -1 and a missing file all mean no
 * limit. */
static uint64_t read_number(const char *folder, const char *name, int column) {
    char path[PATH_MAX + 32], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!weft__read_kernel_file(path, line, sizeof line)) return NO_LIMIT;
    const char *text = column > 0 ? strchr(line, ' ') : line;
    long long number = text ? strtoll(text, NULL, 10) : 0;
    return number > 0 ? (uint64_t)number : NO_LIMIT;
}

static uint64_t read_cpus(const char *folder, bool unified) {
    uint64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return quota == NO_LIMIT || period == NO_LIMIT ? NO_LIMIT : (quota + period - 1) / period;
}

static uint64_t read_memory(const char *folder, bool unified) {
    uint64_t limit = read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
    return limit > INT64_MAX / 2 ? NO_LIMIT : limit; /* version 1 writes a huge number */
}

static bool has_controller(char *controllers, const char *wanted) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, wanted) == 0) return true;
    return false;
}

/* The least limit of the process's group and its ancestors. Walking up to the root also covers a
 * container that sees only its own group, mounted as the root. */
static uint64_t tightest(const char *controller, uint64_t (*read_limit)(const char *, bool)) {
    uint64_t least = NO_LIMIT;
    char groups[2 * PATH_MAX], folder[PATH_MAX];
    weft__read_kernel_file("/proc/self/cgroup", groups, sizeof groups);
    for (char *lines = groups, *rest; (rest = strsep(&lines, "\n"));) {
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = rest;
        bool unified = controllers && !*controllers;
        if (!group || !(unified || has_controller(controllers, controller))) continue;
        for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
            *slash = '\0';
            snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%.4000s", unified ? "" : controller,
                     group);
            uint64_t limit = read_limit(folder, unified);
            if (limit < least) least = limit;
        }
    }
    return least;
}

uint64_t weft__cgroup_cpus(void) { return tightest("cpu", read_cpus); }
uint64_t weft__cgroup_memory(void) { return tightest("memory", read_memory); }
