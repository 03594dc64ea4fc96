/* Arguments and results arrive whole, for every kind of entry. The compiler makes both ends of a
 * few calls; libffi, which knows the ABI by itself, makes both ends of many random ones. */
#include "base/random.h"
#include "helpers.h"
#include <execinfo.h>
#include <ffi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_ARGUMENTS = 127, RANDOM_SIGNATURES = 3000 };

static const unsigned both_kinds[] = {0, WEFT_CFUNCTION_RAW};

static int compare(const int *a, const int *b, const int *direction) {
    return *direction * ((*a > *b) - (*a < *b));
}

static void qsort_takes_a_closure(void **state) {
    (void)state;
    for (int kind = 0; kind < 2; kind++) {
        int descending = -1, numbers[] = {2, 5, 1, 4, 3}, sorted[] = {5, 4, 3, 2, 1};
        weft_fn code =
            cfunction_of("i32(ptr,ptr)", (weft_fn)compare, &descending, both_kinds[kind]);
        qsort(numbers, 5, sizeof *numbers, (int (*)(const void *, const void *))code);
        assert_memory_equal(numbers, sorted, sizeof sorted);
        assert_ok(weft_cfunction_free(code));
    }
}

/* Two integers and a float spill to the stack. printf needs the stack aligned. */
static float describe(int8_t a, uint8_t b, float c, int16_t d, uint16_t e, int32_t f, uint32_t g,
                      double h, double i, double j, double k, double l, double m, double n,
                      int64_t o, float p, int8_t q, char *text) {
    snprintf(text, 200, "%d %d %g %d %d %d %u %g %g %g %g %g %g %g %lld %g %d", a, b, c, d, e, f, g,
             h, i, j, k, l, m, n, (long long)o, p, q);
    return c + p;
}

static void compiled_code_passes_arguments_on_the_stack(void **state) {
    (void)state;
    typedef float type(int8_t, uint8_t, float, int16_t, uint16_t, int32_t, uint32_t, double, double,
                       double, double, double, double, double, int64_t, float, int8_t);
    for (int kind = 0; kind < 2; kind++) {
        char text[200];
        weft_fn code =
            cfunction_of("f32(i8,u8,f32,i16,u16,i32,u32,f64,f64,f64,f64,f64,f64,f64,i64,f32,i8)",
                         (weft_fn)describe, text, both_kinds[kind]);
        float sum = ((type *)code)(-1, 255, 0.5F, -300, 65535, -7, UINT32_MAX, 1, 2, 3, 4, 5, 6, 7,
                                   INT64_MIN, 0.25F, -128);
        assert_true(sum == 0.75F);
        assert_string_equal(
            text,
            "-1 255 0.5 -300 65535 -7 4294967295 1 2 3 4 5 6 7 -9223372036854775808 0.25 -128");
        assert_ok(weft_cfunction_free(code));
    }
}

static void *outermost_frame(void) {
    void *frames[64];
    return frames[backtrace(frames, 64) - 1];
}

static void the_unwinder_passes_through(void **state) {
    (void)state;
    for (int kind = 0; kind < 2; kind++) {
        weft_fn code = cfunction_of("ptr(i64,i64,i64,i64,i64,i64,i64)", (weft_fn)outermost_frame,
                                    NULL, both_kinds[kind]);
        void *seen =
            ((void *(*)(long, long, long, long, long, long, long))code)(1, 2, 3, 4, 5, 6, 7);
        assert_ptr_equal(seen, outermost_frame());
        assert_ok(weft_cfunction_free(code));
    }
}

/* Integers, then floats, then void. */
enum { INTEGER_TYPES = 9, FLOAT_TYPES = 2, TYPES = 12 };
static const struct {
    const char *name;
    ffi_type *type;
} types[TYPES] = {{"i8", &ffi_type_sint8},   {"i16", &ffi_type_sint16}, {"i32", &ffi_type_sint32},
                  {"i64", &ffi_type_sint64}, {"u8", &ffi_type_uint8},   {"u16", &ffi_type_uint16},
                  {"u32", &ffi_type_uint32}, {"u64", &ffi_type_uint64}, {"ptr", &ffi_type_pointer},
                  {"f32", &ffi_type_float},  {"f64", &ffi_type_double}, {"void", &ffi_type_void}};

