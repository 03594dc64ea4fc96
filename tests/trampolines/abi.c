/* Arguments and results arrive whole, through every kind of entry. The C compiler built both ends
 * of each call, from the source that generate.c wrote. */
#include "abi_cases.h"
#include "base/util/hash.h"
#include "helpers.h"

abi_value sent[MOST_ARGUMENTS], received[MOST_ARGUMENTS], answer, returned;
void *received_context;

static void structs_are_laid_out_as_the_compiler_does(void **state) {
    (void)state;
    for (const abi_struct *each = abi_structs; each->signature; each++) {
        const weft_ctype *type = weft_signature_result(signature_of(each->signature));
        bool same = type->kind == WEFT_CTYPE_STRUCT && type->size == each->size &&
                    type->alignment == each->alignment && type->count == each->count;
        for (size_t i = 0, offset; same && i < each->count; i++)
            same = weft_ctype_member(type, i, &offset) && offset == each->offsets[i];
        if (!same) fail_msg("%s has another layout", each->signature);
    }
}

static bool equal_but_for_padding(const weft_ctype *type, const unsigned char *left,
                                  const unsigned char *right) {
    if (type->count == 0) return memcmp(left, right, type->size) == 0;
    const weft_ctype *member;
    for (size_t i = 0, offset; (member = weft_ctype_member(type, i, &offset)); i++)
        if (!equal_but_for_padding(member, left + offset, right + offset)) return false;
    return true;
}

/* It writes the result first, which must not disturb the arguments. */
static void handler(const weft_signature *signature, void *result, void *const *arguments,
                    void *context) {
    static const abi_value zero;
    const weft_ctype *type = weft_signature_result(signature);
    bool as_promised =
        (uintptr_t)result % type->alignment == 0 && !memcmp(result, &zero, type->size);
    memcpy(result, &answer, type->size);
    for (size_t i = 0; (type = weft_signature_argument(signature, i)); i++) {
        as_promised &= (uintptr_t)arguments[i] % type->alignment == 0;
        memcpy(&received[i], arguments[i], type->size);
    }
    if (as_promised) received_context = context;
}

/* What should arrive starts as the opposite of what is sent. */
static void scramble(abi_value *from, abi_value *to) {
    static uint64_t seed = 1;
    for (size_t i = 0; i < MOST_BYTES; i += 8) {
        uint64_t word = weft__random(&seed), opposite = ~word;
        memcpy(from->bytes + i, &word, 8);
        memcpy(to->bytes + i, &opposite, 8);
    }
}

static void check_call(const abi_call *call, weft_fn code, void *context, unsigned flags) {
    const weft_signature *signature = signature_of(call->signature);
    size_t count = weft_signature_count(signature);
    for (size_t i = 0; i < count; i++) scramble(&sent[i], &received[i]);
    scramble(&answer, &returned);
    received_context = NULL;
    call->caller(code);
    if (received_context != context)
        fail_msg("%s, flags %u: the context did not arrive", call->signature, flags);
    for (size_t i = 0; i < count; i++)
        if (!equal_but_for_padding(weft_signature_argument(signature, i), sent[i].bytes,
                                   received[i].bytes))
            fail_msg("%s, flags %u: argument %zu changed", call->signature, flags, i);
    if (!equal_but_for_padding(weft_signature_result(signature), answer.bytes, returned.bytes))
        fail_msg("%s, flags %u: the result changed", call->signature, flags);
}

/* A managed entry goes another way on a thread that it has to attach. */
static void calls_arrive_whole(void **state) {
    (void)state;
    static void *context;
    context = weft_gc_alloc_data(16);
    for (const abi_call *call = abi_calls; call->signature; call++) {
        for (unsigned flags = 0; flags <= (WEFT_CFUNCTION_RAW | WEFT_CFUNCTION_HANDLER); flags++) {
            weft_fn target = flags & WEFT_CFUNCTION_HANDLER ? (weft_fn)handler : call->target;
            weft_fn codes[] = {cfunction_of(call->signature, target, context, flags),
                               tied_of(call->signature, target, context, flags)};
            for (int i = 0; i < 2; i++) check_call(call, codes[i], context, flags);
            assert_ok(weft_thread_detach());
            for (int i = 0; i < 2; i++) check_call(call, codes[i], context, flags);
            assert_ok(weft_cfunction_free(codes[0]));
        }
    }
    weft_gc_keep_alive(context);
}

typedef struct largest {
    uint8_t bytes[65536];
} largest;

static largest reverse(largest forwards, const uint8_t *step) {
    largest backwards;
    for (size_t i = 0; i < sizeof forwards; i++)
        backwards.bytes[i] = (uint8_t)(forwards.bytes[sizeof forwards - 1 - i] + *step);
    return backwards;
}

static void the_largest_struct_passes_both_ways(void **state) {
    (void)state;
    static largest forwards;
    for (size_t i = 0; i < sizeof forwards; i++) forwards.bytes[i] = (uint8_t)(i % 251);
    uint8_t step = 3;
    weft_fn code = cfunction_of("{u8[65536]}({u8[65536]})", (weft_fn)reverse, &step, 0);
    largest seen = ((largest(*)(largest))code)(forwards), expected = reverse(forwards, &step);
    assert_memory_equal(&seen, &expected, sizeof seen);
    assert_ok(weft_cfunction_free(code));
}

static uintptr_t misalignment(void) { return (uintptr_t)__builtin_frame_address(0) % 16; }

static void the_stack_is_aligned_for_the_target(void **state) {
    (void)state;
    typedef uintptr_t eleven(long, long, long, long, long, long, long, long, long, long, long);
    char text[64] = "u64(i64", *end = strchr(text, '\0');
    for (int count = 1; count <= 11; count++, end = stpcpy(end, ",i64")) {
        stpcpy(end, ")");
        weft_fn code = cfunction_of(text, (weft_fn)misalignment, NULL, 0);
        assert_int_equal(((eleven *)code)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), 0);
        assert_ok(weft_cfunction_free(code));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_are_laid_out_as_the_compiler_does),
        cmocka_unit_test(calls_arrive_whole),
        cmocka_unit_test(the_largest_struct_passes_both_ways),
        cmocka_unit_test(the_stack_is_aligned_for_the_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
