/* The subcommands of weft. Each is called like main, with its own name as argv[0]. */
#pragma once
#include "tools/command_line.h"
#include <stdlib.h>

int doctor_command(int argc, char **argv);
int exec_command(int argc, char **argv);
int train_command(int argc, char **argv);
