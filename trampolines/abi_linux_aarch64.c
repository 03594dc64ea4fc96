/* Where the procedure call standard for AArch64 (AAPCS64) puts arguments and results. */
#include "trampolines/abi.h"

enum { REGISTERS = 8, MOST_WORDS = 2, MOST_FLOATS = 4 };

/* The number of floats in a type that consists of one to four floats of the same size: a float, or
 * a homogeneous floating-point aggregate. 0 for any other type. */
static uint32_t count_floats(const weft_ctype *type) {
    weft_ctype_kind kind = weft__ctype_kind_at(type, 0);
    size_t count = type->size / (kind == WEFT_CTYPE_F32 ? 4 : 8);
    if (!weft__kind_is_float(kind) || count > MOST_FLOATS) return 0;
    for (size_t byte = 0; byte < type->size; byte++)
        if (weft__ctype_kind_at(type, byte) != kind) return 0;
    return (uint32_t)count;
}

static bool goes_by_pointer(const weft_ctype *type) {
    return !count_floats(type) && weft__ctype_words(type) > MOST_WORDS;
}

void weft__abi_place_result(weft__layout *layout, weft__value *result) {
    (void)layout;
    if (goes_by_pointer(result->type))
        result->place = (weft__place){WEFT__FRAME_RESULT_POINTER, .is_pointer = true};
    else
        weft__abi_place_argument(&(weft__layout){0}, result);
}

void weft__abi_place_argument(weft__layout *layout, weft__value *argument) {
    weft__place *place = &argument->place;
    *place = (weft__place){.is_pointer = goes_by_pointer(argument->type)};
    uint32_t words = place->is_pointer ? 1 : (uint32_t)weft__ctype_words(argument->type);
    uint32_t floats = count_floats(argument->type), needed = floats ? floats : words;
    uint32_t *taken = floats ? &layout->float_registers : &layout->integer_registers;
    if (*taken + needed > REGISTERS) {
        *taken = REGISTERS; /* no later argument may use those that are left */
        place->offset = WEFT__FRAME_STACK(layout->stack_words);
        layout->stack_words += words;
        return;
    }
    place->offset = floats ? WEFT__FRAME_FLOAT(*taken) : WEFT__FRAME_INTEGER(*taken);
    *taken += needed;
    if (floats > words) { /* each f32 has a register to itself */
        place->piece_size = 4;
        place->stride = 8;
    }
}
