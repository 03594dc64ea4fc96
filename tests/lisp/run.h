/* Running the example Lisp to its end, in a process of its own. */
#pragma once
#include "tests/test.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct ending {
    int status;
    char output[8192]; /* standard error too */
} ending;

/* With no path it runs its prompt. The input is a file, so the path may be /dev/stdin. */
static inline ending run_lisp(const char *path, const char *input, size_t size) {
    FILE *from = tmpfile(), *to = tmpfile();
    assert_int_equal(fwrite(input, 1, size, from), size);
    rewind(from);
    ending result = {0};
#ifdef _WIN32
    result.status = run_other_program(LISP, path, fileno(from), fileno(to));
#else
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(from), STDIN_FILENO);
        dup2(fileno(to), STDOUT_FILENO);
        dup2(fileno(to), STDERR_FILENO);
        alarm(100);
        execl(LISP, LISP, path, NULL);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &result.status, 0), child);
#endif
    rewind(to);
    result.output[fread(result.output, 1, sizeof result.output - 1, to)] = '\0';
    fclose(from);
    fclose(to);
    for (char *at; ON_WINDOWS && (at = strstr(result.output, "\r\n"));)
        memmove(at, at + 1, strlen(at));
    if (!WIFEXITED(result.status)) fail_msg("status %#x: %s", result.status, result.output);
    result.status = WEXITSTATUS(result.status);
    return result;
}

static inline void assert_session(const char *input, const char *output) {
    ending result = run_lisp(NULL, input, strlen(input));
    assert_string_equal(result.output, output);
    assert_int_equal(result.status, 0);
}

/* At 1 and 16 threads, and again with a checked collection every few allocations. Processes are
 * slow to start under an emulator, so that has only the last. */
static inline void assert_program(const char *path, const char *output) {
    for (int way = EMULATED ? 3 : 0; way < 4; way++) {
        setenv("WEFT_THREADS", way % 2 ? "16" : "1", true);
        setenv("WEFT_GC_EVERY", way / 2 ? "7" : "", true);
        setenv("WEFT_GC_VERIFY", way / 2 ? "on" : "", true);
        setenv("WEFT_GC_POISON", way / 2 ? "on" : "", true);
        ending result = run_lisp(path, "", 0);
        if (result.status != 0 || strcmp(result.output, output) != 0)
            fail_msg("with WEFT_THREADS=%s WEFT_GC_EVERY=%s, %s gave %d and:\n%s",
                     getenv("WEFT_THREADS"), getenv("WEFT_GC_EVERY"), path, result.status,
                     result.output);
    }
    unsetenv("WEFT_GC_EVERY");
}
