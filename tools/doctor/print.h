/* The report on standard output, with the settings as they are now. */
#pragma once
#include "tools/doctor/findings.h"

void print_text(const findings *found);
void print_json(const findings *found);

/* The length of the UTF-8 character at the start of a text, or 0 if those bytes are not one. */
int character_length(const char *text);
