/* Reading a dump of this process. It needs no cmocka, so any thread or task may use it. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft.h>

/* The text lasts until the next call, so only one caller at a time may use this function. */
static inline char *dump_text(void) {
    static char *text;
    FILE *file = tmpfile();
    if (weft_dump_tasks(fileno(file)) != 0) {
        fprintf(stderr, "%s\n", weft_last_error());
        abort();
    }
    size_t length = lseek(fileno(file), 0, SEEK_END);
    free(text);
    text = calloc(length + 1, 1);
    if (pread(fileno(file), text, length, 0) != (ssize_t)length) abort();
    fclose(file);
    return text;
}
