/* Finding the libraries. Each case lays out links to the stand-ins as some machine has its files,
 * and runs this program there again, since the loader reads its path only as a process starts. */
#include "tests/cuda_ctx/gpu_test.h"
#include <limits.h>
#include <sys/stat.h>

static char root[32], output[16384];

/* Tries the driver, the compiler and cuBLAS, and prints what came of each. */
static int probe(void) {
    weft_gpu_array *array, *sum;
    if (make_floats(&array, 1, 3) || make_floats(&sum, 1, 0) || check_floats(array, 3))
        return puts(weft_last_error()) < 0;
    puts("arrays work");
    puts(add(array, array) || check_floats(array, 6) ? weft_last_error() : "kernels work");
    weft_gpu_product product = {sizeof product, {array}, {array}, {sum}, 1, 1, 1, .alpha = 1};
    puts(weft_gpu_gemm(&product) ? weft_last_error() : "products work");
    const char *source = getenv("PROBE_SOURCE");
    if (source && launch_named(source, "probe", (weft_gpu_shape){0}, NULL, 0))
        puts(weft_last_error());
    return weft_shutdown();
}

static void install(const char *stand_in, const char *as) {
    char from[PATH_MAX], to[PATH_MAX];
    snprintf(from, sizeof from, STAND_IN_DIR "/%s", stand_in);
    snprintf(to, sizeof to, "%s/%s", root, as);
    assert_int_equal(symlink(from, to), 0);
}

static int make_machine(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/weft-machine-XXXXXX");
    if (!mkdtemp(root) || chdir(root) || mkdir("path", 0700) || mkdir("a kit", 0700) ||
        mkdir("a kit/lib", 0700) || mkdir("a kit/lib64", 0700))
        return -1;
    install("libcuda.so.1", "path/libcuda.so.1");
    return 0;
}

static int remove_machine(void **state) {
    (void)state;
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", root);
    return chdir("/") || system(command);
}

static void run_with(const char *variables) {
    char command[512];
    snprintf(command, sizeof command, "LD_LIBRARY_PATH=$PWD/path %s /proc/%d/exe probe 2>&1",
             variables, getpid());
    FILE *pipe = popen(command, "r");
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    if (pclose(pipe)) fail_msg("it failed: %s", output);
}

static void assert_says(const char *words) {
    if (!strstr(output, words)) fail_msg("\"%s\" is not in: %s", words, output);
}

static void each_bad_driver_has_its_own_message(void **state) {
    (void)state;
    run_with("STAND_IN_VERSION=0");
    assert_says("path/libcuda.so.1 is the CUDA toolkit's stub");
    run_with("STAND_IN_VERSION=11080");
    assert_says("is for CUDA 11.8, and Weft needs 12");
    run_with("STAND_IN_DEVICES=0");
    assert_says("finds no GPU");
    run_with("STAND_IN_NO_STREAM_WRITES=1");
    assert_says("cannot open GPU 0: writing a 64-bit value from a stream: not supported");
    run_with("CUDA_VISIBLE_DEVICES=");
    assert_says("finds no GPU, with CUDA_VISIBLE_DEVICES=\"\"");
    assert_int_equal(unlink("path/libcuda.so.1"), 0);
    fclose(fopen("path/libcuda.so.1", "we"));
    run_with("");
    assert_says("driver does not load");
    assert_says("path/libcuda.so.1: file too short");
}

static void the_toolkits_own_stub_is_recognized(void **state) {
    (void)state;
    static const char stub[] = "/usr/local/cuda/lib64/stubs/libcuda.so";
    if (access(stub, R_OK)) skip();
    assert_int_equal(unlink("path/libcuda.so.1") || symlink(stub, "path/libcuda.so.1"), 0);
    run_with("");
    assert_says("stub");
}

/* A toolkit that this machine really has cannot be hidden. */
static void need_no_cuda_12(void) {
    if (access("/usr/local/cuda/lib64/libnvrtc.so.12", F_OK) == 0 ||
        dlopen("libnvrtc.so.12", RTLD_LAZY) || dlopen("libcublas.so.12", RTLD_LAZY))
        skip();
}

static void a_driver_alone_serves_arrays_and_says_where_it_looked(void **state) {
    (void)state;
    need_no_cuda_12();
    install("libcublas.so.13", "path/libcublas.so.13"); /* too new for the driver */
    run_with("STAND_IN_VERSION=12040 CUDA_PATH=/nowhere WEFT_LOG=debug");
    assert_says("arrays work");
    assert_says("no NVRTC for a CUDA 12 driver");
    assert_says("no cuBLAS for a CUDA 12 driver");
    assert_says("tried libcuda.so.1 on the loader's path: opened");
    assert_says("tried /nowhere/lib64/libnvrtc.so.12");
    assert_says("tried /nowhere/lib/libcublas.so.12");
    assert_says("tried libcublas.so.12 on the loader's path");
    assert_says("tried /usr/local/cuda/lib64/libcublas.so.12");
}

