/* platform.h on glibc. Thread-locals are initial-exec, since glibc allocates any other kind on
 * first use. They must stay few, or dlopen fails. */
#pragma once
#include "atomics/platform_linux.h"

#define WEFT__CURRENT(type, name) __attribute__((used)) _Thread_local type name;
#define weft__current_read weft__cpu_read_thread_local
#define weft__current_write weft__cpu_write_thread_local

#define WEFT__LOWEST_FREE_SIGNAL 34
#define WEFT__PTHREAD_ONCE_SURVIVES_FORK 1
