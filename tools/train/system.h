/* What the trainer needs that differs between systems. */
#pragma once
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* File names for dlopen. The list ends with NULL. */
extern const char *const openblas_libraries[], mpi_module[];

extern const char system_path_separators[];

size_t system_physical_memory(void);

/* Makes a write past the limit on file sizes fail, instead of ending the process. */
void system_survive_size_limit(void);

/* Whether this is a command that was typed into a shell, and not one of a script. */
bool system_is_shell_job(void);

/* ---- Replacing a file atomically. ----
 *
 * A draft is a temporary file in the target's folder. Each function gives 0, or an error that says
 * why the weights cannot be saved to `path`. */

typedef struct draft {
    char target[PATH_MAX], path[PATH_MAX + 32];
    FILE *stream;
} draft;

int draft_open(draft *file, const char *path);

/* Syncs the draft and renames it over the target. Either way the stream is closed. */
int draft_publish(draft *file, const char *path);
void draft_discard(draft *file);

int fail_to_save(const char *path, const char *why); /* in save.c; NULL stands for errno's text */
