/* What cfunctions need from a processor: abi_CPU.c and entry_CPU.S provide it.
 *
 * A call lands on a stub, which jumps to its slot's entry with the slot's address in a scratch
 * register. The context is one more argument after the caller's, so none of those has to move. */
#pragma once
#include "trampolines/ctype.h"
#include "trampolines/offsets.h"

/* What a signature's arguments take. The context comes next. */
typedef struct weft__layout {
    uint32_t integer_registers, stack_words, float_registers;
} weft__layout;

/* Where an argument or a result lies in a frame. */
typedef struct weft__place {
    uint32_t offset;
    bool is_pointer; /* what lies there is the value's address */
    /* Unless it is 0, the value is in registers that are not side by side. Each holds this many
     * bytes of it, and lies stride bytes after the one before. */
    uint8_t part_size;
    int16_t stride;
} weft__place;

typedef struct weft__value {
    const weft_ctype *type;
    weft__place place;
} weft__value;

/* Each sets the place of a value from its type. The layout starts as zero, and is given the result
 * and then each argument. */
void weft__abi_place_result(weft__layout *layout, weft__value *result);
void weft__abi_place_argument(weft__layout *layout, weft__value *argument);

/* A stub for each pool of slots. It is as large as a slot, and finds its own a block's length
 * further on. That of pool n also loads the context into integer argument n, so a raw cfunction's
 * entry can be its target. That of the plain pool does not. */
enum { WEFT__PLAIN_POOL = 6, WEFT__POOLS };
extern const char weft__abi_stubs[WEFT__POOLS][WEFT__SLOT_SIZE];

/* The entry that suits any call: it makes a frame for weft__call_general. */
void weft__abi_general(void);

/* The entries for calls that take no more registers than this, and return no struct. They jump to
 * weft__call_short_integer and weft__call_short_float, with the slot as the sixth integer. */
enum { WEFT__SHORT_INTEGERS = 4, WEFT__SHORT_FLOATS = 4 };
void weft__abi_short_integer(void);
void weft__abi_short_float(void);

/* Calls target with the frame's arguments and the context, and leaves the result in the frame. */
void weft__abi_invoke(char *frame, const weft__layout *layout, weft_fn target, void *context);
