/* The subcommands of weft. Each takes the words after its name and returns the exit status. */
#pragma once
#include <stdlib.h>

enum { EXIT_USAGE = 2 }; /* the command line itself is wrong */

int doctor_command(int count, char **words);
int exec_command(int count, char **words);
int train_command(int count, char **words);
