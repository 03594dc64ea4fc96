/* A quick use of each part. Each check runs in a new process, where nothing has started. */
#pragma once
#include "tools/doctor/findings.h"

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
