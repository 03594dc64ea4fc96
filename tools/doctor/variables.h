/* The WEFT_ variables of the environment: those with bad values, and those that name no setting. */
#pragma once
#include "tools/doctor/findings.h"

/* meant is the variable of the setting that is spelled most like it, or NULL if none is close. */
void variables_visit_unknown(void (*visit)(const char *name, const char *meant, void *arg),
                             void *arg);

void variables_judge(verdict *result);

/* Keeps a check from failing for a bad variable, and from writing over the user's trace. */
void variables_set_aside(void);