typedef struct random_call {
    char text[8 + 4 * MOST_ARGUMENTS];
    unsigned count;
    ffi_type *result_type, *argument_types[MOST_ARGUMENTS + 1];
    uint64_t result, sent[MOST_ARGUMENTS + 1], received[MOST_ARGUMENTS + 1];
} random_call;

/* The share of floats varies, so that either kind of register may run out first. */
static void draw(random_call *call, unsigned count, uint64_t *seed) {
    uint64_t result = weft__random(seed) % TYPES, floats_in_four = weft__random(seed) % 5;
    *call = (random_call){.count = count, types[result].type, .result = weft__random(seed)};
    char *end = stpcpy(stpcpy(call->text, types[result].name), "(");
    for (unsigned i = 0; i < count; i++) {
        uint64_t type = weft__random(seed) % 4 < floats_in_four
                            ? INTEGER_TYPES + weft__random(seed) % FLOAT_TYPES
                            : weft__random(seed) % INTEGER_TYPES;
        end = stpcpy(stpcpy(end, i ? "," : ""), types[type].name);
        call->argument_types[i] = types[type].type;
        call->sent[i] = weft__random(seed);
    }
    stpcpy(end, ")");
    call->argument_types[count] = &ffi_type_pointer;
    call->sent[count] = (uintptr_t)weft_gc_alloc_data(16); /* the context */
}

static void receive(ffi_cif *interface, void *result, void **arguments, void *data) {
    random_call *call = data;
    for (unsigned i = 0; i < interface->nargs; i++)
        memcpy(&call->received[i], arguments[i], interface->arg_types[i]->size);
    if (interface->rtype != &ffi_type_void) memcpy(result, &call->result, sizeof call->result);
}

static void call_and_compare(random_call *call, weft_fn code) {
    ffi_cif interface;
    assert_int_equal(ffi_prep_cif(&interface, FFI_DEFAULT_ABI, call->count, call->result_type,
                                  call->argument_types),
                     FFI_OK);
    void *arguments[MOST_ARGUMENTS];
    for (unsigned i = 0; i < call->count; i++) arguments[i] = &call->sent[i];
    uint64_t result = 0;
    memset(call->received, 0, sizeof call->received);
    ffi_call(&interface, code, &result, arguments);
    for (unsigned i = 0; i <= call->count; i++)
        if (memcmp(&call->sent[i], &call->received[i], call->argument_types[i]->size) != 0)
            fail_msg("%s: argument %u changed", call->text, i);
    if (call->result_type != &ffi_type_void &&
        memcmp(&result, &call->result, call->result_type->size) != 0)
        fail_msg("%s: the result changed", call->text);
}

static void random_signatures_agree_with_libffi(void **state) {
    (void)state;
    static random_call call;
    void *target;
    ffi_closure *closure = ffi_closure_alloc(sizeof *closure, &target);
    uint64_t seed = 1;
    for (unsigned i = 0; i < RANDOM_SIGNATURES; i++) {
        draw(&call, i % 4 ? i / 4 % 20 : i / 4 % (MOST_ARGUMENTS + 1), &seed);
        ffi_cif interface;
        assert_int_equal(ffi_prep_cif(&interface, FFI_DEFAULT_ABI, call.count + 1, call.result_type,
                                      call.argument_types),
                         FFI_OK);
        assert_int_equal(ffi_prep_closure_loc(closure, &interface, receive, &call, target), FFI_OK);
        void *context = (void *)call.sent[call.count];
        for (int kind = 0; kind < 2; kind++) {
            weft_fn code = cfunction_of(call.text, (weft_fn)target, context, both_kinds[kind]);
            call_and_compare(&call, code);
            assert_ok(weft_cfunction_free(code));
            assert_ok(weft_cfunction_tie(&code, signature_of(call.text), (weft_fn)target, context,
                                         both_kinds[kind]));
            call_and_compare(&call, code);
        }
        weft_gc_keep_alive(context);
    }
    ffi_closure_free(closure);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qsort_takes_a_closure),
        cmocka_unit_test(compiled_code_passes_arguments_on_the_stack),
        cmocka_unit_test(the_unwinder_passes_through),
        cmocka_unit_test(random_signatures_agree_with_libffi),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
