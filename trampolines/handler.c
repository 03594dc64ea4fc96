/* Turns a frame into the arguments of a handler, and its result back. It keeps no state.
 *
 * Registers are copied whole and in rising order, so that a part of four bytes needs no case of its
 * own: the next overwrites its other half. Each buffer has a word to spare for the last. */
#include "trampolines/handler.h"
#include "atomics/cpu.h"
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

void weft__handler_invoke(char *frame, const weft_signature *signature, weft_handler *handler,
                          void *context) {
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
