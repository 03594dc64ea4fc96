/* Headers, compiled by the real NVRTC of an installed toolkit. It needs no driver and no GPU. */
#include "base/runtime/memory.h"
#include "cuda_ctx/compiler/compile.h"
#include "cuda_ctx/compiler/libc_headers.h"
#include "cuda_ctx/driver/discovery.h"
#include "tests/test.h"
#include <stdio.h>

/* Returns whether the text could be cached. */
static bool assert_compiles(const char *source) {
    weft__compilation job;
    weft__includes includes;
    assert_ok(weft__nvrtc_prepare(&job, source, 80));
    if (!job.path.count) skip();
    weft__nvrtc_run(&job);
    if (job.result) fail_msg("%s", job.output);
    weft__includes_scan(&includes, source, &job.path);
    assert_null(includes.own);
    weft__include_path_clear(&job.path);
    weft__free(job.output);
    return includes.complete;
}

static void the_toolkits_headers_compile_and_can_be_cached(void **state) {
    (void)state;
    assert_true(
        assert_compiles("#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <mma.h>\n"
                        "__global__ void f(__half *a, __nv_bfloat16 *b) { *a = (float)*b; }"));
}

static void each_header_of_the_c_library_compiles_alone(void **state) {
    (void)state;
    for (int i = 0; i < WEFT__LIBC_HEADERS; i++) {
        char source[64];
        snprintf(source, sizeof source, "#include <%s>\n", weft__libc_headers[i].name);
        assert_true(assert_compiles(source));
    }
}

#define OURS "#include <cstdint>\n#include <cstddef>\n#include <cmath>\n#include <cfloat>\n"
#define THEIRS                                                                                     \
    "#include <cuda/std/cstdint>\n#include <cuda/std/limits>\n#include <cooperative_groups.h>\n"
#define USES                                                                                       \
    "template <class T> using limits = cuda::std::numeric_limits<T>;\n"                            \
    "static_assert(sizeof(std::uint64_t) == 8 && INT64_MIN == limits<int64_t>::min());\n"          \
    "static_assert(FLT_MAX == limits<float>::max() && DBL_EPSILON == "                             \
    "limits<double>::epsilon());\n"                                                                \
    "__global__ void f(float *x, size_t i) { assert(x != NULL); x[i] = INFINITY * std::exp(NAN); " \
    "}\n"

static void both_kinds_compile_together_in_either_order(void **state) {
    (void)state;
    assert_compiles(OURS THEIRS USES);
    assert_compiles(THEIRS OURS USES);
}

static void a_newer_gpu_gets_ptx(void **state) {
    (void)state;
    weft__compilation job;
    assert_ok(weft__nvrtc_prepare(&job, "extern \"C\" __global__ void f() {}", 990));
    weft__nvrtc_run(&job);
    assert_int_equal(job.result, 0);
    assert_non_null(strstr(job.output, ".entry f("));
    weft__include_path_clear(&job.path);
    weft__free(job.output);
    assert_fails(weft__nvrtc_prepare(&job, "", 20), WEFT_ENOTSUP, "sm_20");
}

int main(void) {
    weft__library *library;
    if (weft__cu_open_compiler(&library, 13000, 0)) return 77;
    for (const weft__cu_symbol *symbol = weft__cu_symbols; symbol->name; symbol++)
        if (symbol->feature == WEFT__CU_COMPILER)
            *(void **)((char *)&weft__cu + symbol->offset) =
                weft__library_function(library, symbol->name);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_toolkits_headers_compile_and_can_be_cached),
        cmocka_unit_test(each_header_of_the_c_library_compiles_alone),
        cmocka_unit_test(both_kinds_compile_together_in_either_order),
        cmocka_unit_test(a_newer_gpu_gets_ptx),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
