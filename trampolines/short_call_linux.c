/* Short calls, for the conventions that number integer and floating-point registers separately.
 *
 * The arguments stay in their registers. These functions take every register that a short signature
 * might use, and pass them on bit for bit. The stub has already loaded the slot's context into the
 * integer register after the caller's arguments. */
#include "trampolines/call.h"

/* The entries for calls that use at most this many registers, pass nothing on the stack and return
 * no struct. They jump to the two functions below, with the slot as the sixth integer argument. */
enum { SHORT_INTEGERS = 4, SHORT_FLOATS = 4 };
void weft__abi_short_integer(void);
void weft__abi_short_float(void);

uint64_t weft__call_short_integer(void *a, void *b, void *c, void *d, void *e,
                                  const weft__slot *slot, double w, double x, double y, double z);
double weft__call_short_float(void *a, void *b, void *c, void *d, void *e, const weft__slot *slot,
                              double w, double x, double y, double z);

unsigned weft__abi_pool(const weft__layout *layout) {
    return layout->integer_registers < WEFT__PLAIN_POOL ? layout->integer_registers
                                                        : WEFT__PLAIN_POOL;
}

weft_fn weft__abi_managed_entry(const weft__layout *layout, weft_ctype_kind result) {
    if (layout->integer_registers > SHORT_INTEGERS || layout->float_registers > SHORT_FLOATS ||
        layout->stack_words > 0 || result == WEFT_CTYPE_STRUCT)
        return weft__abi_general;
    return weft__kind_is_float(result) ? weft__abi_short_float : weft__abi_short_integer;
}

typedef struct integers {
    void *a, *b, *c, *d, *e;
} integers;

/* A tied slot's context is its cleaner, so this puts the object in that register instead, and
 * harmlessly in the later ones too. */
static inline integers with_context(const weft__slot *slot, integers sent) {
    uintptr_t state = state_of(slot);
    if (!(state & WEFT__SLOT_TIED)) return sent;
    void *object = context_of(slot, state);
    uint32_t used = weft__slot_signature(state)->layout.integer_registers;
    return (integers){used > 0 ? sent.a : object, used > 1 ? sent.b : object,
                      used > 2 ? sent.c : object, used > 3 ? sent.d : object, object};
}

uint64_t weft__call_short_integer(void *a, void *b, void *c, void *d, void *e,
                                  const weft__slot *slot, double w, double x, double y, double z) {
    typedef uint64_t target(void *, void *, void *, void *, void *, double, double, double, double);
    __attribute__((cleanup(leave_on_unwind))) managed_call entered = enter();
    integers in = with_context(slot, (integers){a, b, c, d, e});
    uint64_t result = ((target *)slot->target)(in.a, in.b, in.c, in.d, in.e, w, x, y, z);
    leave(&entered);
    return result;
}

double weft__call_short_float(void *a, void *b, void *c, void *d, void *e, const weft__slot *slot,
                              double w, double x, double y, double z) {
    typedef double target(void *, void *, void *, void *, void *, double, double, double, double);
    __attribute__((cleanup(leave_on_unwind))) managed_call entered = enter();
    integers in = with_context(slot, (integers){a, b, c, d, e});
    double result = ((target *)slot->target)(in.a, in.b, in.c, in.d, in.e, w, x, y, z);
    leave(&entered);
    return result;
}
