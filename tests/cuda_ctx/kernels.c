/* Compiling, the disk cache, occupancy and launches. */
#include "tests/cuda_ctx/by_hand.h"
#include "tests/cuda_ctx/gpu_test.h"
#include <glob.h>
#include <unistd.h>

static const char source[] =
    "extern \"C\" __global__ void total(float *sums, int offset) {\n"
    "    extern __shared__ float parts[];\n"
    "    float sum = threadIdx.x;\n"
    "    for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);\n"
    "    if (threadIdx.x % 32 == 0) parts[offset + threadIdx.x / 32] = sum;\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x) return;\n"
    "    for (int warp = 1; warp < blockDim.x / 32; warp++) sum += parts[offset + warp];\n"
    "    sums[blockIdx.y * gridDim.x + blockIdx.x] = sum;\n"
    "}\n";

static const weft_gpu_kernel *total(void) {
    const weft_gpu_kernel *kernel = NULL;
    assert_ok(weft_gpu_kernel_get(&kernel, source, "total"));
    return kernel;
}

static void a_block_may_have_all_the_shared_memory(void **state) {
    (void)state;
    weft_gpu_array *sums = floats(6, 0);
    weft_gpu_shape shape = {{3, 2}, {128}, device_info().block_shared_memory};
    int offset = (int)(shape.shared_memory / sizeof(float)) - 4;
    assert_ok(
        weft_gpu_launch(total(), &shape, (weft_gpu_arg[]){{.write = sums}, {.value = &offset}}, 2));
    assert_ok(check_floats(sums, 127 * 64));
}

/* Each block reads its neighbour's shared memory. The stand-in has no clusters, and only checks
 * their size. */
static void blocks_may_form_clusters(void **state) {
    (void)state;
    static const char text[] =
        "extern \"C\" __global__ void neighbours(float *differences) {\n"
        "#ifdef __CUDACC_RTC__\n"
        "    __shared__ int own;\n"
        "    own = blockIdx.x;\n"
        "    __cluster_barrier_arrive();\n"
        "    __cluster_barrier_wait();\n"
        "    int other = *(int *)__cluster_map_shared_rank(&own, __clusterRelativeBlockRank() ^ "
        "1);\n"
        "    differences[blockIdx.x] = (own ^ other) * __clusterSizeInBlocks();\n"
        "    __cluster_barrier_arrive();\n"
        "    __cluster_barrier_wait();\n"
        "#endif\n"
        "}\n";
    const weft_gpu_kernel *kernel = total();
    weft_gpu_shape shape = {{64}, {1}};
    weft_gpu_arg differences = {.write = floats(64, 0)};
    weft_gpu_launch_options options = {sizeof options, .cluster = {2}};
    if (device_info().capability < 90) {
        assert_fails(weft_gpu_launch_with(kernel, &shape, &differences, 1, &options), WEFT_ENOTSUP,
                     "no clusters");
        return;
    }
    assert_ok(weft_gpu_kernel_get(&kernel, text, "neighbours"));
    for (; options.cluster[0] <= 16; options.cluster[0] *= 2) {
        assert_ok(weft_gpu_launch_with(kernel, &shape, &differences, 1, &options));
        if (!on_stand_in()) assert_ok(check_floats(differences.write, (float)options.cluster[0]));
    }
    assert_fails(weft_gpu_launch_with(kernel, &shape, &differences, 1, &options), WEFT_EINVAL,
                 "too large");
    options.cluster[0] = 3;
    assert_fails(weft_gpu_launch_with(kernel, &shape, &differences, 1, &options), WEFT_EINVAL,
                 "3 blocks do not divide the 64");
}

static void a_grid_may_synchronize(void **state) {
    (void)state;
    static const char text[] = "#include <cooperative_groups.h>\n"
                               "extern \"C\" __global__ void reverse(float *values) {\n"
                               "    values[blockIdx.x] = blockIdx.x;\n"
                               "    cooperative_groups::this_grid().sync();\n"
                               "    float other = values[gridDim.x - 1 - blockIdx.x];\n"
                               "    cooperative_groups::this_grid().sync();\n"
                               "    values[blockIdx.x] += other;\n"
                               "}\n";
    if (on_stand_in()) skip();
    unsigned blocks = (unsigned)device_info().multiprocessors;
    const weft_gpu_kernel *kernel;
    weft_gpu_arg values = {.write = floats(blocks, 0)};
    weft_gpu_launch_options options = {sizeof options, .cooperative = true};
    assert_ok(weft_gpu_kernel_get(&kernel, text, "reverse"));
    assert_ok(weft_gpu_launch_with(kernel, &(weft_gpu_shape){{blocks}, {1}}, &values, 1, &options));
    assert_ok(check_floats(values.write, (float)blocks - 1));
}

