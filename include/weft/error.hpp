/* Errors and cancellation as exceptions, and carrying an exception from one task to another. */
#pragma once
#include <atomic>
#include <exception>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <variant>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>

namespace weft {

/* what() is the cause, and code() is one of <weft/error.h>. */
class error : public std::runtime_error {
  public:
    error(int code, const char *cause) : std::runtime_error(cause), code_(code) {}
    int code() const noexcept { return code_; }

  private:
    int code_;
};

namespace detail {
[[noreturn, gnu::cold, gnu::noinline]] inline void throw_error(int code) {
    throw error(code, weft_last_error());
}
} // namespace detail

/* Throws if a call of the C API has failed: weft::check(weft_sleep(1000)). */
inline void check(int code) {
    if (code) detail::throw_error(code);
}

/* The same for a call that returns a pointer. The code is WEFT_ENOMEM unless Weft cannot start. */
template <class T> [[gnu::always_inline]] inline T *check(T *result) {
    if (__builtin_expect(result != nullptr, 1)) return result;
    check(weft_thread_attach());
    detail::throw_error(WEFT_ENOMEM);
}

/* For a long computation that does not wait. */
inline void throw_if_canceled() {
    if (weft_canceled()) check(weft_fail(WEFT_ECANCELED, "the task was canceled"));
}

/* While one exists the task acts as if not canceled, so that clean-up code can wait. */
class cancel_shield {
  public:
    cancel_shield() noexcept { weft_cancel_hold(); }
    cancel_shield(const cancel_shield &) = delete;
    cancel_shield &operator=(const cancel_shield &) = delete;
    ~cancel_shield() { weft_cancel_release(); }
};

namespace detail {

/* fn(args...), with std::monostate in place of void, and a copy in place of a reference. */
template <class Fn, class... Args>
[[gnu::always_inline]] inline auto value_of(Fn &fn, Args... args) {
    if constexpr (std::is_void_v<decltype(fn(args...))>)
        return fn(args...), std::monostate();
    else
        return fn(args...);
}

/* What one call gave: a value or an exception. */
template <class T> struct outcome {
    std::optional<T> value;
    std::exception_ptr thrown;

    template <class Fn> void capture(Fn &&fn) noexcept {
        try {
            value.emplace(detail::value_of(fn));
        } catch (...) {
            thrown = std::current_exception();
        }
    }

    T take() {
        if (!value) std::rethrow_exception(thrown);
        return std::move(*value);
    }
};

/* In a handler: whether its exception only reports that the task has been canceled. */
inline bool is_handling_cancellation() noexcept {
    try {
        throw;
    } catch (const error &failure) {
        return failure.code() == WEFT_ECANCELED && weft_canceled();
    } catch (...) {
        return false;
    }
}

/* The first exception of many calls that run in parallel. Cancellations do not count, so that none
 * hides a real failure. */
class first_exception {
  public:
    /* False if fn threw. */
    template <class Fn> bool capture(Fn &&fn) noexcept {
        try {
            fn();
            return true;
        } catch (...) {
            if (!is_handling_cancellation() && !is_taken.exchange(true))
                thrown = std::current_exception();
            return false;
        }
    }

    /* Once all the calls have ended: throws that exception, if any, and forgets it. */
    void rethrow() {
        if (!thrown) return;
        is_taken = false;
        std::rethrow_exception(std::exchange(thrown, nullptr));
    }

  private:
    std::atomic<bool> is_taken{false};
    std::exception_ptr thrown;
};

/* For a forwarding reference: a copy if it is to a small, plain temporary, or else a reference. The
 * compiler can keep a copy's captures in registers, because no other code knows their address. */
template <class Fn, class Plain = std::decay_t<Fn>>
using copy_if_small =
    std::conditional_t<!std::is_reference_v<Fn> && std::is_trivially_copy_constructible_v<Plain> &&
                           sizeof(Plain) <= 64,
                       Plain, Fn &>;

} // namespace detail
} // namespace weft
