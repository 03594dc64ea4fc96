/* What cfunctions need from a calling convention. abi_SYSTEM_CPU.c classifies arguments, and
 * entry_SYSTEM_CPU.S has the stubs and the entries.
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
 * WEFT__BLOCK_SIZE bytes after itself. The stub of pool n, for n up to 5, also loads the
 * context into integer argument register n if there is one, so that a raw cfunction can jump
 * straight to its target. The stub of the plain pool loads no context. */
enum { WEFT__PLAIN_POOL = 6, WEFT__POOLS };
extern const char weft__abi_stubs[WEFT__POOLS][WEFT__SLOT_SIZE];

/* The entry for any signature. It saves the argument registers in a frame, calls
 * weft__call_general, and loads the result registers from the frame. */
void weft__abi_general(void);

/* The pool whose stub loads the context for a call with that layout, or else the plain one. */
unsigned weft__abi_pool(const weft__layout *layout);

/* The entry for a managed cfunction that has no handler: weft__abi_general, or a faster one. */
weft_fn weft__abi_managed_entry(const weft__layout *layout, weft_ctype_kind result);

/* Calls target with the frame's arguments and the context, and leaves the result in the frame. */
void weft__abi_invoke(char *frame, const weft__layout *layout, weft_fn target, void *context);
