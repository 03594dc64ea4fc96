/* General calls, which have their arguments in a frame. */
#include "trampolines/call.h"
#include <string.h>

/* Only assembly calls this. */
void weft__call_general(const weft__slot *slot, char *frame);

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

/* ---- General calls. ---- */

_Static_assert(offsetof(weft__layout, integer_registers) == WEFT__LAYOUT_INTEGER_REGISTERS &&
                   offsetof(weft__layout, stack_words) == WEFT__LAYOUT_STACK_WORDS,
               "offsets.h describes a layout");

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
