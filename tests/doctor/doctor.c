/* The command on sound and broken machines. The stand-in shows no GPU unless a case asks for one.
 */
#include "tests/train/harness.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#if ON_WINDOWS
#define DRIVER "nvcuda.dll"
#else
#define DRIVER "libcuda.so.1"
#endif

static json_t *report;

static void examine(int status, const char *before, const char *options) {
    const outcome *result = shell("%s weft doctor --json %s", before, options);
    if (result->status != status)
        fail_msg("status %d: %s%s", result->status, result->out, result->err);
    json_error_t error;
    json_decref(report);
    report = json_loads(result->out, JSON_REJECT_DUPLICATES, &error);
    if (!report) fail_msg("%s in %s", error.text, result->out);
    assert_ptr_equal(json_object_get(report, "ok"), json_boolean(status == 0));
}

static json_t *at(const char *section, const char *group, const char *key) {
    json_t *found = json_object_get(json_object_get(report, section), group);
    if (key) found = json_object_get(found, key);
    if (!found) fail_msg("there is no %s.%s.%s", section, group, key ? key : "");
    return found;
}

static void assert_has(const json_t *text, const char *words) {
    const char *whole = json_is_string(text) ? json_string_value(text) : "no string";
    if (!strstr(whole, words)) fail_msg("\"%s\" is not in: %s", words, whole);
}

static void assert_check(const char *name, const char *status, const char *words) {
    if (words) assert_has(at("checks", name, "message"), words);
    assert_has(at("checks", name, "status"), status);
    bool advised = !strcmp(status, "failed") || !strcmp(status, "warning");
    assert_int_equal(json_is_string(at("checks", name, "advice")), advised);
}

/* Scripts depend on these, so none may go or change its type. */
static const char *const numbers[] = {"cpu.online_processors",
                                      "cpu.processors",
                                      "cpu.cores",
                                      "cpu.numa_nodes",
                                      "cpu.cgroup_quota",
                                      "cpu.l1_data_cache_size",
                                      "cpu.l2_cache_size",
                                      "cpu.l3_cache_size",
                                      "cpu.l3_caches",
                                      "memory.physical",
                                      "memory.cgroup_limit",
                                      "memory.address_space_limit",
                                      "memory.page_size",
                                      "memory.mapping_limit",
                                      "cfunction.block_size",
                                      "gpu.devices",
                                      "gpu.device",
                                      "gpu.device_memory",
                                      "gpu.device_capability",
                                      NULL};
static const char *const texts[] = {"runtime.version",
                                    "runtime.build",
                                    "runtime.system",
                                    "runtime.kernel_version",
                                    "runtime.libc_version",
                                    "runtime.architecture",
                                    "cpu.model",
                                    "memory.allocator",
                                    "memory.jemalloc_version",
                                    "memory.guard_pages",
                                    "cfunction.mapping",
                                    "gpu.driver_path",
                                    "gpu.driver_cuda_version",
                                    "gpu.device_name",
                                    "gpu.nvrtc_path",
                                    "gpu.nvrtc_version",
                                    "gpu.cublas_path",
                                    "gpu.cublas_version",
                                    NULL};

static int assert_facts(const char *const *keys, json_type type) {
    int count = 0;
    for (; keys[count]; count++) {
        char topic[16];
        int length = (int)strcspn(keys[count], ".");
        snprintf(topic, sizeof topic, "%.*s", length, keys[count]);
        const json_t *value = at("facts", topic, keys[count] + length + 1);
        if (json_is_null(value))
            assert_true(json_string_length(at("reasons", keys[count], NULL)) > 0);
        else
            assert_int_equal(json_typeof(value), type);
    }
    return count;
}

static int count_fact(const weft_fact *fact, void *count) {
    (void)fact;
    ++*(int *)count;
    return 0;
}

static int assert_all_facts(void) {
    return assert_facts(numbers, JSON_INTEGER) + assert_facts(texts, JSON_STRING);
}

