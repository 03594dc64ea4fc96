/* What the files of `weft doctor` share. doctor.c explains how the command works.
 *
 * The records have fixed sizes, so that the command works when memory is short, and so that a child
 * process can return them through shared memory. The command has only one thread. */
#pragma once
#include <limits.h>
#include <weft.h>

/* ---- Findings (doctor.c). ---- */

enum { MOST_FACTS = 64, MOST_CHECKS = 8, TEXT_SIZE = PATH_MAX };

typedef struct fact {
    char topic[16], name[32];
    weft_fact_kind kind;
    int64_t number;
    char text[TEXT_SIZE];
} fact;

/* The facts of one topic are adjacent. */
typedef struct fact_list {
    int count;
    fact items[MOST_FACTS];
} fact_list;

typedef enum grade { PASSED, SKIPPED, WARNED, FAILED } grade;

typedef struct verdict {
    const char *check;
    grade grade;
    const char *advice; /* a literal, or NULL */
    char message[TEXT_SIZE];
} verdict;

typedef struct findings {
    fact_list facts;
    int verdict_count;
    verdict verdicts[MOST_CHECKS];
} findings;

void facts_gather(fact_list *facts, const char *topic);
const fact *facts_find(const fact_list *facts, const char *topic, const char *name); /* or NULL */

const char *grade_name(grade given);
int findings_count(const findings *found, grade wanted);

/* ---- Environment variables (variables.c). ---- */

/* The WEFT_ variables of the environment: those with bad values, and those that name no setting. */

/* Calls `visit` for each WEFT_ variable that names no setting. `meant` is the known variable with
 * the closest spelling, or NULL if none is close. */
void variables_visit_unknown(void (*visit)(const char *name, const char *meant, void *arg),
                             void *arg);

void variables_check(verdict *result);

/* Unsets WEFT_TRACE and every variable with a bad value, so that a check neither overwrites the
 * user's trace nor fails because of a setting. */
void variables_unset_harmful(void);

/* ---- Checks (checks.c and isolate.c). ---- */

/* A quick use of each part. Each check runs in a new process, where nothing has started. */

typedef struct trial {
    verdict result;  /* starts as FAILED, with the check's advice */
    fact_list facts; /* the facts that are safe to gather only in the child */
} trial;

typedef struct check {
    const char *name;
    int (*run)(trial *self); /* on an error it may change self->result's grade and advice */
    const char *const *advice;
    const char *needs; /* an earlier check that must have passed, or NULL */
} check;

/* From advice_SYSTEM.c. `process` is for a child that cannot be started. */
extern const struct advice {
    const char *scheduler, *io, *collector, *cfunctions, *gpu, *process;
} system_advice;

/* Ends with a NULL name. */
extern const check checks[];

/* Runs a check in a child process, so that the command survives a crash or a hang. Sets `result`,
 * and appends to `facts` whatever the child had gathered. The caller must have one thread, and must
 * not have started any of Weft's subsystems. */
void run_in_child(const check *wanted, int seconds, verdict *result, fact_list *facts);

/* ---- The report (report.c). ---- */

/* The report on standard output, with the settings as they are now. */

void print_text(const findings *found);
void print_json(const findings *found);
