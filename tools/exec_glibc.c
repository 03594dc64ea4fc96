/* weft exec: runs a program on Weft's libgc.so.1 in place of the Boehm collector's.
 *
 * With --openmp it does the same for libgomp.so.1.
 *
 * The command puts each library's folder first in LD_LIBRARY_PATH and calls execvp. It first reads
 * the program's ELF headers and permissions, because the loader would silently keep the Boehm
 * collector for some programs. A program with a DT_RPATH, which overrides LD_LIBRARY_PATH, gets the
 * library through LD_PRELOAD too. A static or privileged program is refused. */
#include "tools/command.h"
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <weft.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 }; /* as in a shell */

static const char help[] =
    "Usage: weft exec [--openmp] [--] PROGRAM [ARGUMENT...]\n\n"
    "Runs a program that is linked with the Boehm collector, libgc.so.1, on Weft's collector\n"
    "instead, as well as the programs that it starts. With WEFT_LOG=info, each that used the\n"
    "collector ends with a line on standard error that counts its collections and pauses.\n\n"
    "  --openmp  also run its OpenMP code on Weft's scheduler, in place of libgomp.so.1\n";

/* `name` is in the folder weft/ beside libweft, both when built and when installed. */
static bool find_library(const char *name, char library[PATH_MAX]) {
    Dl_info own;
    char folder[PATH_MAX];
    if (!dladdr(weft_version(), &own) || !realpath(own.dli_fname, folder)) {
        fputs("weft exec: cannot tell where libweft is\n", stderr);
        return false;
    }
    snprintf(library, PATH_MAX, "%s/weft/%s", dirname(folder), name);
    if (access(library, R_OK) == 0) return true;
    fprintf(stderr, "weft exec: cannot read %s: %s\n", library, strerror(errno));
    return false;
}

/* Puts `path` first in the loader's list `variable`. Fails if `path` has any of the `special`
 * characters, which the loader has no way to quote. */
static bool prepend(const char *variable, const char *special, const char *path) {
    const char *letter = strpbrk(path, special), *others = getenv(variable);
    if (letter) {
        fprintf(stderr, "weft exec: %s cannot hold %s, which has '%c' in it\n", variable, path,
                *letter);
        return false;
    }
    bool any = others && *others; /* an empty entry would mean the working folder */
    char *list;
    if (asprintf(&list, "%s%s%s", path, any ? ":" : "", any ? others : "") < 0) list = NULL;
    bool set = list && setenv(variable, list, 1) == 0;
    if (!set) perror("weft exec");
    free(list);
    return set;
}

/* The file that execvp will run, or NULL. */
static const char *find_program(const char *name, char path[PATH_MAX]) {
    if (strchr(name, '/')) return name;
    for (const char *folder = getenv("PATH"); folder;) {
        int length = (int)strcspn(folder, ":");
        struct stat status;
        snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", name);
        if (access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            return path;
        folder = folder[length] ? folder + length + 1 : NULL;
    }
    return NULL;
}

static bool read_at(int file, void *data, size_t size, uint64_t offset) {
    return pread(file, data, size, (off_t)offset) == (ssize_t)size;
}

static bool has_entry(int file, const Elf64_Phdr *dynamic, int tag) {
    Elf64_Dyn entry;
    for (uint64_t at = dynamic->p_offset; read_at(file, &entry, sizeof entry, at);
         at += sizeof entry)
        if (entry.d_tag == tag || entry.d_tag == DT_NULL) return entry.d_tag == tag;
    return false;
}

/* The reasons why the loader would silently ignore LD_LIBRARY_PATH. OWN_PATH is a DT_RPATH. */
typedef enum obstacle { NONE, OWN_PATH, STATIC, OTHER_USER, CAPABLE } obstacle;

static const char *const refusals[] = {[STATIC] = "linked statically",
                                       [OTHER_USER] = "set-user-ID or set-group-ID",
                                       [CAPABLE] = "given capabilities"};

static obstacle find_privilege(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return NONE;
    if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
        ((status.st_mode & S_ISGID) && status.st_gid != getgid()))
        return OTHER_USER;
    return getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0 ? CAPABLE : NONE;
}

/* `file` is -1 if the program cannot be read, which is common for a privileged program. */
static obstacle find_obstacle(const char *path, int file) {
    obstacle privilege = find_privilege(path);
    if (file < 0) return privilege;
    Elf64_Ehdr header;
    if (!read_at(file, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return NONE; /* a script, or something for execvp to refuse */
    if (privilege != NONE) return privilege;
    bool is_dynamic = false, has_own_path = false;
    for (unsigned index = 0; index < header.e_phnum; index++) {
        Elf64_Phdr segment;
        if (!read_at(file, &segment, sizeof segment, header.e_phoff + index * sizeof segment))
            return NONE;
        is_dynamic |= segment.p_type == PT_INTERP;
        has_own_path |= segment.p_type == PT_DYNAMIC && has_entry(file, &segment, DT_RPATH);
    }
    return !is_dynamic ? STATIC : has_own_path ? OWN_PATH : NONE;
}

/* LD_PRELOAD would load Weft into every descendant, even those that use no collector, so it is set
 * only for a program with a DT_RPATH. */
static bool substitute(const char *name, obstacle found) {
    char library[PATH_MAX];
    return find_library(name, library) &&
           (found != OWN_PATH || prepend("LD_PRELOAD", ": $", library)) &&
           prepend("LD_LIBRARY_PATH", ":;$", dirname(library));
}

static bool prepare_loader(const char *program, bool with_openmp) {
    char searched[PATH_MAX];
    const char *path = find_program(program, searched);
    int file = path ? open(path, O_RDONLY | O_NONBLOCK) : -1;
    obstacle found = path ? find_obstacle(path, file) : NONE;
    if (file >= 0) close(file);
    if (refusals[found]) {
        fprintf(stderr, "weft exec: %s is %s, so its %s cannot be replaced\n", program,
                refusals[found], with_openmp ? "libraries" : "collector");
        return false;
    }
    return (!with_openmp || substitute("openmp/libgomp.so.1", found)) &&
           substitute("libgc.so.1", found);
}

static int run_program(char **argv, bool with_openmp) {
    if (!prepare_loader(argv[0], with_openmp)) return EXIT_CANNOT_RUN;
    execvp(argv[0], argv);
    int error = errno;
    fprintf(stderr, "weft exec: cannot run %s: %s\n", argv[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* The first operand is the program, and the words after it are the program's own. */
int exec_command(int argc, char **argv) {
    static const command_option options[] = {{"--openmp"}, {0}};
    command_line line = {argc, argv, options};
    for (bool with_openmp = false;; with_openmp = true) {
        switch (command_line_next(&line)) {
        case COMMAND_LINE_OPERAND: return run_program(argv + line.next - 1, with_openmp);
        case COMMAND_LINE_HELP: fputs(help, stdout); return EXIT_SUCCESS;
        case COMMAND_LINE_END: fputs(help, stderr); return EXIT_USAGE;
        case COMMAND_LINE_ERROR:
            fprintf(stderr, "weft exec: %s; the program comes before its own options\n",
                    weft_last_error());
            return EXIT_USAGE;
        default: break;
        }
    }
}
