/* The file of a trace. No two traces that are under way ever have the same one. */
#pragma once
#include "base/os/file.h"

/* All zero is none. */
typedef struct weft__trace_file {
    char path[WEFT__PATH_SIZE];
    char folder[WEFT__PATH_SIZE]; /* if the path is relative: the working one as the trace began */
    weft__owned_file open;
} weft__trace_file;

/* Creates the file, or empties one that holds a trace. %p in the pattern is the process's id. */
int weft__trace_file_open(weft__trace_file *file, const char *pattern);

/* In a forked child: lets go of the parent's file, and names one that it does not create yet. */
void weft__trace_file_inherit(weft__trace_file *file, const char *pattern);

/* Has fill write the file, and closes it. */
int weft__trace_file_write(weft__trace_file *file, void (*fill)(FILE *stream));

void weft__trace_file_close(weft__trace_file *file);
