/* What a compiled kernel shows the stand-in driver, under the name stand_in_kernel_NAME. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum {
    KERNEL_PARAMETERS = 128,
    BLOCK_THREADS = 1024,
    BLOCK_SHARED_MEMORY = 227 << 10,
    MULTIPROCESSORS = 4
};

typedef struct kernel_entry {
    /* False after a fault. One thread at a time may be in a module. */
    bool (*run)(const unsigned grid[3], const unsigned block[3], bool cooperative,
                void **parameters);
    size_t count;
    struct {
        size_t size;
        bool pointer;
    } parameters[KERNEL_PARAMETERS];
} kernel_entry;
