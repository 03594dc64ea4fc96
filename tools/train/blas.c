/* Loads OpenBLAS, and finds out how many calls it can serve at once.
 *
 * Each call borrows a buffer from a table inside OpenBLAS, which maps the buffer on its first use
 * and then keeps it (driver/others/memory.c). That can go wrong in two ways:
 *
 * - The build without threads does not lock the table, so two calls can borrow the same buffer and
 *   spoil each other's products. USE_LOCKING=1 mends that, but a library does not report the flag.
 * - If the mapping fails, as under `ulimit -v`, OpenBLAS retries for ever. So every buffer is
 *   mapped here, before training, and only after a trial mapping has shown that there is room. */
#include "tools/train/blas.h"
#include "tools/train/system.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <weft.h>

enum {
    BUFFER_MIB = 129,  /* BUFFER_SIZE on x86-64, and a margin; AArch64's is smaller */
    LIBRARY_MIB = 64,  /* its code, and that of the libraries that it needs */
    CALLER_MIB = 32,   /* left over for each caller's thread, stack and malloc arena */
    FEWEST_SLOTS = 50, /* NUM_BUFFERS is this, or twice MAX_THREADS if that is more */
    MOST_SLOTS = 128,  /* the most buffers that this file uses */
};

enum { OPENBLAS_SEQUENTIAL = 0, OPENBLAS_OPENMP = 2 }; /* what openblas_get_parallel says */

cblas_sgemm *blas_sgemm;

/* The mapping is like OpenBLAS's own, so the same limits apply to it. */
static bool has_room(size_t mebibytes) {
    size_t size = mebibytes << 20;
    void *trial = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && !munmap(trial, size);
}

static int fail_for_room(void) {
    return weft_fail(WEFT_ENOMEM,
                     "training on the CPU needs at least %d MiB of address space for OpenBLAS, "
                     "beside the data, the heap and the threads, and too little is left; use fewer "
                     "--threads, or raise the limit (ulimit -v or -d)",
                     LIBRARY_MIB + BUFFER_MIB);
}

/* How many buffers the table can lend to callers. */
static int count_slots(const char *config, int threading) {
    static const char key[] = "MAX_THREADS=";
    const char *found = strstr(config, key);
    long slots = found ? 2 * strtol(found + strlen(key), NULL, 10) : 0;
    if (slots < FEWEST_SLOTS) slots = FEWEST_SLOTS;
    if (threading == OPENBLAS_OPENMP) slots--; /* that build keeps a buffer for itself */
    return slots < MOST_SLOTS ? (int)slots : MOST_SLOTS;
}

/* Makes OpenBLAS map up to `wanted` buffers, by borrowing them all and giving them back. Returns
 * the number mapped. Each buffer after the first must leave CALLER_MIB for every thread that will
 * use one. */
static int map_buffers(void *library, int wanted) {
    void *(*borrow)(int) = (void *(*)(int))dlsym(library, "blas_memory_alloc");
    void (*give_back)(void *) = (void (*)(void *))dlsym(library, "blas_memory_free");
    if (!borrow || !give_back) return wanted; /* cblas.h does not promise these two */
    void *buffers[MOST_SLOTS];
    int count = 0;
    while (count < wanted && has_room(BUFFER_MIB + (count ? (count + 1) * CALLER_MIB : 0)))
        buffers[count++] = borrow(0);
    for (int i = 0; i < count; i++) give_back(buffers[i]);
    return count;
}

static void lower(int *callers, int limit, const char **why_fewer, const char *why) {
    if (*callers <= limit) return;
    *callers = limit;
    *why_fewer = why;
}

/* OpenBLAS is loaded and not linked, because a linked copy would start its threads before main
 * could set the variables that prevent them. */
int blas_open(int *callers, const char **why_fewer) {
    /* The OpenMP build maps a buffer already while it is being loaded. */
    if (!has_room(LIBRARY_MIB + BUFFER_MIB)) return fail_for_room();
    void *library = NULL;
    for (const char *const *name = openblas_libraries; *name && !library; name++)
        library = dlopen(*name, RTLD_NOW);
    if (!library)
        return weft_fail(WEFT_ENOTSUP, "training on the CPU needs OpenBLAS: %s", dlerror());
    blas_sgemm = (cblas_sgemm *)dlsym(library, "cblas_sgemm");
    int (*get_parallel)(void) = (int (*)(void))dlsym(library, "openblas_get_parallel");
    char *(*get_config)(void) = (char *(*)(void))dlsym(library, "openblas_get_config");
    if (!blas_sgemm || !get_parallel || !get_config)
        return weft_fail(WEFT_ENOTSUP, "training on the CPU needs OpenBLAS with its C interface");

    int threading = get_parallel();
    if (threading == OPENBLAS_SEQUENTIAL)
        lower(callers, 1, why_fewer,
              "this OpenBLAS is the serial build, which serves one thread; its pthread build "
              "serves more");
    lower(callers, count_slots(get_config(), threading), why_fewer,
          "OpenBLAS has buffers for no more");
    lower(callers, map_buffers(library, *callers), why_fewer,
          "the limit on address space (ulimit -v or -d) leaves OpenBLAS room for no more");
    return *callers ? 0 : fail_for_room();
}
