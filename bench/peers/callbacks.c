/* libffi closures, and a plain indirect call as the floor. Usage: callbacks WORKLOAD SIZE THREADS
 */
#include "timing.h"
#include <ffi.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

typedef long (*unary)(long);
static ffi_cif signature;

static void add_context(ffi_cif *cif, void *result, void **args, void *context) {
    (void)cif;
    *(long *)result = *(long *)args[0] + (long)context;
}

static ffi_closure *make(long context, unary *code) {
    ffi_closure *closure = ffi_closure_alloc(sizeof *closure, (void **)code);
    ffi_prep_closure_loc(closure, &signature, add_context, (void *)context, (void *)*code);
    return closure;
}

static long create(long n) {
    long sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < n; i++) {
        unary code;
        ffi_closure *closure = make(i, &code);
        sum += code(1);
        ffi_closure_free(closure);
    }
    return sum;
}

static long call(unary volatile code, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += code(i);
    return sum;
}

static long add_one(long x) { return x + 1; }

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    long size = atol(argv[2]);
    omp_set_num_threads(atoi(argv[3]));
    static ffi_type *args[] = {&ffi_type_slong};
    ffi_prep_cif(&signature, FFI_DEFAULT_ABI, 1, &ffi_type_slong, args);
    unary code;
    make(1, &code);
    double start = now();
    if (!strcmp(argv[1], "create"))
        report(argv[1], start, create(size));
    else if (!strcmp(argv[1], "call"))
        report(argv[1], start, call(code, size));
    else if (!strcmp(argv[1], "call-plain"))
        report(argv[1], start, call(add_one, size));
    else
        return 2;
}
