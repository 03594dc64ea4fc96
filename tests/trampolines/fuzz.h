/* What must hold of the parser for any text. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Aborts unless the text is refused with a cause, or gives a sound signature. True if it does. */
bool check_text(const char *text);

/* The same, as libFuzzer calls it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
