/* Calls through a slot, on whatever thread makes them. A target may free its slot, so nothing looks
 * at one after the call. Unwinding leaves a managed entry as returning does. */
#include "atomics/cpu.h"
#include "base/runtime/crash.h"
#include "gc/weak/cleaner.h"
#include "sched/mutator.h"
#include "trampolines/slot.h"
#include <string.h>

enum { WORD = 8, RESULT_WORDS = 4, REGISTER_WORDS = WEFT__FRAME_SIZE / WORD };

static void *pointer_at(const char *address) {
    void *pointer;
    memcpy(&pointer, address, sizeof pointer);
    return pointer;
}

static void gather(char *whole, const char *frame, const weft__value *value) {
    const char *part = frame + value->place.offset;
    for (size_t done = 0; done < value->type->size; done += value->place.part_size) {
        memcpy(whole + done, part, WORD);
        part += value->place.stride;
    }
}

static void scatter(const char *whole, char *frame, const weft__value *value) {
    weft__place place = value->place;
    char *part = frame + place.offset;
    if (weft__likely(!place.part_size)) place.stride = place.part_size = WORD;
    for (size_t done = 0; done < value->type->size; done += place.part_size) {
        memcpy(part, whole + done, WORD);
        part += place.stride;
    }
}

__attribute__((noinline)) static void weft__handler_invoke(char *frame,
                                                           const weft_signature *signature,
                                                           weft_handler *handler, void *context) {
    void *arguments[WEFT__MOST_MEMBERS];
    uint64_t gathered[REGISTER_WORDS + 1], *spare = gathered;
    for (size_t index = 0; index < signature->count; index++) {
        const weft__value *argument = &signature->arguments[index];
        arguments[index] = frame + argument->place.offset;
        if (weft__unlikely(argument->place.is_pointer)) {
            arguments[index] = pointer_at(arguments[index]);
        } else if (weft__unlikely(argument->place.part_size)) {
            gather((char *)spare, frame, argument);
            arguments[index] = spare;
            spare += weft__ctype_words(argument->type);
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

void weft__call_general(const weft__slot *slot, char *frame);

/* These take whatever the argument registers hold, and pass it on bit for bit. */
uint64_t weft__call_short_integer(void *a, void *b, void *c, void *d, void *e,
                                  const weft__slot *slot, double w, double x, double y, double z);
double weft__call_short_float(void *a, void *b, void *c, void *d, void *e, const weft__slot *slot,
                              double w, double x, double y, double z);

_Static_assert(offsetof(weft__layout, integer_registers) == WEFT__LAYOUT_INTEGER_REGISTERS &&
                   offsetof(weft__layout, stack_words) == WEFT__LAYOUT_STACK_WORDS,
               "offsets.h describes a layout");

static _Noreturn void report(const weft__slot *slot, const char *why) {
    weft__crash("call through a freed cfunction at %p, whose target was %p%s",
                (void *)weft__slot_code(slot), (void *)slot->target, why);
}

static inline uintptr_t state_of(const weft__slot *slot) {
    uintptr_t state = weft__relaxed_load(&slot->state);
    if (weft__unlikely(!state)) report(slot, "");
    return state;
}

static inline void *context_of(const weft__slot *slot, uintptr_t state) {
    if (!(state & WEFT__SLOT_TIED)) return slot->context;
    void *object = ((weft__cleaner *)slot->context)->object;
    if (!object) report(slot, ": the object that it was tied to has died");
    return object;
}

typedef struct visit {
    weft_task *self; /* NULL if the runtime was not entered */
    bool attached_here;
    unsigned pins; /* the runtime's, with its own */
} visit;

/* If the thread cannot be attached, there is nobody to return the error to. The target then runs
 * all the same, and gets that error from the first Weft call that needs the thread. */
static inline visit enter(void) {
    bool attached_here;
    weft_task *self = weft__enter_pinned(&attached_here);
    return (visit){self, attached_here, self ? weft__runtime_pins(self) : 0};
}

static inline void leave(visit *entered) {
    if (entered->self) weft__leave_pinned(entered->self, entered->attached_here);
    entered->self = NULL;
}

/* A host that restored its state before it threw has left already. */
static inline void unwind(visit *entered) {
    if (entered->self && weft__runtime_pins(entered->self) >= entered->pins) leave(entered);
}

void weft__call_general(const weft__slot *slot, char *frame) {
    uintptr_t state = state_of(slot);
    __attribute__((cleanup(unwind))) visit entered = state & WEFT__SLOT_RAW ? (visit){0} : enter();
    const weft_signature *signature = weft__slot_signature(state);
    void *context = context_of(slot, state);
    if (state & WEFT__SLOT_HANDLER)
        weft__handler_invoke(frame, signature, (weft_handler *)slot->target, context);
    else
        weft__abi_invoke(frame, &signature->layout, slot->target, context);
    leave(&entered);
}

/* ---- Short calls, whose arguments stay in their registers. The stub has put the slot's context
 * after them. ---- */

typedef struct integers {
    void *a, *b, *c, *d, *e;
} integers;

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
    __attribute__((cleanup(unwind))) visit entered = enter();
    integers in = with_context(slot, (integers){a, b, c, d, e});
    uint64_t result = ((target *)slot->target)(in.a, in.b, in.c, in.d, in.e, w, x, y, z);
    leave(&entered);
    return result;
}

double weft__call_short_float(void *a, void *b, void *c, void *d, void *e, const weft__slot *slot,
                              double w, double x, double y, double z) {
    typedef double target(void *, void *, void *, void *, void *, double, double, double, double);
    __attribute__((cleanup(unwind))) visit entered = enter();
    integers in = with_context(slot, (integers){a, b, c, d, e});
    double result = ((target *)slot->target)(in.a, in.b, in.c, in.d, in.e, w, x, y, z);
    leave(&entered);
    return result;
}
