/* Wraps getopt_long with the rules that command_line.h lists. getopt_long prints nothing here:
 * errors go to weft_last_error, so that only the first of several MPI ranks reports them. */
#include "tools/command_line.h"
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

/* '-' returns each operand in its place, as OPERAND. ':' returns a missing value as ':'. */
static const char short_options[] = "-:hH";

/* What getopt_long returns. Option i of the table is FIRST_OPTION + i, which is no character. */
enum { OPERAND = 1, FIRST_OPTION = 256 };

static bool looks_like_option(const char *word) {
    return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

static void lowercase_name(char *word) {
    if (strncmp(word, "--", 2) != 0) return;
    for (; *word && *word != '='; word++) *word = (char)tolower((unsigned char)*word);
}

static int call_getopt(command_line *line) {
    struct option table[MAX_COMMAND_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; line->options[i].name; i++) {
        if (i == MAX_COMMAND_OPTIONS) abort();
        const command_option *option = &line->options[i];
        table[i + 1] = (struct option){option->name + strlen("--"),
                                       option->needs ? required_argument : no_argument, NULL,
                                       FIRST_OPTION + i};
    }
    optind = line->next; /* 0 on the first call, which resets getopt_long */
    int code = getopt_long(line->argc, line->argv, short_options, table, NULL);
    line->next = optind;
    line->value = optarg;
    return code;
}

static int next_operand(command_line *line) {
    if (line->next >= line->argc) return COMMAND_LINE_END;
    line->value = line->argv[line->next++];
    return COMMAND_LINE_OPERAND;
}

int command_line_next(command_line *line) {
    int first = line->next ? line->next : 1;
    if (first >= line->argc) return COMMAND_LINE_END;
    if (line->options_ended) return next_operand(line);
    char *word = line->argv[first];
    lowercase_name(word);
    int code = call_getopt(line);
    if (code == OPERAND) return COMMAND_LINE_OPERAND;
    if (code == -1) {
        line->options_ended = true;
        return next_operand(line);
    }

    /* getopt_long accepts any unambiguous prefix, so the full name is checked here. */
    bool is_help = code == 'h' || code == 'H';
    int index = (code == ':' ? optopt : code) - FIRST_OPTION;
    const char *name = index >= 0 ? line->options[index].name : word[1] == '-' ? "--help" : "-h";
    bool has_unwanted_value =
        code == ':' && (index < 0 || !line->options[index].needs); /* MinGW's */
    if (code == '?' || has_unwanted_value ||
        (!line->allows_abbreviations && strcspn(word, "=") != strlen(name))) {
        command_line_reject(word);
        return COMMAND_LINE_ERROR;
    }
    if (is_help) return COMMAND_LINE_HELP;
    bool took_next_word = line->next == first + 2;
    if (code == ':' || (took_next_word && looks_like_option(line->value))) {
        weft_fail(WEFT_EINVAL, "%s needs %s", name, line->options[index].needs);
        return COMMAND_LINE_ERROR;
    }
    return index;
}

const char *command_line_next_value(command_line *line) {
    if (line->next >= line->argc || looks_like_option(line->argv[line->next])) return NULL;
    return line->argv[line->next++];
}

int command_line_reject(const char *word) {
    return weft_fail(WEFT_EINVAL, "there is no option '%s'; --help lists them", word);
}

bool parse_whole_number(const char *text, uint64_t least, uint64_t most, uint64_t *value) {
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    /* strtoull would negate a number that has a minus sign. */
    return end != text && !errno && !end[strspn(end, " \t\r\n")] && !strchr(text, '-') &&
           *value >= least && *value <= most;
}
