/* The C types that signatures are made of. They are interned, immutable and never freed, so any
 * thread may read them. A thread that creates one must hold the lock in signature.c. */
#pragma once
#include <weft/cfunction.h>

enum { WEFT__MOST_MEMBERS = 127 };

/* The members of a struct that is being parsed. Start with it zeroed. */
typedef struct weft__members {
    size_t count;
    size_t end; /* the offset just past the last member */
    const weft_ctype *types[WEFT__MOST_MEMBERS];
} weft__members;

/* members->count must be below WEFT__MOST_MEMBERS. */
void weft__members_add(weft__members *members, const weft_ctype *type);

/* These return the interned type. On failure, NULL with weft_last_error set. */
const weft_ctype *weft__ctype_struct(const weft__members *members);
const weft_ctype *weft__ctype_array(const weft_ctype *element, size_t count);

/* The kind of the scalar that covers this byte of the type, or WEFT_CTYPE_VOID for padding. */
weft_ctype_kind weft__ctype_kind_at(const weft_ctype *type, size_t byte);

static inline bool weft__kind_is_float(weft_ctype_kind kind) {
    return kind == WEFT_CTYPE_F32 || kind == WEFT_CTYPE_F64;
}

static inline size_t weft__ctype_words(const weft_ctype *type) { return (type->size + 7) / 8; }
