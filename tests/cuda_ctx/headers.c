/* Kernels that include headers, and the cache when those change. */
#include "tests/cuda_ctx/gpu_test.h"
#include <sys/stat.h>

#define STORE(value) "\nextern \"C\" __global__ void store(float *to) { *to = " value "; }\n"

static char folder[] = "/tmp/weft-headers-XXXXXX";

static void write_file(const char *name, const char *text) {
    FILE *file = fopen(name, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void assert_kernel_stores(const weft_gpu_kernel *kernel, float expected) {
    weft_gpu_array *array = floats(1, 0);
    assert_ok(weft_gpu_launch(kernel, &(weft_gpu_shape){0}, &(weft_gpu_arg){.write = array}, 1));
    assert_ok(check_floats(array, expected));
}

static const weft_gpu_kernel *assert_stores(const char *source, float expected) {
    const weft_gpu_kernel *kernel = NULL;
    assert_ok(weft_gpu_kernel_get(&kernel, source, "store"));
    assert_kernel_stores(kernel, expected);
    return kernel;
}

/* As in a later process. True if the kernel came from the cache. */
static bool stores_after_restart(const char *source, float expected) {
    assert_ok(weft_shutdown());
    int64_t before = stat_of("gpu.cache_hits");
    assert_stores(source, expected);
    return stat_of("gpu.cache_hits") > before;
}

static void the_cache_follows_nested_headers(void **state) {
    (void)state;
    static const char source[] = "#include \"sub/outer.h\"" STORE("VALUE");
    assert_int_equal(mkdir("sub", 0700), 0);
    write_file("sub/outer.h", "#pragma once\n# inc\\\nlude /* a comment */ \"inner.h\"\n");
    write_file("sub/inner.h", "#define VALUE 1\n");
    assert_false(stores_after_restart(source, 1));
    assert_true(stores_after_restart(source, 1));
    write_file("sub/inner.h",
               "#include \"outer.h\"\n#if __has_include(\"late.h\")\n#define VALUE 3\n"
               "#else\n#define VALUE 2\n#endif\n");
    assert_false(stores_after_restart(source, 2));
    write_file("sub/late.h", "");
    assert_false(stores_after_restart(source, 3));
}

static void a_header_named_by_a_macro_is_never_stale(void **state) {
    (void)state;
    static const char source[] = "#define NAME \"named.h\"\n#include NAME" STORE("VALUE");
    write_file("named.h", "#define VALUE 1\n");
    stores_after_restart(source, 1);
    write_file("named.h", "#define VALUE 2\n");
    stores_after_restart(source, 2);
}

static void a_running_process_sees_a_changed_header(void **state) {
    (void)state;
    char source[256];
    snprintf(source, sizeof source, "#include \"%s/live.h\"" STORE("VALUE"), folder);
    write_file("live.h", "#define VALUE 1\n");
    const weft_gpu_kernel *old = assert_stores(source, 1);
    assert_ptr_equal(assert_stores(source, 1), old);
    write_file("live.h", "#define VALUE 20\n");
    assert_stores(source, 20);
    assert_kernel_stores(old, 1);
    assert_int_equal(unlink("live.h"), 0);
    assert_stores(source, 20);
}

static void the_c_librarys_headers_can_be_included(void **state) {
    (void)state;
    assert_stores(
        "#include <stdint.h>\n#include <stdio.h>\n#include <float.h>\n#include <math.h>\n" STORE(
            "sizeof(uint16_t) + (int8_t)UINT8_MAX + (UINT64_C(1) << 40 >> 37) + (INFINITY > "
            "FLT_MAX)"),
        10);
}

/* 2049 needs 12 bits, and 257 needs 9. */
static void the_toolkits_headers_can_be_included(void **state) {
    (void)state;
    if (on_stand_in()) skip(); /* toolkit.c compiles them without a GPU */
    static const char source[] = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n" STORE(
        "__half2float(__float2half(2049)) + __bfloat162float(__float2bfloat16(257))");
    assert_false(stores_after_restart(source, 2048 + 256));
    assert_true(stores_after_restart(source, 2048 + 256));
}

static int run_in_folder(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cache_follows_nested_headers),
        cmocka_unit_test(a_header_named_by_a_macro_is_never_stale),
        cmocka_unit_test(a_running_process_sees_a_changed_header),
        cmocka_unit_test(the_c_librarys_headers_can_be_included),
        cmocka_unit_test(the_toolkits_headers_can_be_included),
    };
    return run_gpu_tests(tests);
}

int main(void) {
    if (in_worker_contexts()) return 77; /* which change nothing here */
    if (!mkdtemp(folder) || chdir(folder) || setenv("XDG_CACHE_HOME", folder, 1)) return 1;
    int status = run_in_folder();
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", folder);
    return system(command) ? 1 : status;
}
