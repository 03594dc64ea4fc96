/* What generate.c writes and abi.c runs: both ends of many calls, for the C compiler to build. */
#pragma once
#include <weft/cfunction.h>

enum { MOST_ARGUMENTS = 127, MOST_MEMBERS = 5, MOST_BYTES = 256 };

typedef struct abi_value {
    _Alignas(8) unsigned char bytes[MOST_BYTES];
} abi_value;

/* A caller passes sent and stores returned. A target stores received and its context, and returns
 * the answer. */
extern abi_value sent[MOST_ARGUMENTS], received[MOST_ARGUMENTS], answer, returned;
extern void *received_context;

typedef struct abi_call {
    const char *signature;
    void (*caller)(weft_fn code);
    weft_fn target;
} abi_call;

typedef struct abi_struct {
    const char *signature; /* of a function that returns it */
    size_t size, alignment, count, offsets[MOST_MEMBERS];
} abi_struct;

/* Each list ends with an entry that has no signature. */
extern const abi_call abi_calls[];
extern const abi_struct abi_structs[];
