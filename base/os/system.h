/* The machine and the process: what they have, what limits them, and what they are called. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Processors. ---- */

int weft__processors_online(void);
int weft__processors_allowed(void);    /* by the calling thread's affinity mask */
unsigned weft__processor_in_use(void); /* the number of the one that runs the caller now */

/* ---- Memory, in bytes. ---- */

size_t weft__physical_memory(void);
size_t weft__address_space(void); /* what the process may map in all, or SIZE_MAX */

/* ---- The container's limits: the tightest among the process's control groups and their parents,
 * or UINT64_MAX where there is none. ---- */

uint64_t weft__cgroup_cpus(void); /* rounded up */
uint64_t weft__cgroup_memory(void);

/* ---- Names. ---- */

typedef struct weft__system_names {
    char system[65], kernel_version[65], architecture[65];
    const char *libc_version;
} weft__system_names;

weft__system_names weft__system_get_names(void);

int weft__process_id(void);
const char *weft__program_path(void); /* as the program was started */
const char *weft__program_name(void); /* the same without its folder */

/* An environment variable, or NULL. A program with raised privileges has none. */
const char *weft__environment(const char *name);

/* The English description of an errno, in static memory, or NULL for an unknown one. */
const char *weft__errno_text(int number);

/* ---- fork(). ---- */

/* pthread_atfork. A system without fork() ignores the call. */
void weft__process_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));
