/* Guards against a host that cannot even start without CUDA. A new process finds no driver, a
 * broken driver, or a driver that shows no device. Its tasks all ask for the GPU at once, must be
 * told why there is none, and carry on with the CPU. */
#include "stress_tests/support/gpu.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER (ON_WINDOWS ? "nvcuda.dll" : "libcuda.so.1")
#define SEARCH_PATH (ON_WINDOWS ? "PATH" : "LD_LIBRARY_PATH")

static char folder[] = "/tmp/weft-no-gpu-XXXXXX", library[64];
static char *path, *broken_path; /* values for LD_LIBRARY_PATH */

static int count_range(int64_t begin, int64_t end, void *total) {
    *(_Atomic int64_t *)total += end - begin;
    return weft_gc_alloc(64) ? 0 : WEFT_ENOMEM;
}

static void ask(int index, uint64_t seed) {
    (void)index;
    int count = -1;
    int error = seed % 3 == 0   ? weft_gpu_array_new(&(weft_gpu_array *){0}, 1)
                : seed % 3 == 1 ? weft_gpu_kernel_get(&stress_add_kernel, stress_add_source, "add")
                                : weft_gpu_select(0);
    stress_check(error == WEFT_ENOGPU, "a call gave %d: %s", error, weft_last_error());
    stress_check(weft_gpu_count(&count) == WEFT_ENOGPU && count == 0, "it counts %d GPUs", count);
    stress_check(!weft_gpu_available(), "there is a GPU");
    const char *why = weft_last_error(), *expected = getenv("STRESS_REFUSED_FILE");
    stress_check(expected ? strstr(why, expected) != NULL
                          : strstr(why, DRIVER) || strstr(why, "CUDA_VISIBLE_DEVICES"),
                 "the cause does not say what was refused: %s", why);
    _Atomic int64_t total = 0;
    stress_ok(weft_for(0, 1000, count_range, &total));
    stress_check(total == 1000, "a loop made %d iterations", (int)total);
}

static void run_apart(uint64_t seed) {
    for (int life = 0; life < 2; life++) {
        stress_side_by_side(8, ask, stress_random(&seed));
        weft_gc_collect();
        stress_ok(weft_shutdown());
    }
}

static void prepare(void) {
    stress_check(mkdtemp(folder), "cannot make a folder: %m");
    snprintf(library, sizeof library, "%s/%s", folder, DRIVER);
    FILE *file = fopen(library, "we");
    stress_check(file && fclose(file) == 0, "cannot make %s: %m", library);
    const char *given = getenv(SEARCH_PATH);
    path = strdup(given ? given : "");
    stress_check(asprintf(&broken_path, "%s%s%s", folder,
                          !given       ? ""
                          : ON_WINDOWS ? ";"
                                       : ":",
                          path) > 0,
                 "no memory");
    setenv("CUDA_VISIBLE_DEVICES", "", true);
}

static void run_round(uint64_t seed) {
    setenv(SEARCH_PATH, seed % 2 ? broken_path : path, true);
    if (seed % 2)
        setenv("STRESS_REFUSED_FILE", ON_MUSL ? "does not load" : library,
               true); /* musl gives no path */
    else
        unsetenv("STRESS_REFUSED_FILE");
    stress_ending ending = stress_apart(seed);
    stress_check(ending.status == 0 && (!*ending.errors || getenv("WEFT_LOG")),
                 "it ended with status %#x, and printed: %s", ending.status, ending.errors);
}

static void finish(void) {
    unlink(library);
    rmdir(folder);
}

STRESS_SCENARIO(.name = "no-gpu", .summary = "runs on the CPU, and says why, with no usable driver",
                .prepare = prepare, .round = run_round, .finish = finish, .apart = run_apart)
