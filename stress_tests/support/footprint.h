/* Whether a scenario's memory stays flat. */
#pragma once
#include "stress_tests/support/objects.h"
#include "stress_tests/support/process.h"

/* At the end of each round, with nothing left running. It prints a line every 10 s. */
void stress_footprint_note(void);

/* Fails if the least that the process had in the last third of the rounds is well above the most
 * that it had in the first: a leak raises the least, and a busy round does not. After two minutes
 * it also fails if the median of the last third is a few percent above the middle one's. */
void stress_footprint_judge(void);
