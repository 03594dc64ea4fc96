/* An emulated program can start another only through the emulator, unless the machine's kernel has
 * been set up to know it. So in a cross build the linker sends the tests' calls here. */
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WORDS = 64 };

extern const ElfW(Ehdr) __ehdr_start;
__typeof__(posix_spawn) __wrap_posix_spawn, __real_posix_spawn;
__typeof__(execv) __wrap_execv, __real_execv;
__typeof__(execl) __wrap_execl;

typedef struct command {
    char program[PATH_MAX];
    const char *path;
    char *const *arguments;
    char *words[MOST_WORDS];
} command;

static bool is_emulated(const char *path) {
    ElfW(Ehdr) header;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool whole = read(file, &header, sizeof header) == sizeof header;
    close(file);
    return whole && header.e_machine == __ehdr_start.e_machine;
}

/* The real path, since /proc/self/exe would be the emulator by the time that it looked. */
static void prepare(command *self, const char *path, char *const *arguments) {
    static char *const emulator[] = {EMULATOR, "-0"}; /* which takes the program's first argument */
    self->path = path;
    self->arguments = arguments;
    if (!is_emulated(path)) return;
    if (strcmp(path, "/proc/self/exe") == 0 && readlink(path, self->program, PATH_MAX - 1) > 0)
        path = self->program;
    size_t count = sizeof emulator / sizeof *emulator;
    memcpy(self->words, emulator, sizeof emulator);
    self->words[count++] = *arguments++;
    self->words[count++] = (char *)path;
    while (*arguments && count < MOST_WORDS - 1) self->words[count++] = *arguments++;
    self->path = emulator[0];
    self->arguments = self->words;
}

int __wrap_posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[]) {
    command line = {0};
    prepare(&line, path, arguments);
    return __real_posix_spawn(child, line.path, actions, attributes, line.arguments, environment);
}

int __wrap_execv(const char *path, char *const arguments[]) {
    command line = {0};
    prepare(&line, path, arguments);
    return __real_execv(line.path, line.arguments);
}

int __wrap_execl(const char *path, const char *first, ...) {
    char *words[MOST_WORDS] = {(char *)first};
    va_list rest;
    va_start(rest, first);
    for (size_t count = 1; count < MOST_WORDS - 1 && (words[count] = va_arg(rest, char *));)
        count++;
    va_end(rest);
    return __wrap_execv(path, words);
}
