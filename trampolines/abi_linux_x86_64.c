/* Where the System V ABI for x86-64 puts arguments and results (its section 3.2.3). */
#include "trampolines/abi.h"

enum { INTEGER_REGISTERS = 6, FLOAT_REGISTERS = 8, MOST_WORDS = 2 };

static bool is_float_word(const weft_ctype *type, size_t word) {
    for (size_t byte = 8 * word; byte < 8 * word + 8 && byte < type->size; byte++) {
        weft_ctype_kind kind = weft__ctype_kind_at(type, byte);
        if (kind != WEFT_CTYPE_VOID && !weft__kind_is_float(kind)) return false;
    }
    return true;
}

/* Each eightbyte of the value goes in the next register of its class, integer or SSE. If any of
 * them finds no register, the whole value goes in memory, and this returns false. */
static bool take_registers(weft__layout *layout, weft__value *value) {
    size_t words = weft__ctype_words(value->type);
    if (words > MOST_WORDS) return false;
    weft__layout after = *layout;
    uint32_t offsets[MOST_WORDS] = {0};
    for (size_t index = 0; index < words; index++)
        offsets[index] = is_float_word(value->type, index)
                             ? WEFT__FRAME_FLOAT(after.float_registers++)
                             : WEFT__FRAME_INTEGER(after.integer_registers++);
    if (after.integer_registers > INTEGER_REGISTERS || after.float_registers > FLOAT_REGISTERS)
        return false;
    *layout = after;
    value->place = (weft__place){offsets[0]};
    if (words == 2 && offsets[1] != offsets[0] + 8) {
        value->place.piece_size = 8;
        value->place.stride = (int16_t)(offsets[1] - offsets[0]);
    }
    return true;
}

/* A large result is returned through a pointer that the caller passes as a hidden first argument.
 * The callee must also return that pointer, which happens because it stays in the first word of the
 * frame. */
void weft__abi_place_result(weft__layout *layout, weft__value *result) {
    if (take_registers(&(weft__layout){0}, result)) return;
    result->place =
        (weft__place){WEFT__FRAME_INTEGER(layout->integer_registers++), .is_pointer = true};
}

void weft__abi_place_argument(weft__layout *layout, weft__value *argument) {
    if (take_registers(layout, argument)) return;
    argument->place = (weft__place){WEFT__FRAME_STACK(layout->stack_words)};
    layout->stack_words += weft__ctype_words(argument->type);
}
