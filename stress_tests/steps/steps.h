/* Steps: short pieces of work that each use one feature and check what they get. Any task or thread
 * may take any at any time, and they nest. They share no lock, so a forked child may take them too.
 */
#pragma once
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>

typedef void step(uint64_t seed);

/* Each ends with NULL. */
extern step *const task_steps[],
    *const waiting_steps[], *const object_steps[], *const cfunction_steps[], *const gpu_steps[];

/* These are set before any step is taken. */
extern bool steps_use_gpu;
extern bool steps_may_be_refused; /* WEFT_ENOMEM is then no failure */

/* Before steps, and again until it is true. */
bool steps_prepare(void);
bool object_steps_prepare(void);

void steps_take_any(uint64_t seed);
void steps_take_each(uint64_t seed);

/* Takes a step, but so seldom that the nesting ends. */
void steps_nest(uint64_t seed);

/* Finalizers that steps have registered, and that have not run. */
int64_t steps_finalizers_left(void);

/* True for 0, and false for a refusal that is allowed and has a cause. The rest fail. */
#define granted(call) steps_judge(call, #call, __FILE__, __LINE__)
bool steps_judge(int error, const char *call, const char *file, int line);

/* The same for a call that gives a pointer, which is passed through. */
#define obtained(call) steps_judge_pointer(call, #call, __FILE__, __LINE__)
void *steps_judge_pointer(void *pointer, const char *call, const char *file, int line);

/* An object whose every word follows from a seed, or NULL if it was refused. */
typedef struct token token;
token *token_new(uint64_t seed);
uint64_t token_check(const token *made);             /* gives the seed */
void token_expect(const token *made, uint64_t seed); /* NULL passes, if it may have been refused */
