/* Where Windows puts arguments and results, as in Microsoft's "x64 calling convention".
 *
 * Each argument takes one position. The first four positions are each an integer or a vector
 * register, and the others are words on the stack. The general entry stores the four integer
 * registers in the space that the caller leaves for them, so position n is stack word n of the
 * frame. `stack_words` counts the positions, and the layout's other fields stay 0. */
#include "trampolines/abi.h"

enum { IN_REGISTERS = 4 };

/* A struct of any other size is passed as a pointer to a copy. */
static bool fits_word(const weft_ctype *type) {
    return type->size <= 8 && (type->size & (type->size - 1)) == 0;
}

/* The callee must also return a hidden pointer, which the entry does by starting with the first
 * argument as the result. */
void weft__abi_place_result(weft__layout *layout, weft__value *result) {
    if (weft__kind_is_float(result->type->kind))
        result->place = (weft__place){WEFT__FRAME_FLOAT(0)};
    else if (fits_word(result->type))
        result->place = (weft__place){WEFT__FRAME_INTEGER(0)};
    else
        result->place = (weft__place){WEFT__FRAME_STACK(layout->stack_words++), .is_pointer = true};
}

void weft__abi_place_argument(weft__layout *layout, weft__value *argument) {
    uint32_t position = layout->stack_words++;
    bool is_in_vector = weft__kind_is_float(argument->type->kind) && position < IN_REGISTERS;
    argument->place =
        (weft__place){is_in_vector ? WEFT__FRAME_FLOAT(position) : WEFT__FRAME_STACK(position),
                      .is_pointer = !fits_word(argument->type)};
}

unsigned weft__abi_pool(const weft__layout *layout) {
    return layout->stack_words < IN_REGISTERS ? layout->stack_words : WEFT__PLAIN_POOL;
}

weft_fn weft__abi_managed_entry(const weft__layout *layout, weft_ctype_kind result) {
    (void)layout, (void)result;
    return weft__abi_general;
}
