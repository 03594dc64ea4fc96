/* What cfunctions need from a processor. abi_CPU.c classifies arguments, and entry_CPU.S has the
 * stubs and the entries.
 *
 * A call lands on a stub, which jumps to its slot's entry with the slot's address in a scratch
 * register. The context is passed as one more argument after the caller's, so none of the caller's
 * arguments has to move. */
#pragma once
#include "trampolines/ctype.h"
#include "trampolines/offsets.h"

/* How many registers and stack words a signature's arguments use, without the context. */
typedef struct weft__layout {
    uint32_t integer_registers, stack_words, float_registers;
} weft__layout;

/* Where an argument or a result lies in a frame, which offsets.h describes. */
typedef struct weft__place {
    uint32_t offset;
    bool is_pointer; /* the frame holds the value's address, and not the value */
    /* If piece_size is not 0, the value is split over registers that are not contiguous in the
     * frame. Each holds piece_size bytes of it, and lies `stride` bytes after the previous one. */
    uint8_t piece_size;
    int16_t stride;
} weft__place;

typedef struct weft__value {
    const weft_ctype *type;
    weft__place place;
} weft__value;

/* Each sets value->place from value->type, and adds to *layout. Start with a zeroed layout, place
 * the result, and then place each argument in order. */
void weft__abi_place_result(weft__layout *layout, weft__value *result);
void weft__abi_place_argument(weft__layout *layout, weft__value *argument);

/* The code of one stub for each pool. A stub is as large as a slot, and finds its slot
 * WEFT__BLOCK_SIZE bytes after itself. The stub of pool n, for n from 0 to 5, also loads the
 * context into integer argument register n, so that a raw cfunction can jump straight to its
 * target. The stub of the plain pool loads no context. */
enum { WEFT__PLAIN_POOL = 6, WEFT__POOLS };
extern const char weft__abi_stubs[WEFT__POOLS][WEFT__SLOT_SIZE];

/* The entry for any signature. It saves the argument registers in a frame, calls
 * weft__call_general, and loads the result registers from the frame. */
void weft__abi_general(void);

/* The entries for calls that use at most this many registers, pass nothing on the stack and return
 * no struct. They jump to weft__call_short_integer and weft__call_short_float, with the slot as the
 * sixth integer argument. */
enum { WEFT__SHORT_INTEGERS = 4, WEFT__SHORT_FLOATS = 4 };
void weft__abi_short_integer(void);
void weft__abi_short_float(void);

/* Calls target with the frame's arguments and the context, and leaves the result in the frame. */
void weft__abi_invoke(char *frame, const weft__layout *layout, weft_fn target, void *context);
