/* Running part of a program in a child process, so that the program survives a crash or a hang
 * there. The two share one block of memory. The child ends when the parent does.
 *
 * Where there is no fork(), the child is the same command line again, and starts at main. So the
 * program calls child_resume once it has read its options, and the function finds all else that it
 * needs in the shared memory. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct child {
    void *shared;
    size_t size;
    intptr_t process, mapping, job; /* private to the platform file */

    /* Once it has ended. */
    int status;      /* its exit status, unless it crashed */
    char crash[100]; /* such as "signal 11 (Segmentation fault)", or empty */
} child;

typedef void child_function(void *shared); /* when it returns, the child exits with 0 */

/* Sets self->shared to zeroed memory. These two give false on failure, with errno set. The caller
 * must have one thread, and must not have started any of Weft's subsystems. */
bool child_prepare(child *self, size_t size);
bool child_start(child *self, child_function *fn);

/* In a child that has yet to run its function, this runs it and exits. Otherwise it returns. */
void child_resume(void);

/* A pointer to a function or a literal, as a child has stored it, made valid in the parent. */
const void *child_translate(const child *self, const void *pointer);

/* Whether it has ended within that time. A negative time is no limit. */
bool child_await(child *self, int seconds);

void child_kill(child *self);
void child_free(child *self);

/* In a child that has one thread: a crash will leave no core file. */
void child_forgo_core_file(void);

/* In a child: ends the process after that long, whatever its threads do, unless this is called
 * again first. The parent then sees CHILD_HUNG as the crash. */
void child_set_alarm(unsigned seconds);
#define CHILD_HUNG "its alarm"
