/* Running a check in a process of its own, so that the command outlives a crash or a hang. */
#pragma once
#include "tools/doctor/checks.h"

/* Adds the check's facts, as far as it got. The caller has one thread, and has started no part. */
void run_apart(const check *wanted, int seconds, verdict *result, fact_list *facts);
