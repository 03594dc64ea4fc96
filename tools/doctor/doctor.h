/* What `weft doctor` has found. Sizes are fixed, so that it works when memory is short, and so that
 * a check can leave its findings in memory that it shares with the command. One thread has it. */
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

/* Those of one topic lie together. */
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

/* meant is the variable of the setting that is spelled most like it, or NULL if none is close. */
void variables_visit_unknown(void (*visit)(const char *name, const char *meant, void *arg),
                             void *arg);

void variables_judge(verdict *result);

/* Keeps a check from failing for a bad variable, and from writing over the user's trace. */
void variables_set_aside(void);

/* ---- Checks (checks.c). ---- */

/* A quick use of each part. Each check runs in a new process, where nothing has started. */

typedef struct trial {
    verdict result;  /* comes as a failure, with the check's advice */
    fact_list facts; /* that only this process could safely ask for */
} trial;

typedef struct check {
    const char *name;
    int (*run)(trial *self); /* with an error, it may soften the grade and change the advice */
    const char *advice;
    const char *needs; /* an earlier check that must have passed, or NULL */
} check;

/* Ends with a NULL name. */
extern const check checks[];

/* Running a check in a process of its own, so that the command outlives a crash or a hang. */

/* Adds the check's facts, as far as it got. The caller has one thread, and has started no part. */
void run_apart(const check *wanted, int seconds, verdict *result, fact_list *facts);

/* ---- The report (report.c). ---- */

/* The report on standard output, with the settings as they are now. */

void print_text(const findings *found);
void print_json(const findings *found);
