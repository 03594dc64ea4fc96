/* cfunctions: a closure as a plain C function pointer. Cast the pointer to the type that its
 * signature describes before calling it, and the target to weft_fn before passing it. */
#pragma once
#include <weft/api.h>

typedef void (*weft_fn)(void);

/* ---- Signatures. Signatures and their types are interned: equal ones are the same pointer, and
 * none is ever freed. ---- */

typedef struct weft_signature weft_signature;

/* Parses text such as "i32(ptr,ptr)", "void()" or "{f64,f64}({u8,f32[3]},i64)". The types are void,
 * i8..i64, u8..u64, f32, f64, ptr, and structs of those, of structs and of arrays. Spaces and
 * letter case do not matter. An error message gives the column.
 * Any thread; never waits or collects. */
WEFT_API int weft_signature_parse(const weft_signature **signature, const char *text);

typedef enum weft_ctype_kind {
    WEFT_CTYPE_VOID,
    WEFT_CTYPE_I8,
    WEFT_CTYPE_I16,
    WEFT_CTYPE_I32,
    WEFT_CTYPE_I64,
    WEFT_CTYPE_U8,
    WEFT_CTYPE_U16,
    WEFT_CTYPE_U32,
    WEFT_CTYPE_U64,
    WEFT_CTYPE_F32,
    WEFT_CTYPE_F64,
    WEFT_CTYPE_PTR,
    WEFT_CTYPE_STRUCT,
    WEFT_CTYPE_ARRAY,
} weft_ctype_kind;

/* A type, laid out as C does. Only Weft makes these, and it may add fields at the end. */
typedef struct weft_ctype {
    weft_ctype_kind kind;
    size_t size, alignment;
    size_t count; /* of a struct's members or an array's elements; otherwise 0 */
} weft_ctype;

/* The types of a signature, without the context. An index past the last gives NULL.
 * Any thread; never waits or collects. */
WEFT_API const weft_ctype *weft_signature_result(const weft_signature *signature);
WEFT_API size_t weft_signature_count(const weft_signature *signature);
WEFT_API const weft_ctype *weft_signature_argument(const weft_signature *signature, size_t index);

/* A member of a struct or an element of an array, or NULL past the last. Unless offset is NULL,
 * *offset is set to the member's offset in bytes within type.
 * Any thread; never waits or collects. */
WEFT_API const weft_ctype *weft_ctype_member(const weft_ctype *type, size_t index, size_t *offset);

/* ---- cfunctions. ---- */

/* With no flags a cfunction is managed: on any thread, the target runs attached and pinned, and the
 * thread's state is restored afterwards. */
enum {
    WEFT_CFUNCTION_RAW = 1,     /* not managed: the target must not wait or touch objects */
    WEFT_CFUNCTION_HANDLER = 2, /* the target is a weft_handler */
};

/* A target for every signature. arguments[i] points to the value of each argument, and result to
 * zeroed room for the result. All are aligned, and last until the handler returns. */
typedef void weft_handler(const weft_signature *signature, void *result, void *const *arguments,
                          void *context);

/* Calling *code(a, b) calls target(a, b, context). The caller owns the cfunction until
 * weft_cfunction_free, and until then context is a root.
 * Any thread; never waits or collects. */
WEFT_API int weft_cfunction_new(weft_fn *code, const weft_signature *signature, weft_fn target,
                                void *context, unsigned flags);

/* Frees a cfunction. No further call may begin, but calls that are already in the target return as
 * usual, so a target may free its own cfunction. WEFT_EINVAL if code is already freed, came from
 * weft_cfunction_tie, or is not a cfunction.
 * Any thread; never waits or collects. */
WEFT_API int weft_cfunction_free(weft_fn code);

/* Makes a cfunction whose context is a collected object, and which lasts as long as that object.
 * The same signature, target, object and flags always give the same pointer. Weft frees the
 * cfunction once the object has died and its finalizer has run. The cfunction does not keep the
 * object alive, so keep a pointer to the object, or call weft_gc_keep_alive, for as long as *code
 * may be called. WEFT_EINVAL unless object is the start of a collected object.
 * Any attached thread; may wait and collect. */
WEFT_API int weft_cfunction_tie(weft_fn *code, const weft_signature *signature, weft_fn target,
                                void *object, unsigned flags);
