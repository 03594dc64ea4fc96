/* Detects ThreadSanitizer and AddressSanitizer, and declares the functions that tell them about
 * stack switches and scanned memory. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier): gcc before 14 lacks it */
#endif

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

/* Call these only under `if (WEFT__TSAN)` or `if (WEFT__ASAN)`. They are declared here because not
 * every compiler installs the sanitizers' headers. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __tsan_acquire(void *address);
void __tsan_release(void *address);
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
void *__tsan_get_current_fiber(void);
void *__tsan_create_fiber(unsigned flags);
void __tsan_destroy_fiber(void *fiber);
void __tsan_switch_to_fiber(void *fiber, unsigned flags);
void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
void __sanitizer_finish_switch_fiber(void *fake_stack, const void **bottom, size_t *size);
void __asan_handle_no_return(void);
void *__asan_get_current_fake_stack(void);
void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **begin, void **end);
void __asan_poison_memory_region(const volatile void *begin, size_t size);
void __asan_unpoison_memory_region(const volatile void *begin, size_t size);
void __lsan_register_root_region(const void *begin, size_t size);
void __lsan_unregister_root_region(const void *begin, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

/* For conservative scanning, which reads dead slots and words that another thread may write. */
#define WEFT__UNSANITIZED __attribute__((no_sanitize("address", "thread")))
