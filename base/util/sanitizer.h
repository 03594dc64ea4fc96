/* The interfaces of ThreadSanitizer and AddressSanitizer. They are bound weakly, so the ordinary
 * library works with a host that was built with either. Weft can also be built with one itself, to
 * check its own code. */
#pragma once
#include "atomics/platform.h"
#include <stdbool.h>
#include <stddef.h>

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier): gcc before 14 lacks it */
#endif

/* Whether Weft's own code is instrumented. */
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define WEFT__TSAN 1
#else
#define WEFT__TSAN 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define WEFT__ASAN 1
#else
#define WEFT__ASAN 0
#endif

#define WEFT__SANITIZED (WEFT__TSAN || WEFT__ASAN)

/* They are declared here because not every compiler installs the sanitizers' headers. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WEFT__IF_PRESENT __attribute__((weak, visibility("default")))
WEFT__IF_PRESENT void __tsan_acquire(void *address);
WEFT__IF_PRESENT void __tsan_release(void *address);
WEFT__IF_PRESENT void __sanitizer_syscall_pre_impl_close(long descriptor);
WEFT__IF_PRESENT void AnnotateIgnoreWritesBegin(const char *file, int line);
WEFT__IF_PRESENT void AnnotateIgnoreWritesEnd(const char *file, int line);
WEFT__IF_PRESENT void AnnotateIgnoreSyncBegin(const char *file, int line);
WEFT__IF_PRESENT void AnnotateIgnoreSyncEnd(const char *file, int line);
WEFT__IF_PRESENT void AnnotateBenignRaceSized(const char *file, int line, const void *begin,
                                              size_t size, const char *description);
WEFT__IF_PRESENT void *__tsan_get_current_fiber(void);
WEFT__IF_PRESENT void *__tsan_create_fiber(unsigned flags);
WEFT__IF_PRESENT void __tsan_destroy_fiber(void *fiber);
WEFT__IF_PRESENT void __tsan_switch_to_fiber(void *fiber, unsigned flags);
WEFT__IF_PRESENT void __tsan_set_fiber_name(void *fiber, const char *name);
WEFT__IF_PRESENT void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom,
                                                     size_t size);
WEFT__IF_PRESENT void __sanitizer_finish_switch_fiber(void *fake_stack, const void **bottom,
                                                      size_t *size);
WEFT__IF_PRESENT void __asan_handle_no_return(void);
WEFT__IF_PRESENT void *__asan_get_current_fake_stack(void);
WEFT__IF_PRESENT void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **begin,
                                                    void **end);
WEFT__IF_PRESENT void __asan_poison_memory_region(const volatile void *begin, size_t size);
WEFT__IF_PRESENT void __asan_unpoison_memory_region(const volatile void *begin, size_t size);
WEFT__IF_PRESENT void __lsan_ignore_object(const void *object);
WEFT__IF_PRESENT void __lsan_register_root_region(const void *begin, size_t size);
WEFT__IF_PRESENT void __lsan_unregister_root_region(const void *begin, size_t size);
WEFT__IF_PRESENT void __sanitizer_print_stack_trace(void);
/* NOLINTEND(bugprone-reserved-identifier) */

#define WEFT__IS_PRESENT(function) (WEFT__BINDS_WEAKLY && __builtin_expect((function) != NULL, 0))

/* Whether the process has that sanitizer, and so its functions. Each test is one load. */
static inline bool weft__has_tsan(void) { return WEFT__IS_PRESENT(__tsan_create_fiber); }
static inline bool weft__has_asan(void) { return WEFT__IS_PRESENT(__asan_handle_no_return); }
static inline bool weft__has_lsan(void) { return WEFT__IS_PRESENT(__lsan_register_root_region); }

/* Whether any sanitizer's runtime is present, since they all have this function. */
static inline bool weft__has_sanitizer(void) {
    return WEFT__IS_PRESENT(__sanitizer_print_stack_trace);
}

/* For conservative scanning, which reads dead slots and words that another thread may write. */
#define WEFT__UNSANITIZED __attribute__((no_sanitize("address", "thread")))
