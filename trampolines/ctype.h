/* The types of signatures. They are interned, never change and are never freed, so any thread may
 * read them. Whoever makes one holds the lock of signature.c. */
#pragma once
#include <weft/cfunction.h>

enum { WEFT__MOST_MEMBERS = 127 };

/* A struct in the making. All zero is empty. */
typedef struct weft__members {
    size_t count;
    size_t end; /* of the last, in bytes */
    const weft_ctype *types[WEFT__MOST_MEMBERS];
} weft__members;

/* There must be room for another. */
void weft__members_add(weft__members *members, const weft_ctype *type);

/* On failure, NULL, with weft_last_error set. */
const weft_ctype *weft__ctype_struct(const weft__members *members);
const weft_ctype *weft__ctype_array(const weft_ctype *element, size_t count);

/* The kind of the number or pointer that this byte of a type is part of. Padding is void. */
weft_ctype_kind weft__ctype_kind_at(const weft_ctype *type, size_t byte);

static inline bool weft__kind_is_float(weft_ctype_kind kind) {
    return kind == WEFT_CTYPE_F32 || kind == WEFT_CTYPE_F64;
}

static inline size_t weft__ctype_words(const weft_ctype *type) { return (type->size + 7) / 8; }