static void a_cooperative_grid_must_fit(void **state) {
    (void)state;
    weft_gpu_info info = device_info();
    weft_gpu_array *sums = floats(info.multiprocessors, 0);
    weft_gpu_arg args[] = {{.write = sums}, {.value = &(int){0}}};
    weft_gpu_shape shape = {{info.multiprocessors}, {32}, info.block_shared_memory};
    weft_gpu_launch_options options = {sizeof options, .cooperative = true};
    assert_ok(weft_gpu_launch_with(total(), &shape, args, 2, &options));
    assert_ok(check_floats(sums, 31 * 16));
    shape.grid[0]++;
    assert_fails(weft_gpu_launch_with(total(), &shape, args, 2, &options), WEFT_EINVAL,
                 "at the same time");
}

static void bad_launches_are_named(void **state) {
    (void)state;
    weft_gpu_array *sums = floats(1, 0);
    weft_gpu_arg array = {.write = sums}, value = {.value = &(int){0}}, args[] = {array, value};
    weft_gpu_shape shape = {.block = {32}, .shared_memory = 4};
    const weft_gpu_kernel *kernel = total();
    assert_fails(weft_gpu_launch(kernel, &shape, args, 1), WEFT_EINVAL, "takes 2 arguments");
    assert_fails(weft_gpu_launch(kernel, &shape, args, 1000), WEFT_EINVAL, "at most 64");
    assert_fails(weft_gpu_launch(kernel, &shape, (weft_gpu_arg[]){array, array}, 2), WEFT_EINVAL,
                 "no pointer");
    assert_fails(weft_gpu_launch(kernel, &shape, (weft_gpu_arg[]){{0}, value}, 2), WEFT_EINVAL,
                 "argument 0");
    assert_fails(weft_gpu_launch(kernel, &(weft_gpu_shape){.block = {64, 64}}, args, 2),
                 WEFT_EINVAL, "not 4096");
    assert_fails(weft_gpu_launch(kernel, &(weft_gpu_shape){.grid = {1, 70000}}, args, 2),
                 WEFT_EINVAL, "1x70000x1");
    assert_fails(weft_gpu_launch(kernel, &(weft_gpu_shape){.shared_memory = 1 << 30}, args, 2),
                 WEFT_EINVAL, "shared memory");
    assert_ok(weft_gpu_launch(kernel, &shape, args, 2));
    assert_ok(check_floats(sums, 31 * 16));
}

static void bad_texts_are_named(void **state) {
    (void)state;
    const weft_gpu_kernel *kernel;
    assert_fails(weft_gpu_kernel_get(&kernel, source, "absent"), WEFT_EINVAL, "named absent");
    assert_fails(weft_gpu_kernel_get(&kernel, "__global__ void f() { no_such_name++; }", "f"),
                 WEFT_EINVAL, "no_such_name");
}

static void assert_stores(const void *image, size_t size) {
    const weft_gpu_kernel *kernel, *again;
    weft_gpu_array *array = floats(1, 0);
    weft_gpu_arg args[] = {{.write = array}, {.value = &(float){5}}};
    assert_ok(weft_gpu_kernel_load(&kernel, image, size, "store"));
    assert_ok(weft_gpu_kernel_load(&again, image, size, "store"));
    assert_ptr_equal(kernel, again);
    assert_fails(weft_gpu_launch(kernel, &(weft_gpu_shape){0}, args, 1), WEFT_EINVAL, "takes 2");
    assert_ok(weft_gpu_launch(kernel, &(weft_gpu_shape){0}, args, 2));
    assert_ok(check_floats(array, 5));
}

#define STORE "extern \"C\" __global__ void store(float *to, float value) { *to = value; }\n"

/* As an editor on Windows saves it, and followed by what is no part of it. */
static void ptx_is_loaded(void **state) {
    (void)state;
    static const char text[] =
        "\xef\xbb\xbf.version 7.0\r\n.target sm_75\r\n.address_size 64\r\n"
        "//! " STORE ".visible .entry store(.param .u64 to, .param .f32 value) {\r\n"
        "    .reg .u64 a;\r\n    .reg .f32 v;\r\n"
        "    ld.param.u64 a, [to];\r\n    ld.param.f32 v, [value];\r\n"
        "    st.f32 [a], v;\r\n    ret;\r\n}rest";
    int64_t before = stat_of("gpu.compilations") + stat_of("gpu.cache_hits");
    assert_stores(text, strlen(text) - strlen("rest"));
    assert_int_equal(stat_of("gpu.compilations") + stat_of("gpu.cache_hits"), before);
}

