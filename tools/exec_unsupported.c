/* weft exec where the adapters do not exist. They replace libraries of programs built for glibc. */
#include "tools/command.h"
#include <stdio.h>

int exec_command(int argc, char **argv) {
    (void)argc, (void)argv;
    fputs("weft exec: this needs Linux with glibc\n", stderr);
    return EXIT_FAILURE;
}
