/* The machine and the process: their resources, limits and names. The platform file also defines
 * the public weft_now, the monotonic clock that futex deadlines use. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Processors. ---- */

int weft__processors_online(void);
int weft__processors_allowed(void);    /* by the calling thread's affinity mask */
unsigned weft__processor_in_use(void); /* the index of the one that runs the caller; a hint */

/* ---- Memory, in bytes. ---- */

size_t weft__physical_memory(void);
size_t weft__address_space(void); /* what the process may map in all, or SIZE_MAX */

/* ---- The container's limits. ----
 *
 * Each is the tightest limit among the groups that the process belongs to (control groups on Linux)
 * and their ancestors, or UINT64_MAX if there is none. */

uint64_t weft__cgroup_cpus(void);   /* the CPU quota in processors, rounded up */
uint64_t weft__cgroup_memory(void); /* in bytes */

/* ---- Names. ---- */

typedef struct weft__system_names {
    char system[65], kernel_version[65], architecture[65]; /* as "Linux", "6.1.0", "x86_64" */
    const char *libc_version;                              /* in static memory */
} weft__system_names;

weft__system_names weft__system_get_names(void);

int weft__process_id(void);
const char *weft__program_path(void); /* as the program was started */
const char *weft__program_name(void); /* the path without its folder */

/* The value of an environment variable, or NULL. Always NULL in a program that runs with raised
 * privileges, such as a setuid one. */
const char *weft__environment(const char *name);

/* The English description of an errno, in static memory, or NULL for an unknown one. */
const char *weft__errno_text(int number);

/* ---- exit() and fork(). ---- */

/* Like atexit, but on every system fn runs while the other threads still exist. False on failure.
 */
bool weft__process_atexit(void (*fn)(void));

/* Registers functions to run on the thread that calls fork(): `prepare` before it, and the others
 * after it in each process. `prepare` runs before any that was registered earlier, and the others
 * after. On a system without fork() this does nothing. */
void weft__process_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));