static void a_cubin_is_loaded_whole_or_not_at_all(void **state) {
    (void)state;
    size_t size;
    const weft_gpu_kernel *kernel;
    char *image = compile_by_hand(&size, STORE, device_info().capability, "CUBIN");
    assert_stores(image, size);
    assert_fails(weft_gpu_kernel_load(&kernel, image, size / 2, "store"), WEFT_EINVAL, "cut short");
    free(image);
    if (on_stand_in()) return;
    image = compile_by_hand(&size, STORE, device_info().capability < 80 ? 90 : 75, "CUBIN");
    assert_fails(weft_gpu_kernel_load(&kernel, image, size, "store"), WEFT_EINVAL,
                 "on a GPU of sm_");
    free(image);
}

static void bad_images_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {".version 7.0\n.target sm_75\n.address_size 64\n.entry f() { nonsense; }", "line"},
        {"", "not PTX"},
        {"\x1f\x8b\x08", "gzip"},
        {STORE, "weft_gpu_kernel_get"},
        {"\x50\xed\x55\xba\x01", "fatbin of 5 bytes"}};
    const weft_gpu_kernel *kernel;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(weft_gpu_kernel_load(&kernel, cases[i][0], strlen(cases[i][0]), "f"),
                     WEFT_EINVAL, cases[i][1]);
}

static size_t bytes_for_each_thread;

static int use_the_gpu(void *unused) {
    (void)unused;
    weft_gpu_array *array;
    return make_floats(&array, 1, 1) || add(array, array) || check_floats(array, 2);
}

/* It also shows that the callback may collect, use the GPU, and wait for a task that does. */
static size_t shared_memory_for(int block_size) {
    weft_gc_collect();
    if (block_size == 1024 && (use_the_gpu(NULL) || elsewhere(use_the_gpu, NULL))) abort();
    return bytes_for_each_thread * (size_t)block_size;
}

static void occupancy_asks_the_callback(void **state) {
    (void)state;
    unsigned size;
    assert_ok(weft_gpu_occupancy(total(), NULL, &size));
    assert_in_range(size, 128, 1024);
    bytes_for_each_thread = device_info().block_shared_memory / 100;
    assert_ok(weft_gpu_occupancy(total(), shared_memory_for, &size));
    assert_in_range(size, 1, 100);
    bytes_for_each_thread = 1 << 20;
    assert_fails(weft_gpu_occupancy(total(), shared_memory_for, &size), WEFT_EINVAL, "no block");
}

static int print_number(void *number) {
    static const char text[] =
        "extern \"C\" __global__ void say(int number) { printf(\"%d;\", number); }";
    return launch_named(text, "say", (weft_gpu_shape){0}, &(weft_gpu_arg){.value = number}, 1);
}

typedef struct printing {
    weft_job job;
    atomic_bool started;
    int number, error;
} printing;

static void print_in_fork(weft_task *task, weft_job *job) {
    (void)task;
    printing *self = (printing *)job;
    self->started = true;
    self->error = print_number(&self->number);
}

/* An even number is printed by the task itself, and an odd one by a thief. */
static int print_and_sync(int number) {
    if (number % 2 == 0) return print_number(&number) || weft_gpu_sync();
    printing fork = {.number = number};
    weft_fork(weft_self(), &fork.job, print_in_fork);
    while (!fork.started) weft_sleep(100000);
    weft_join(weft_self(), &fork.job);
    return fork.error || weft_gpu_sync();
}

static void a_kernels_output_has_appeared_by_the_next_sync(void **state) {
    (void)state;
    char expected[1024] = "", found[1024] = "";
    FILE *file = tmpfile();
    fflush(stdout);
    int saved = dup(STDOUT_FILENO), error = 0;
    dup2(fileno(file), STDOUT_FILENO);
    for (int number = 0; number < 100 && !error; number++) {
        error = print_and_sync(number);
        printf("synced;");
        fflush(stdout);
        sprintf(expected + strlen(expected), "%d;synced;", number);
    }
    dup2(saved, STDOUT_FILENO);
    close(saved);
    assert_ok(error);
    assert_true(pread(fileno(file), found, sizeof found - 1, 0) > 0);
    assert_string_equal(found, expected);
    fclose(file);
}

static int get_total(int64_t begin, int64_t end, void *kernels) {
    int error = 0;
    for (int64_t i = begin; i < end && !error; i++) {
        weft_sleep(1000000); /* so that ranges are stolen */
        char copy[sizeof source];
        memcpy(copy, source, sizeof source);
        error = weft_gpu_kernel_get((const weft_gpu_kernel **)kernels + i, copy, "total");
    }
    return error;
}

/* Starts afresh, has many tasks ask for the kernel, and returns how often it was compiled. */
static int64_t compilations_after_restart(void **state) {
    const weft_gpu_kernel *kernels[16];
    assert_ok(weft_shutdown());
    int64_t before = stat_of("gpu.compilations");
    assert_ok(weft_for(0, COUNT(kernels), get_total, kernels));
    for (size_t i = 0; i < COUNT(kernels); i++) assert_ptr_equal(kernels[i], total());
    a_block_may_have_all_the_shared_memory(state);
    return stat_of("gpu.compilations") - before;
}

