/* Checks that a scenario's memory and other resources do not grow from round to round. */
#pragma once
#include "stress_tests/support/objects.h"
#include "stress_tests/support/process.h"

/* Takes a sample. Call it at the end of each round, with nothing left running. It prints a sample
 * every 10 s. */
void stress_footprint_note(void);

/* Splits the samples into thirds, and fails if a measure's minimum in the last third is well above
 * its maximum in the first. A leak raises the minimum, and a busy round does not. After two minutes
 * it also fails if the last third's median is a few percent above the middle third's. */
void stress_footprint_judge(void);
