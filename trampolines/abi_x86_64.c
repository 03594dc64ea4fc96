/* Where the System V ABI for x86-64 puts a signature's arguments (its section 3.2.3). */
#include "trampolines/abi.h"
#include "trampolines/signature.h"

enum { INTEGER_REGISTERS = 6, FLOAT_REGISTERS = 8 };

/* In entry_x86_64.S. */
extern const weft_fn weft__abi_direct[INTEGER_REGISTERS];
void weft__abi_general_without_floats(void);

weft__layout weft__abi_lay_out(const weft_signature *signature) {
    weft__layout layout = {0};
    unsigned floats = 0;
    for (size_t i = 0; i < signature->count; i++) {
        bool is_float = signature->arguments[i]->is_float;
        if (is_float && floats < FLOAT_REGISTERS)
            floats++;
        else if (!is_float && layout.integer_registers < INTEGER_REGISTERS)
            layout.integer_registers++;
        else
            layout.stack_words++;
    }
    layout.has_floats = floats > 0;
    layout.general = floats ? weft__abi_general : weft__abi_general_without_floats;
    if (layout.integer_registers < INTEGER_REGISTERS)
        layout.direct = weft__abi_direct[layout.integer_registers];
    return layout;
}