/* 0 if it was found in the cache. */
static int get_from_cache(void) {
    return weft_gpu_kernel_get(&(const weft_gpu_kernel *){0}, STORE, "store") || weft_shutdown() ||
           stat_of("gpu.cache_hits") != 1;
}

/* Processes race to write one entry, and the next finds it whole. */
static void writers_may_race(void **state) {
    (void)state;
    if (in_worker_contexts() || EMULATED) skip(); /* the first changes nothing here */
    char command[512];
    snprintf(
        command, sizeof command,
        "export XDG_CACHE_HOME=$(mktemp -d); trap 'rm -r $XDG_CACHE_HOME' EXIT; run=/proc/%d/exe;"
        "for i in 1 2 3; do $run compile & done; wait; $run compile &&"
        "[ $(ls $XDG_CACHE_HOME/weft/kernels | wc -l) = 1 ]",
        getpid());
    assert_int_equal(system(command), 0);
}

static void a_text_is_compiled_once_and_a_damaged_entry_again(void **state) {
    if (in_worker_contexts()) skip(); /* the next test is for them */
    char folder[] = "/tmp/weft-cache-XXXXXX", pattern[64];
    assert_non_null(mkdtemp(folder));
    assert_ok(weft_shutdown());
    setenv("XDG_CACHE_HOME", folder, 1);
    assert_int_equal(compilations_after_restart(state), 1);
    assert_int_equal(compilations_after_restart(state), 0);

    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/weft/kernels/*", folder);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    char *entry = found.gl_pathv[0];
    FILE *file = fopen(entry, "r+e");
    fseek(file, 200, SEEK_SET);
    fputs("damage", file);
    fclose(file);
    assert_int_equal(compilations_after_restart(state), 1);
    assert_int_equal(truncate(entry, 10), 0);
    assert_int_equal(compilations_after_restart(state), 1);
    assert_int_equal(compilations_after_restart(state), 0);
    assert_ok(weft_configure("kernel_cache", "off"));
    assert_int_equal(compilations_after_restart(state), 1);

    for (; strlen(entry) >= strlen(folder); *strrchr(entry, '/') = '\0')
        assert_true(unlink(entry) == 0 || rmdir(entry) == 0);
    globfree(&found);
}

/* Neither of two goes on before the other has started, so they have a worker each. */
static void *get_beside_another(void *arrived) {
    for (++*(atomic_int *)arrived; *(atomic_int *)arrived < 2;) weft_gc_safepoint();
    const weft_gpu_kernel *kernel = NULL;
    weft_gpu_kernel_get(&kernel, source, "total");
    return (void *)kernel;
}

static void contexts_share_one_compilation(void **state) {
    (void)state;
    if (!in_worker_contexts() || stat_of("sched.threads") < 2) skip();
    assert_ok(weft_configure("kernel_cache", "off"));
    assert_ok(weft_shutdown());
    int64_t before = stat_of("gpu.compilations");
    atomic_int arrived = 0;
    weft_task *tasks[2];
    void *kernels[2];
    for (int i = 0; i < 2; i++) assert_ok(weft_spawn(&tasks[i], get_beside_another, &arrived));
    for (int i = 0; i < 2; i++) assert_ok(weft_wait(tasks[i], &kernels[i]));
    assert_true(kernels[0] == total() && kernels[1] == total());
    assert_int_equal(stat_of("gpu.compilations") - before, 1);
    assert_true(stat_of("gpu.contexts") > 1);
}

int main(int count, char **words) {
    (void)words;
    if (count > 1) return get_from_cache();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_may_have_all_the_shared_memory),
        cmocka_unit_test(blocks_may_form_clusters),
        cmocka_unit_test(a_grid_may_synchronize),
        cmocka_unit_test(a_cooperative_grid_must_fit),
        cmocka_unit_test(bad_launches_are_named),
        cmocka_unit_test(bad_texts_are_named),
        cmocka_unit_test(ptx_is_loaded),
        cmocka_unit_test(a_cubin_is_loaded_whole_or_not_at_all),
        cmocka_unit_test(bad_images_are_named),
        cmocka_unit_test(occupancy_asks_the_callback),
        cmocka_unit_test(a_kernels_output_has_appeared_by_the_next_sync),
        cmocka_unit_test(writers_may_race),
        cmocka_unit_test(a_text_is_compiled_once_and_a_damaged_entry_again),
        cmocka_unit_test(contexts_share_one_compilation),
    };
    return run_gpu_tests(tests);
}
