/* What the sanitizers must be told about stacks and scanning. Without one, all of it is empty. */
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

/* Their functions are declared always, and called only under `if (WEFT__TSAN)` and the like. */
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <sanitizer/tsan_interface.h>

/* For conservative scanning, which reads dead slots and words that another thread may write. */
#define WEFT__UNSANITIZED __attribute__((no_sanitize("address", "thread")))
