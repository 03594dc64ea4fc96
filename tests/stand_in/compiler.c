/* Running the compiler, in a folder of its own. */
#include "tests/stand_in/compiler.h"
#include "tests/stand_in/system.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Macros are expanded first, so that kernels can be found by a pattern. The second pattern gives
 * every `extern __shared__` array the prelude's one buffer. A namespace keeps the text's types
 * apart from those of the host's headers, which the prelude includes. */
static const char build[] =
    "cd %s && exec 2>log && (here=$PWD; cd \"$OLDPWD\" && '" COMPILER
    "' -E -nostdinc -I$here @$here/options "
    "-x c++ -D__CUDACC__ -D__CUDA_ARCH__=900 '-D__launch_bounds__(...)=' -) <kernel.cu >expanded "
    "&& "
    "{ echo 'namespace kernel {' && "
    "sed -E 's/extern +__shared__([^;]*\\[\\])/extern \\1 asm(\"dynamic_shared\")/g' expanded && "
    "grep -v '^#' expanded | tr '\\n' ' ' | grep -oE '__global__ +void +\\w+' | "
    "sed -E 's/.* (\\w+)/STAND_IN_KERNEL(\\1)/' | sort -u; echo '}'; } >kernel.cpp && "
    "'" COMPILER "' -std=c++17 -O2 -w -shared -fPIC -fvisibility=hidden -fno-exceptions "
    "-fno-gnu-unique -fno-strict-aliasing -fcf-protection=none " LINK_OPTIONS " "
    "-include '" PRELUDE "' kernel.cpp -o image.so";

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, mode);
}

static text read_file(const char *folder, const char *name) {
    text whole = {0};
    FILE *from = open_in(folder, name, "rb");
    if (from && fseek(from, 0, SEEK_END) == 0) whole.size = (size_t)ftell(from);
    whole.data = calloc(1, whole.size + 1);
    if (from) rewind(from);
    if (!whole.data || (from && fread(whole.data, 1, whole.size, from) != whole.size)) abort();
    if (from) fclose(from);
    return whole;
}

static void write_file(const char *folder, const char *name, const char *contents) {
    FILE *file = open_in(folder, name, "wb");
    if (!file || fputs(contents, file) < 0 || fclose(file)) abort();
}

static void write_input(const char *folder, const compiler_input *input) {
    write_file(folder, "kernel.cu", input->source);
    for (int i = 0; i < input->header_count; i++)
        write_file(folder, input->header_names[i], input->header_texts[i]);
    FILE *file = open_in(folder, "options", "wb");
    if (!file) abort();
    for (int i = 0; i < input->option_count; i++)
        if (strncmp(input->options[i], "-I", 2) == 0)
            fprintf(file, "'-I%s'\n", stand_in_shell_path(input->options[i] + 2));
    fclose(file);
}

bool stand_in_compile(const compiler_input *input, text *log, text *image) {
    char folder[] = "/tmp/stand-in-XXXXXX", command[sizeof build + sizeof folder];
    if (!mkdtemp(folder)) abort();
    write_input(folder, input);
    snprintf(command, sizeof command, build, folder);
    bool built = system(command) == 0;
    *log = read_file(folder, "log");
    *image = read_file(folder, "image.so");
    snprintf(command, sizeof command, "rm -r %s", folder);
    return system(command) == 0 && built;
}
