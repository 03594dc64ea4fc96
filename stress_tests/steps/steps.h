/* A step is a short piece of work that uses one feature of Weft and checks its own results. Any
 * task or thread may take any step at any time, also from inside another step. Steps share no lock,
 * so a forked child may take them too. */
#pragma once
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>

typedef void step(uint64_t seed);

/* The steps for each part of Weft. Each list ends with NULL. */
extern step *const task_steps[],
    *const waiting_steps[], *const system_steps[], *const object_steps[], *const cfunction_steps[],
                                                                              *const gpu_steps[];

/* These are set before any step is taken. */
extern bool steps_use_gpu;
extern bool steps_skip_io;        /* steps_take_any then skips the lists that use descriptors */
extern bool steps_may_be_refused; /* WEFT_ENOMEM is then no failure */

/* Call this before taking steps. False means that memory was refused, and the call must be
 * repeated. */
bool steps_prepare(void);
bool object_steps_prepare(void);
void system_steps_prepare(void);

void steps_take_any(uint64_t seed);
void steps_take_each(uint64_t seed);

/* Takes another step from inside a step, but only one time in four, so that the recursion ends. */
void steps_nest(uint64_t seed);

/* Finalizers that steps have registered, and that have not run. */
int64_t steps_finalizers_left(void);

/* True if the call returns 0. False if it returns WEFT_ENOMEM with a cause while
 * steps_may_be_refused is set. Any other result fails the scenario. */
#define granted(call) steps_judge(call, #call, __FILE__, __LINE__)
bool steps_judge(int error, const char *call, const char *file, int line);

/* Like `granted`, for a call that returns a pointer or NULL. It returns that pointer. */
#define obtained(call) steps_judge_pointer(call, #call, __FILE__, __LINE__)
void *steps_judge_pointer(void *pointer, const char *call, const char *file, int line);

/* A token is a collected object whose contents follow from a seed. token_new returns NULL if memory
 * was refused. */
typedef struct token token;
token *token_new(uint64_t seed);
uint64_t token_check(const token *made);             /* gives the seed */
void token_expect(const token *made, uint64_t seed); /* NULL passes if steps_may_be_refused */