static void versioned_files_on_the_path_are_enough(void **state) {
    (void)state;
    install("libcublas.so.13", "path/libcublas.so.12");
    install("libnvrtc.so.13", "path/libnvrtc.so.12");
    run_with("STAND_IN_VERSION=12000");
    assert_says("kernels work\nproducts work");
}

static void cuda_path_comes_first_and_may_be_older_than_the_driver(void **state) {
    (void)state;
    install("libcublas.so.13", "path/libcublas.so.13");
    install("libcublas.so.13", "a kit/lib64/libcublas.so.12");
    install("libnvrtc.so.13", "a kit/lib/libnvrtc.so.13");
    run_with("CUDA_PATH=\"$PWD/a kit/\" WEFT_LOG=debug");
    assert_says("lib64/libcublas.so.12: opened");
    assert_says("lib/libnvrtc.so.13: opened");
    assert_says("lib/libnvrtc-builtins.so.");
    assert_says("kernels work\nproducts work");
}

static void a_library_without_an_entry_is_named(void **state) {
    (void)state;
    install("libnvrtc.so.13", "path/libnvrtc.so.13");
    install("libnvrtc.so.13", "path/libcublas.so.13");
    run_with("");
    assert_says("kernels work");
    assert_says("cuBLAS lacks cublas");
}

static void an_old_gpu_gets_the_libraries_that_still_support_it(void **state) {
    (void)state;
    need_no_cuda_12();
    install("libnvrtc.so.13", "path/libnvrtc.so.13");
    install("libcublas.so.13", "path/libcublas.so.13");
    run_with("STAND_IN_CAPABILITY=70");
    assert_says("cannot compile for a GPU as old as sm_70: install the NVRTC of CUDA 12");

    install("libolder_nvrtc.so.12", "path/libnvrtc.so.12");
    install("libcublas.so.13", "path/libcublas.so.12");
    run_with("STAND_IN_CAPABILITY=61 WEFT_LOG=debug");
    assert_says("libcublas.so.12 on the loader's path: opened");
    assert_says("kernels work\nproducts work");
    run_with("WEFT_LOG=debug");
    assert_says("kernels work\nproducts work");
    assert_null(strstr(output, ".so.12"));
}

static void a_gpu_newer_than_nvrtc_gets_ptx(void **state) {
    (void)state;
    install("libolder_nvrtc.so.12", "a kit/lib/libnvrtc.so.12");
    for (int cached = 0; cached < 2; cached++) {
        run_with("CUDA_PATH=\"$PWD/a kit\" XDG_CACHE_HOME=$PWD STAND_IN_CAPABILITY=120");
        assert_says("kernels work");
    }
    assert_int_equal(system("test -f weft/kernels/compute_80-*"), 0);
}

static void the_toolkits_headers_are_found(void **state) {
    (void)state;
    install("libnvrtc.so.13", "path/libnvrtc.so.13");
    assert_int_equal(
        system("mkdir 'a kit/include' && echo '#error from the kit' >'a kit/include/cuda_fp16.h'"),
        0);
    run_with("CUDA_PATH=\"$PWD/a kit\" PROBE_SOURCE='#include <cuda_fp16.h>'");
    assert_says("from the kit");
}

int main(int count, char **words) {
    (void)words;
    if (count > 1) return probe();
    if (EMULATED) return 77; /* where a program cannot start itself */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_bad_driver_has_its_own_message, make_machine,
                                        remove_machine),
        cmocka_unit_test_setup_teardown(the_toolkits_own_stub_is_recognized, make_machine,
                                        remove_machine),
        cmocka_unit_test_setup_teardown(a_driver_alone_serves_arrays_and_says_where_it_looked,
                                        make_machine, remove_machine),
        cmocka_unit_test_setup_teardown(versioned_files_on_the_path_are_enough, make_machine,
                                        remove_machine),
        cmocka_unit_test_setup_teardown(cuda_path_comes_first_and_may_be_older_than_the_driver,
                                        make_machine, remove_machine),
        cmocka_unit_test_setup_teardown(a_library_without_an_entry_is_named, make_machine,
                                        remove_machine),
        cmocka_unit_test_setup_teardown(an_old_gpu_gets_the_libraries_that_still_support_it,
                                        make_machine, remove_machine),
        cmocka_unit_test_setup_teardown(a_gpu_newer_than_nvrtc_gets_ptx, make_machine,
                                        remove_machine),
        cmocka_unit_test_setup_teardown(the_toolkits_headers_are_found, make_machine,
                                        remove_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
