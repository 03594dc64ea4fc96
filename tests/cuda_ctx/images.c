/* Reading what NVIDIA's compiler makes, which needs its library but no GPU. */
#include "base/util/hash.h"
#include "cuda_ctx/compiler/image.h"
#include "tests/cuda_ctx/by_hand.h"

static const char source[] =
    "struct large { char bytes[5000]; };\n"
    "extern \"C\" __global__ void f(float *a, int b, double c) { a[b] = c; }\n"
    "extern \"C\" __global__ void ff() {}\n"
    "extern \"C\" __global__ void g(char *a, large b) { *a = b.bytes[9]; }\n";

static void parameters_are_counted(void **state) {
    (void)state;
    static const char *const kinds[] = {"CUBIN", "PTX"};
    for (int i = 0; i < 4; i++) {
        size_t size;
        char *image = compile_by_hand(&size, source, i < 2 ? 75 : 90, kinds[i % 2]);
        assert_ok(weft__image_check(image, size));
        assert_int_equal(weft__image_parameter_count(image, "f"), 3);
        assert_int_equal(weft__image_parameter_count(image, "ff"), 0);
        assert_int_equal(weft__image_parameter_count(image, "g"), 2);
        assert_int_equal(weft__image_parameter_count(image, "absent"), -1);
        free(image);
    }
    assert_int_equal(
        weft__image_parameter_count(".entry f(.param .u64 a /* ) */, .param .u8 b)", "f"), -1);
}

/* The sanitizers watch that nothing past the end is read. */
static void damage_is_refused_or_harmless(void **state) {
    (void)state;
    size_t size;
    char *whole = compile_by_hand(&size, source, 90, "CUBIN");
    uint64_t random = 1;
    for (int round = 0; round < 2000; round++) {
        size_t kept = round % 2 ? size : weft__random(&random) % size;
        char *image = memcpy(calloc(1, kept + 1), whole, kept);
        for (int i = 0; kept == size && i < 40; i++)
            image[4 + weft__random(&random) % (size - 4)] = (char)weft__random(&random);
        if (weft__image_check(image, kept) == 0) {
            assert_int_equal(kept, size);
            weft__image_parameter_count(image, "f");
        }
        free(image);
    }
    free(whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_are_counted),
        cmocka_unit_test(damage_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
