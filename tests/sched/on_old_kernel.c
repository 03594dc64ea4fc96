/* on_old_kernel COMMAND [ARGUMENT...]: runs the command as if on Linux before 6.13, where each
 * stack's guard is a mapping. */
#include "old_kernel.h"
#include <err.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count < 2) errx(2, "usage: on_old_kernel COMMAND [ARGUMENT...]");
    if (!imitate_old_kernel()) err(1, "seccomp");
    execvp(arguments[1], arguments + 1);
    err(1, "%s", arguments[1]);
}