static void a_sound_machine_passes_every_check(void **state) {
    (void)state;
    examine(0, "STAND_IN_DEVICES=2 WEFT_GPU_DEVICE=1", "--timeout 100");
    const char *names[] = {"settings",   "scheduler", "io",    "collector",
                           "cfunctions", "gpu",       "nvrtc", "cublas"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) assert_check(names[i], "ok", NULL);
    assert_all_facts();
    assert_has(at("facts", "memory", "allocator"),
               SANITIZED || ON_WINDOWS || ON_MUSL ? "system" : "jemalloc");
    assert_has(at("facts", "gpu", "driver_path"), "stand_in/lib/" DRIVER);
    assert_has(at("facts", "gpu", "driver_cuda_version"), "13.0");
    assert_has(at("facts", "gpu", "cublas_version"), "13.0.1");
    assert_int_equal(json_integer_value(at("facts", "gpu", "devices")), 2);
    assert_int_equal(json_integer_value(at("facts", "gpu", "device")), 1);
    assert_shell("test ! -e cache");
}

static void having_no_gpu_is_no_failure(void **state) {
    (void)state;
    examine(0, "", "");
    assert_check("gpu", "skipped", "finds no GPU");
    assert_check("nvrtc", "skipped", NULL);
    assert_true(json_is_integer(at("facts", "gpu", "devices")));
    assert_all_facts();
    if (shell("/sbin/ldconfig -p | grep -F libcuda.so.1")->status == 0) return;
    examine(0, "LD_LIBRARY_PATH=", "");
    assert_check("gpu", "skipped", "no NVIDIA driver");
    assert_has(at("reasons", "gpu.driver_path", NULL), DRIVER);
    assert_all_facts();
}

static void a_bad_driver_is_named(void **state) {
    (void)state;
    examine(0, "STAND_IN_VERSION=0", "");
    assert_check("gpu", "warning", "stub");
    examine(1, "STAND_IN_VERSION=11080", "");
    assert_check("gpu", "failed", "Weft needs 12");
    assert_has(at("facts", "gpu", "driver_cuda_version"), "11.8");
    examine(1, "STAND_IN_INIT_RESULT=803", "");
    assert_check("gpu", "failed", "803");
    assert_true(json_is_null(at("facts", "gpu", "devices")));
    assert_shell("mkdir \"$(printf 'a\\377\"')\" && cd a* && touch libcuda.so.1");
    examine(1, "LD_LIBRARY_PATH=$(echo a*)", "");
    assert_check("gpu", "failed", "a\uFFFD\"/libcuda.so.1: file too short");
}

static void a_missing_library_is_a_warning(void **state) {
    (void)state;
    examine(0, "STAND_IN_DEVICES=1 STAND_IN_VERSION=12040", "--timeout 100");
    if (!json_is_null(at("facts", "gpu", "nvrtc_path")) ||
        !json_is_null(at("facts", "gpu", "cublas_path")))
        skip(); /* this machine really has CUDA 12 */
    assert_check("gpu", "ok", NULL);
    assert_check("nvrtc", "warning", "CUDA_PATH");
    assert_check("cublas", "warning", "CUDA_PATH");
    assert_has(at("reasons", "gpu.cublas_path", NULL), "/usr/local/cuda/lib64/libcublas.so.12");
}

static void it_outlives_a_check(void **state) {
    (void)state;
    examine(1, "trap '' CHLD; LD_LIBRARY_PATH='" BROKEN "'", "");
    assert_check("gpu", "failed", "signal 6");
    assert_check("collector", "ok", NULL);
    examine(1, "LD_LIBRARY_PATH='" BROKEN "'", "2>&-");
    examine(1, "BROKEN_DRIVER=exit LD_LIBRARY_PATH='" BROKEN "'", "");
    assert_check("gpu", "failed", "exited early");
    examine(1, "BROKEN_DRIVER=hang LD_LIBRARY_PATH='" BROKEN "'", "--TIMEOUT=1");
    assert_check("gpu", "failed", "not finished after 1 s");
}

static void it_reports_when_resources_are_short(void **state) {
    (void)state;
    if (SANITIZED) skip(); /* they need both for themselves */
    examine(1, "ulimit -v 200000; WEFT_THREADS=1000", "");
    assert_check("scheduler", "failed", "cannot start worker");
    assert_int_equal(json_integer_value(at("facts", "memory", "address_space_limit")),
                     200000 << 10);
    examine(1, "exec 3</dev/null 4<&-; ulimit -n 5;", "");
    assert_check("io", "failed", strerror(EMFILE));
    examine(1, "ulimit -v 400000; LD_LIBRARY_PATH='" BROKEN "'", "");
    assert_check("gpu", "failed", "does not load");
    assert_true(json_is_null(at("facts", "gpu", "devices")));
    assert_shell("(ulimit -f 0; weft doctor) | grep -q 'cfunctions .*File too large'");
}

