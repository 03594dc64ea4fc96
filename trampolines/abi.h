/* What cfunctions need from a processor: abi_CPU.c and entry_CPU.S provide it.
 *
 * A call lands on a stub, which jumps to its slot's entry with the slot's address in a scratch
 * register. The context is one more argument after the caller's, so none of those has to move. */
#pragma once
#include <weft/cfunction.h>

/* Where a signature's context goes. */
typedef struct weft__layout {
    uint32_t integer_registers; /* that the caller's arguments take */
    uint32_t stack_words;       /* the same */
    bool has_floats;            /* in registers */
    weft_fn direct;             /* the entry that loads the context and jumps, or NULL */
    weft_fn general;            /* the entry that calls weft__cfunction_dispatch */
} weft__layout;

weft__layout weft__abi_lay_out(const weft_signature *signature);

/* One stub. It is as large as a slot, and finds its own a block's length further on. */
extern const char weft__abi_stub[];

/* A general entry that suits any signature. */
void weft__abi_general(void);

/* The arguments of a call, as a general entry saved them, and then its result. */
typedef struct weft__frame weft__frame;

/* Calls target with the frame's arguments and the context, and leaves the result in the frame. */
void weft__abi_invoke(weft__frame *frame, const weft__layout *layout, weft_fn target,
                      void *context);
