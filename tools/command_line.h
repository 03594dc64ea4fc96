/* The option parser of weft, its subcommands and weft-stress, built on getopt_long.
 *
 * A command describes its options in a table, and calls command_line_next until it returns
 * COMMAND_LINE_END. Options and operands come back in the order in which they were typed.
 *
 * - The letter case of an option's name does not matter. The name is lowercased in argv.
 * - A value follows a space or '='. A separate word that looks like an option is not a value, so
 *   `--save --json` is an error, while `--rates -0.1` gives a value.
 * - Every command has --help and -h, and `--` ends the options.
 *
 * getopt_long keeps its position in globals, so only one command line can be read at a time. */
#pragma once
#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_USAGE = 2 }; /* the exit status for a wrong command line */
enum { MAX_COMMAND_OPTIONS = 32 };

typedef struct command_option {
    const char *name;  /* in lower case, with its two dashes; NULL ends a table */
    const char *needs; /* what the value is, as in "--timeout needs a number"; NULL for a flag */
} command_option;

typedef struct command_line {
    /* Set by the caller, who leaves the other fields zero. */
    int argc;
    char **argv; /* argv[0] is the command's name */
    const command_option *options;
    bool allows_abbreviations; /* an unambiguous prefix of a name stands for the name */

    const char *value; /* the latest option's value, or the latest operand */
    int next;          /* the index in argv of the first word that has not been read */
    bool options_ended;
} command_line;

enum {
    COMMAND_LINE_END = -1,
    COMMAND_LINE_OPERAND = -2,
    COMMAND_LINE_HELP = -3,
    COMMAND_LINE_ERROR = -4, /* weft_last_error gives the cause */
};

/* Returns the next option's index in line->options, or one of the constants above. */
int command_line_next(command_line *line);

/* For a list that runs over several words: takes the next word, or returns NULL if that word is an
 * option or there is none. */
const char *command_line_next_value(command_line *line);

/* Sets weft_last_error to say that `word` is not an option, and returns WEFT_EINVAL. */
int command_line_reject(const char *word);

/* True if `text` is a decimal number from `least` to `most`. Surrounding spaces are allowed. */
bool parse_whole_number(const char *text, uint64_t least, uint64_t most, uint64_t *value);
