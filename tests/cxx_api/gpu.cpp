/* weft::gpu. */
#include "support.hpp"

namespace gpu = weft::gpu;
using floats = std::vector<float>;

static const char source[] = R"(
extern "C" __global__ void add(float *y, const float *x, float scale) {
    y[threadIdx.x] += scale * x[threadIdx.x];
})";

TEST(arrays_are_typed_and_rooted) {
    std::vector<gpu::array<float>> arrays;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): growing moves the arrays
    for (int i = 0; i < 100; i++) arrays.emplace_back(floats{float(i), 1, 2});
    weft_gc_collect();
    weft::check(weft_gc_wait_finalizers());
    for (int i = 0; i < 100; i++) assert_true((arrays[i].download() == floats{float(i), 1, 2}));
    arrays[0].view(1, 2).upload(floats{7, 8});
    assert_true((arrays[0].download() == floats{0, 7, 8}));
    assert_true(gpu::array<double>(5).download() == std::vector<double>(5));
    assert_true(gpu::array<double>(0).download().empty());
    assert_throws(WEFT_EINVAL, arrays[0].view(2, 2));
    assert_throws(WEFT_EINVAL, arrays[0].view(SIZE_MAX / 4 + 1, 1));
    assert_throws(WEFT_ENOMEM, gpu::array<double>(SIZE_MAX / 8 + 2));
}

TEST(tasks_are_ordered_by_what_they_write) {
    const gpu::kernel add(source, "add");
    gpu::array<float> x(2), y(2);
    const gpu::array ones(floats{1, 1});
    for (int round = 0; round < 20; round++) {
        weft::spawn([&] { add({1, 2}, x, ones, 1.F); }).get();
        weft::spawn([&] { add({1, 2}, y.view(0, 2), std::as_const(x).view(0, 2), 1.F); }).get();
    }
    assert_true((y.download() == floats{210, 210}));
}

TEST(a_value_must_have_its_parameters_size) {
    const gpu::kernel add(source, "add");
    gpu::array<float> x(2), y(2);
    assert_throws(WEFT_EINVAL, add({1, 2}, y, x, 0.5));
    assert_non_null(strstr(weft_last_error(), "has 8 bytes, but its parameter has 4"));
    assert_throws(WEFT_EINVAL, add({1, 2}, y, x));
    assert_throws(WEFT_EINVAL, add({1, (1LL << 32) + 2}, y, x, 1.F));
    assert_throws(WEFT_EINVAL, gpu::kernel(source, "subtract"));
}

TEST(callbacks_may_capture_and_throw) {
    const gpu::kernel add(source, "add");
    const gpu::array ones(floats{1, 1});
    gpu::array<float> y(2);
    size_t bytes_each = 400;
    assert_true(add.block_size([&](int threads) { return bytes_each * threads; }) <
                add.block_size());
    assert_throws(1, add.block_size([](int) -> size_t { throw mishap{1}; }));

    assert_throws(2, gpu::graph([&] { add({1, 2}, y, ones, 9.F), throw mishap{2}; }));
    gpu::graph twice([&] { add({1, 2}, y, ones, 2.F); });
    twice();
    twice();
    gpu::sync();
    assert_true((y.download() == floats{4, 4}));
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(arrays_are_typed_and_rooted),
        cmocka_unit_test(tasks_are_ordered_by_what_they_write),
        cmocka_unit_test(a_value_must_have_its_parameters_size),
        cmocka_unit_test(callbacks_may_capture_and_throw),
    };
    if (weft_gpu_available())
        return cmocka_run_group_tests(tests, nullptr, nullptr) || weft_shutdown();
    printf("skipped: %s\n", weft_last_error());
    return 77;
}
