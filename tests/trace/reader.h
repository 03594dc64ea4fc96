/* Reads traces, in a scratch folder that is the current one. */
#pragma once
#include "tests/test.h"
#include <jansson.h>

/* cmocka's set-up and tear-down for a group. */
int enter_scratch(void **state);
int leave_scratch(void **state);

/* An event, or a pair of them. Times are in nanoseconds. */
typedef struct slice {
    const char *category, *name;
    int process, thread; /* the thread is 0 for a pair */
    int64_t begin, end;
    json_t *args;
} slice;

typedef struct trace {
    json_t *root;
    slice *slices;
    size_t count;
    int64_t origin, dropped;
    bool is_checkpoint;
} trace;

/* Checks what every trace must keep to: it is strict JSON, its lanes have names, and the slices on
 * each nest. It lasts until the next is read. */
const trace *read_trace(const char *path);

/* Bracket a trace of the caller's own process. */
void begin_trace(void);
const trace *end_trace(void);

/* The first slice of that name, which must exist. */
const slice *find(const trace *all, const char *name);
size_t count_named(const trace *all, const char *name);

int64_t number_of(const slice *one, const char *key);
const char *text_of(const slice *one, const char *key); /* empty if there is none */

/* The name of a thread, or with 0 of the process. */
const char *lane_name(const trace *all, int process, int thread);

/* Runs a task of that name to its end. */
int run_named(const char *name, void *(*fn)(void *arg), void *arg);

/* These search the text of a trace that is still being written. */
bool has_line_with(const char *path, const char *words, const char *other_words);
bool file_mentions(const char *path, const char *words);
void await_in_file(const char *path, const char *words);
