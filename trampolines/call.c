/* The C half of a call through a cfunction, which the entries in entry_CPU.S lead to. It runs on
 * whichever thread makes the call. Unless the cfunction is raw, it enters the runtime and pins the
 * task around the target, and undoes that also if an exception unwinds the call. A target may free
 * its own cfunction, so nothing reads the slot after the target returns. */
#include "atomics/cpu.h"
#include "base/runtime/crash.h"
#include "gc/weak/cleaner.h"
#include "sched/mutator.h"
#include "trampolines/slot.h"
#include <string.h>

/* Only assembly calls these three. */
void weft__call_general(const weft__slot *slot, char *frame);
uint64_t weft__call_short_integer(void *a, void *b, void *c, void *d, void *e,
                                  const weft__slot *slot, double w, double x, double y, double z);
double weft__call_short_float(void *a, void *b, void *c, void *d, void *e, const weft__slot *slot,
                              double w, double x, double y, double z);

/* ---- Handlers. ----
 *
 * A value that is split over registers is gathered into a buffer, and a result is scattered back.
 * Both copy whole words in ascending order, so a four-byte piece needs no special case: the next
 * piece overwrites the excess. Each buffer has a spare word for the excess of the last piece. */

enum { WORD = 8, RESULT_WORDS = 4, REGISTER_WORDS = WEFT__FRAME_SIZE / WORD };

static void *pointer_at(const char *address) {
    void *pointer;
    memcpy(&pointer, address, sizeof pointer);
    return pointer;
}

static void gather(char *whole, const char *frame, const weft__value *value) {
    const char *piece = frame + value->place.offset;
    for (size_t done = 0; done < value->type->size; done += value->place.piece_size) {
        memcpy(whole + done, piece, WORD);
        piece += value->place.stride;
    }
}

static void scatter(const char *whole, char *frame, const weft__value *value) {
    weft__place place = value->place;
    char *piece = frame + place.offset;
    if (weft__likely(!place.piece_size)) place.stride = place.piece_size = WORD;
    for (size_t done = 0; done < value->type->size; done += place.piece_size) {
        memcpy(piece, whole + done, WORD);
        piece += place.stride;
    }
}

/* Passes the frame's arguments to the handler, and leaves its result in the frame. It is not
 * inlined, so that other general calls do not need its large stack frame. */
__attribute__((noinline)) static void invoke_handler(char *frame, const weft_signature *signature,
                                                     weft_handler *handler, void *context) {
    void *arguments[WEFT__MOST_MEMBERS];
    uint64_t gathered[REGISTER_WORDS + 1], *next_free = gathered;
    for (size_t index = 0; index < signature->count; index++) {
        const weft__value *argument = &signature->arguments[index];
        arguments[index] = frame + argument->place.offset;
        if (weft__unlikely(argument->place.is_pointer)) {
            arguments[index] = pointer_at(arguments[index]);
        } else if (weft__unlikely(argument->place.piece_size)) {
            gather((char *)next_free, frame, argument);
            arguments[index] = next_free;
            next_free += weft__ctype_words(argument->type);
        }
    }

    const weft__value *result = &signature->result;
    if (weft__unlikely(result->place.is_pointer)) {
        void *room = pointer_at(frame + result->place.offset);
        handler(signature, memset(room, 0, result->type->size), arguments, context);
    } else {
        uint64_t room[RESULT_WORDS + 1] = {0};
        handler(signature, room, arguments, context);
        scatter((const char *)room, frame, result);
    }
}

/* ---- Entering the runtime, and general calls. ---- */

_Static_assert(offsetof(weft__layout, integer_registers) == WEFT__LAYOUT_INTEGER_REGISTERS &&
                   offsetof(weft__layout, stack_words) == WEFT__LAYOUT_STACK_WORDS,
               "offsets.h describes a layout");

static _Noreturn void report_freed(const weft__slot *slot, const char *why) {
    weft__crash("call through a freed cfunction at %p, whose target was %p%s",
                (void *)weft__slot_code(slot), (void *)slot->target, why);
}

static inline uintptr_t state_of(const weft__slot *slot) {
    uintptr_t state = weft__relaxed_load(&slot->state);
    if (weft__unlikely(!state)) report_freed(slot, "");
    return state;
}

static inline void *context_of(const weft__slot *slot, uintptr_t state) {
    if (!(state & WEFT__SLOT_TIED)) return slot->context;
    void *object = ((weft__cleaner *)slot->context)->object;
    if (!object) report_freed(slot, ": the object that it was tied to has died");
    return object;
}

typedef struct managed_call {
    weft_task *self; /* NULL if the runtime was not entered */
    bool attached_here;
    unsigned pins; /* the task's runtime pins, including this call's */
} managed_call;

/* If the thread cannot be attached, there is no caller to return the error to. The target runs
 * anyway, and gets the error from its first Weft call that needs an attached thread. */
static inline managed_call enter(void) {
    bool attached_here;
    weft_task *self = weft__enter_pinned(&attached_here);
    return (managed_call){self, attached_here, self ? weft__runtime_pins(self) : 0};
}

static inline void leave(managed_call *entered) {
    if (entered->self) weft__leave_pinned(entered->self, entered->attached_here);
    entered->self = NULL;
}

/* If the host restored a saved state before it threw, this call's pin is already gone, and there is
 * nothing to leave. */
static inline void leave_on_unwind(managed_call *entered) {
    if (entered->self && weft__runtime_pins(entered->self) >= entered->pins) leave(entered);
}

void weft__call_general(const weft__slot *slot, char *frame) {
    uintptr_t state = state_of(slot);
    __attribute__((cleanup(leave_on_unwind))) managed_call entered =
        state & WEFT__SLOT_RAW ? (managed_call){0} : enter();
    const weft_signature *signature = weft__slot_signature(state);
    void *context = context_of(slot, state);
    if (state & WEFT__SLOT_HANDLER)
        invoke_handler(frame, signature, (weft_handler *)slot->target, context);
    else
        weft__abi_invoke(frame, &signature->layout, slot->target, context);
    leave(&entered);
}

/* ---- Short calls. ----
 *
 * The arguments stay in their registers. These functions take every register that a short signature
 * might use, and pass them on bit for bit. The stub has already loaded the slot's context into the
 * integer register after the caller's arguments. */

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
