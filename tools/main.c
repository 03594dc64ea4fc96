/* The weft command: finds the subcommand and runs it. */
#include "tools/command.h"
#include <stdio.h>
#include <strings.h>
#include <weft.h>

static const struct command {
    const char *name, *summary;
    int (*run)(int count, char **words);
} commands[] = {
    {"doctor", "show what Weft finds on this machine, and check each part", doctor_command},
    {"exec", "run a program that uses the Boehm collector on Weft's instead", exec_command},
    {"train", "train many small neural networks at once, on the GPU or the CPU", train_command},
};
enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *stream) {
    fputs("Usage: weft COMMAND [OPTION...]\n       weft --help | --version\n\nCommands:\n", stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-8s%s\n", commands[i].name, commands[i].summary);
    fputs("\n'weft COMMAND --help' lists a command's options.\n", stream);
}

static int dispatch(const char *name, int count, char **words) {
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (!strcasecmp(name, commands[i].name)) return commands[i].run(count, words);
    if (!strcasecmp(name, "--help") || !strcasecmp(name, "-h") || !strcasecmp(name, "help")) {
        print_help(stdout);
    } else if (!strcasecmp(name, "--version")) {
        printf("weft %s\n", weft_version());
    } else {
        fprintf(stderr, "weft: there is no command '%s'; 'weft --help' lists them\n", name);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    int status = dispatch(argv[1], argc - 2, argv + 2);
    if (fflush(stdout) || ferror(stdout)) {
        perror("weft: cannot write to standard output");
        return EXIT_FAILURE;
    }
    return status;
}
