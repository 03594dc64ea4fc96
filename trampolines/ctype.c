/* Lays out structs and arrays as C does, and interns them by hash consing: members are interned
 * already, so two types are equal if their members are the same pointers. */
#include "trampolines/ctype.h"
#include "base/runtime/map.h"
#include "base/util/hash.h"

typedef struct composite {
    weft__map_entry entry; /* keyed by a hash of the count and the members */
    weft_ctype type;
    struct {
        const weft_ctype *type;
        size_t offset;
    } members[]; /* an array stores only its element type */
} composite;

static weft__map interned;

static size_t align(size_t offset, size_t alignment) {
    return (offset + alignment - 1) & -alignment;
}

void weft__members_add(weft__members *members, const weft_ctype *type) {
    members->types[members->count++] = type;
    members->end = align(members->end, type->alignment) + type->size;
}

/* `listed` is the length of `members`: `count` for a struct, and 1 for an array. */
static const weft_ctype *intern(weft_ctype_kind kind, size_t count,
                                const weft_ctype *const *members, size_t listed) {
    uint64_t hash = weft__mix(count);
    for (size_t index = 0; index < listed; index++)
        hash = weft__mix(hash ^ (uintptr_t)members[index]);

    void *key = (void *)hash;
    for (weft__map_entry *at = weft__map_find(&interned, key); at; at = weft__map_find_next(at)) {
        const composite *known = (const composite *)at;
        bool same = known->type.kind == kind && known->type.count == count;
        for (size_t index = 0; same && index < listed; index++)
            same = known->members[index].type == members[index];
        if (same) return &known->type;
    }

    composite *made =
        (composite *)weft__map_add(&interned, key, sizeof *made + listed * sizeof *made->members);
    if (!made) return NULL;
    size_t end = 0, alignment = 1;
    for (size_t index = 0; index < listed; index++) {
        made->members[index].type = members[index];
        made->members[index].offset = align(end, members[index]->alignment);
        end = made->members[index].offset + members[index]->size;
        if (members[index]->alignment > alignment) alignment = members[index]->alignment;
    }
    size_t size = kind == WEFT_CTYPE_ARRAY ? count * end : align(end, alignment);
    made->type = (weft_ctype){kind, size, alignment, count};
    return &made->type;
}

const weft_ctype *weft__ctype_struct(const weft__members *members) {
    return intern(WEFT_CTYPE_STRUCT, members->count, members->types, members->count);
}

const weft_ctype *weft__ctype_array(const weft_ctype *element, size_t count) {
    return intern(WEFT_CTYPE_ARRAY, count, &element, 1);
}

const weft_ctype *weft_ctype_member(const weft_ctype *type, size_t index, size_t *offset) {
    if (!type || index >= type->count) return NULL;
    const composite *whole = weft__container(type, composite, type);
    bool is_array = type->kind == WEFT_CTYPE_ARRAY;
    const weft_ctype *member = whole->members[is_array ? 0 : index].type;
    if (offset) *offset = is_array ? index * member->size : whole->members[index].offset;
    return member;
}

weft_ctype_kind weft__ctype_kind_at(const weft_ctype *type, size_t byte) {
    if (type->count == 0) return type->kind;
    const weft_ctype *member;
    for (size_t index = 0, offset; (member = weft_ctype_member(type, index, &offset)); index++)
        if (byte >= offset && byte < offset + member->size)
            return weft__ctype_kind_at(member, byte - offset);
    return WEFT_CTYPE_VOID;
}
