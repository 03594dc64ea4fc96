/* Running the compiler, in a folder of its own. */
#include "tests/stand_in/compiler.h"
#include <stdio.h>
#include <stdlib.h>

/* Macros are expanded first, so that kernels can be found by a pattern. The second pattern gives
 * every `extern __shared__` array the prelude's one buffer. */
static const char build[] =
    "cd %s && exec 2>log && '" COMPILER "' -E -x c++ -D__CUDACC__ -D__CUDA_ARCH__=900 "
    "'-D__launch_bounds__(...)=' kernel.cu >expanded && { "
    "sed -E 's/extern +__shared__([^;]*\\[\\])/extern \\1 asm(\"dynamic_shared\")/g' expanded && "
    "grep -v '^#' expanded | tr '\\n' ' ' | grep -oE '__global__ +void +\\w+' | "
    "sed -E 's/.* (\\w+)/STAND_IN_KERNEL(\\1)/' | sort -u; } >kernel.cpp && "
    "'" COMPILER "' -std=c++17 -O2 -w -shared -fPIC -fvisibility=hidden -fno-exceptions "
    "-fno-gnu-unique -fno-strict-aliasing -fcf-protection=none -Wl,--as-needed "
    "-include '" PRELUDE "' kernel.cpp -o image";

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, mode);
}

static text read_file(const char *folder, const char *name) {
    text whole = {0};
    FILE *to = open_memstream(&whole.data, &whole.size), *from = open_in(folder, name, "re");
    char buffer[4096];
    for (size_t size; from && (size = fread(buffer, 1, sizeof buffer, from));)
        fwrite(buffer, 1, size, to);
    if (from) fclose(from);
    fclose(to);
    return whole;
}

bool stand_in_compile(const char *source, text *log, text *image) {
    char folder[] = "/tmp/stand-in-XXXXXX", command[sizeof build + sizeof folder];
    FILE *file = mkdtemp(folder) ? open_in(folder, "kernel.cu", "we") : NULL;
    if (!file) abort();
    fputs(source, file);
    fclose(file);
    snprintf(command, sizeof command, build, folder);
    bool built = system(command) == 0;
    *log = read_file(folder, "log");
    *image = read_file(folder, "image");
    snprintf(command, sizeof command, "rm -r %s", folder);
    return system(command) == 0 && built;
}