static void bad_variables_are_named_and_the_rest_goes_on(void **state) {
    (void)state;
    /* A lone byte, a surrogate, a long form, one beyond Unicode, a cut one, and then sound ones. */
    examine(
        1,
        "WEFT_THREADS=$(printf '\\377 \\355\\240\\200 \\300\\200 \\364\\220\\200\\200 \\342\\202 "
        "\\033\\\\\\n\\360\\237\\230\\200') WEFT_LOG=%s WEFT_HEAP_LIMIT=' 1.5 gb ' "
        "WEFT_GC_VERIFY=True",
        "");
    assert_check("settings", "failed", "WEFT_THREADS is");
    assert_check("settings", "failed", "WEFT_LOG is \"%s\"");
    assert_has(at("settings", "threads", "error"), "\uFFFD \033\\\n\U0001F600");
    assert_has(at("settings", "threads", "value"), "auto");
    assert_true(json_integer_value(at("settings", "threads", "number")) > 0);
    assert_has(at("settings", "heap_limit", "origin"), "environment");
    assert_int_equal(json_integer_value(at("settings", "heap_limit", "number")), 3LL << 29);
    assert_has(at("settings", "gc_verify", "value"), "on");
    assert_check("scheduler", "ok", NULL);

    const outcome *text = shell("WEFT_THREADS=$(printf '\\033[2J') weft doctor");
    assert_non_null(strstr(text->out, "FAILED: WEFT_THREADS is \"\\x1b[2J\""));
    assert_non_null(strstr(text->out, "\n1 check failed.\n"));
}

static void a_misspelled_variable_is_pointed_out(void **state) {
    (void)state;
    examine(0, "weft_log=info WEFT_HEAPLIMIT=1G WEFT_NUM_THREADS=2 WEFT_COLOR=1", "");
    assert_check("settings", "warning", "weft_log is not a setting; did you mean WEFT_LOG?");
    assert_check("settings", "warning",
                 "WEFT_HEAPLIMIT is not a setting; did you mean WEFT_HEAP_LIMIT?");
    assert_check("settings", "warning",
                 "WEFT_NUM_THREADS is not a setting; did you mean WEFT_THREADS?");
    examine(0, "WEFT_COLOR=1", "");
    json_t *unknown = json_array_get(json_object_get(report, "unknown_variables"), 0);
    assert_has(json_object_get(unknown, "name"), "WEFT_COLOR");
    assert_true(json_is_null(json_object_get(unknown, "suggestion")));
}

static void a_wrong_command_line_is_refused(void **state) {
    (void)state;
    assert_refused(shell("weft doctor --jsn"), 2, "'--jsn'");
    assert_refused(shell("weft doctor --timeout"), 2, "seconds");
    assert_refused(shell("weft doctor --timeout 0"), 2, "\"0\"");
    assert_refused(shell("weft doctor >/dev/full"), 1, "cannot write");
    assert_shell("weft doctor --help | grep -q json");
}

static void it_shows_every_fact_of_the_library(void **state) {
    (void)state;
    int count = 0;
    examine(0, "", "");
    assert_ok(weft_facts_visit(NULL, count_fact, &count));
    assert_int_equal(assert_all_facts(), count);
}

int main(void) {
    setenv("STAND_IN_DEVICES", "0", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_machine_passes_every_check),
        cmocka_unit_test(having_no_gpu_is_no_failure),
        cmocka_unit_test(a_bad_driver_is_named),
        cmocka_unit_test(a_missing_library_is_a_warning),
        cmocka_unit_test(it_outlives_a_check),
        cmocka_unit_test(it_reports_when_resources_are_short),
        cmocka_unit_test(bad_variables_are_named_and_the_rest_goes_on),
        cmocka_unit_test(a_misspelled_variable_is_pointed_out),
        cmocka_unit_test(a_wrong_command_line_is_refused),
        cmocka_unit_test(it_shows_every_fact_of_the_library),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    json_decref(report);
    return failed;
}
