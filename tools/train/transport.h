/* All that `weft train` asks of MPI. It is a module of its own, so that the command neither needs
 * MPI's libraries nor spends time on them unless it is one of several ranks. Only the main thread
 * calls it, and an error inside MPI ends every rank. */
#pragma once

typedef struct transport {
    void (*open)(int *rank, int *count);
    void (*close)(void);
    void (*abort)(int status); /* ends every rank */
    /* Collective calls: every rank makes them, in the same order. `lowest` returns the minimum over
     * all ranks, and sleeps while it waits. */
    int (*lowest)(int value);
    void (*broadcast)(void *data, int size, int from);
    void (*send)(const void *data, int size, int to);
    void (*receive)(void *data, int size, int from);
} transport;

__attribute__((visibility("default"))) extern const transport weft_train_transport;
