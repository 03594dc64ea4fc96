/* For compilers that make code at run time. docs/jit.md gives the instructions, and their order. */
#pragma once
#include <weft/object.h>

enum { WEFT_JIT_VERSION = 1 };

/* Offsets and sizes are in bytes. None of it changes while the process lasts. */
typedef struct weft_jit {
    /* Offsets from weft_self(): of the pointer to the thread's runs of free slots, of the 32-bit
     * nesting depth of critical sections, and of the byte that requests weft_gc_safepoint when a
     * critical section ends. */
    uint32_t runs_offset, critical_offset, put_off_offset;
    /* A run lies at runs + type * type_stride + (size - 1) / granule * run_stride. */
    uint32_t type_stride, run_stride, next_offset, end_offset;
    uint32_t granule, largest_inline;
    /* An address's card is cards[(address >> card_shift) & card_mask]. */
    uint32_t card_shift;
    uintptr_t card_mask;
    unsigned char *cards;
    /* Nonzero while the world is being stopped. */
    const volatile unsigned char *safepoint_flag;
} weft_jit;

/* Describes the fast paths to a compiler that was written for that version, and starts the
 * collector. The description is never freed. WEFT_ENOTSUP if this library does not know the
 * version; the compiler can then call weft_gc_alloc_typed, weft_gc_store_ffi and weft_gc_safepoint.
 * Any thread; never waits or collects. */
WEFT_API int weft_jit_describe(unsigned version, const weft_jit **description);

/* Runs fn while every other attached thread is either stopped, at any instruction, or unable to
 * leave its blocking region. fn must not lock, use malloc or call Weft. Afterwards every processor
 * discards the instructions that it had fetched; on AArch64, fn must also call
 * __builtin___clear_cache for the code that it wrote. WEFT_EBUSY inside a critical section.
 * Any thread; never waits or collects. */
WEFT_API int weft_stop_world(void (*fn)(void *arg), void *arg);
