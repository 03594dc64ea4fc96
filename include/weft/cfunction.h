/* cfunctions: a closure as a plain C function pointer. Cast the pointer to the type that its
 * signature describes before calling it, and the target to weft_fn before passing it. */
#pragma once
#include <weft/api.h>

typedef void (*weft_fn)(void);

typedef struct weft_signature weft_signature; /* interned; never freed by the caller */

/* "i32(ptr,ptr)", "void()", "f64(f64,i64)": void, i8..i64, u8..u64, f32, f64, ptr, with at most 127
 * arguments. Spaces and letter case do not matter. An error points at the place. */
WEFT_API int weft_signature_parse(const weft_signature **signature, const char *text);

/* With no flags the entry is managed: on any thread, the target runs attached and pinned, and the
 * thread's state is restored afterwards. A raw one only jumps; its target must not wait or touch
 * collected objects. */
enum { WEFT_CFUNCTION_RAW = 1 };

/* Calling *code(a, b) calls target(a, b, context). context is a root until the cfunction is freed.
 * It never waits or collects. */
WEFT_API int weft_cfunction_new(weft_fn *code, const weft_signature *signature, weft_fn target,
                                void *context, unsigned flags);

/* No further call may begin, but those whose target is running, the caller's own included, return
 * as usual. WEFT_EINVAL if code is already freed, is tied, or is not a cfunction. */
WEFT_API int weft_cfunction_free(weft_fn code);

/* The cfunction that calls target with a collected object as its context. Asking again with the
 * same signature, target, object and flags gives the same pointer. It does not keep the object
 * alive, and is freed once the object has died and its finalizer has run: so hold the object, or
 * call weft_gc_keep_alive, for as long as the pointer may be called. WEFT_EINVAL unless object is
 * the start of a collected object. It may wait while those of dead objects are freed. */
WEFT_API int weft_cfunction_tie(weft_fn *code, const weft_signature *signature, weft_fn target,
                                void *object, unsigned flags);
