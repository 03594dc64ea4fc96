/* Quoting follows Microsoft's "Parsing C command-line arguments". */
#include "sched/io/command_line_windows.h"
#include "base/os/system.h"
#include "base/runtime/memory.h"
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <windows.h>

/* Backslashes are special only before a quote, where each is doubled. Returns the new end. */
static char *append_argument(char *end, const char *argument) {
    bool needs_quotes = !*argument || strpbrk(argument, " \t\n\v\"*?");
    if (needs_quotes) *end++ = '"';
    size_t backslashes = 0;
    for (const char *at = argument; *at; at++) {
        for (size_t more = *at == '"' ? backslashes + 1 : 0; more > 0; more--) *end++ = '\\';
        backslashes = *at == '\\' ? backslashes + 1 : 0;
        *end++ = *at;
    }
    for (; needs_quotes && backslashes > 0; backslashes--) *end++ = '\\';
    if (needs_quotes) *end++ = '"';
    *end++ = ' ';
    return end;
}

static char *append_variable(char *end, const char *variable) {
    size_t size = strlen(variable) + 1;
    return *variable ? (char *)memcpy(end, variable, size) + size : end;
}

/* Joins the strings, without the separator that follows the last. The result is allocated zeroed,
 * and has room for two NULs at its end. */
static int join(wchar_t **joined, const char *const *strings,
                char *(*append)(char *, const char *)) {
    size_t most = 2;
    for (const char *const *each = strings; *each; each++) most += 2 * strlen(*each) + 3;
    char *text = most < INT_MAX ? weft__alloc_no_error(most) : NULL, *end = text;
    *joined = text ? weft__alloc_no_error(most * sizeof **joined) : NULL;
    int result = *joined ? 0 : -ENOMEM;
    for (const char *const *each = strings; *each && result == 0; each++) end = append(end, *each);
    if (end - text > 1 && !MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text,
                                               (int)(end - text - 1), *joined, (int)most))
        result = -EILSEQ;
    weft__free(text);
    if (result == 0) return 0;
    weft__free(*joined);
    *joined = NULL;
    return result;
}

int weft__command_line(wchar_t **line, const char *const *arguments) {
    return join(line, arguments, append_argument);
}

/* Winsock does not work in a process without SystemRoot, so that is passed on unless it is given.
 */
int weft__environment_block(wchar_t **block, const char *const *variables) {
    static const char NAME[] = "SystemRoot=";
    const char *root = weft__environment("SystemRoot");
    size_t count = 0;
    for (; variables[count]; count++)
        if (_strnicmp(variables[count], NAME, strlen(NAME)) == 0) root = NULL;
    if (!root) return join(block, variables, append_variable);

    char added[sizeof NAME + MAX_PATH];
    snprintf(added, sizeof added, "%s%s", NAME, root);
    const char **all = weft__alloc_no_error((count + 2) * sizeof *all);
    if (!all) return -ENOMEM;
    memcpy(all, variables, count * sizeof *all);
    all[count] = added;
    int result = join(block, all, append_variable);
    weft__free(all);
    return result;
}
