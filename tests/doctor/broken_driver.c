/* A libcuda.so.1 that prints as it is loaded, and then does as BROKEN_DRIVER says. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char ballast[SANITIZED ? 1 : 512 << 20]; /* too much for a low `ulimit -v` */

__attribute__((constructor)) static void misbehave(void) {
    puts("a word from the driver");
    fflush(stdout);
    const char *way = getenv("BROKEN_DRIVER");
    if (!way) abort();
    if (strcmp(way, "exit") == 0) _exit(0);
    for (;;) pause();
}
