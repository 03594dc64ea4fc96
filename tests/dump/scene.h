/* A task or thread in each state that a dump tells apart. Each has a name, and is in a function of
 * that name which `enter` has called. It leaves Weft with one core. */
#pragma once
#include <weft.h>

/* Returns once all are in place. */
void scene_begin(void);
void scene_end(void);

/* Ends the process if a call has failed, since cmocka is not for tasks. */
void scene_check(int error);

weft_task *scene_spawn(const char *name, void *(*fn)(void *arg), void *arg);

/* Keeps the call before it from becoming a jump. */
static inline void scene_keep_frame(void) { __asm__ volatile(""); }
