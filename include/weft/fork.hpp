/* weft::invoke: fork-join with lambdas. */
#pragma once
#include <new>
#include <tuple>
#include <weft/error.hpp>
#include <weft/fork.h>
#include <weft/self.h>

namespace weft {
namespace detail {

/* Calls fn, with the task that runs it if fn wants that. */
template <class Fn> [[gnu::always_inline]] inline auto value_in(weft_task *self, Fn &fn) {
    if constexpr (std::is_invocable_v<Fn &>)
        return detail::value_of(fn);
    else
        return detail::value_of(fn, self);
}

template <class Fn> using result_t = decltype(detail::value_in(nullptr, std::declval<Fn &>()));

/* A forked callable. Nearly every job is taken back by its owner, so only `callable` is written in
 * advance. If the job does run, it constructs `result`, and clears weft_job::fn to say so. */
template <class Fn> class job : public weft_job {
  public:
    // NOLINTNEXTLINE(clang-analyzer-optin.cplusplus.UninitializedObject): weft_fork sets the rest
    explicit job(Fn forked) : callable(forked) {}
    job(const job &) = delete;
    job &operator=(const job &) = delete;
    ~job() {} // NOLINT(modernize-use-equals-default): the union would make that deleted

    static void run(weft_task *runner, weft_job *base) noexcept {
        auto *self = static_cast<job *>(base);
        new (&self->result) outcome<result_t<Fn>>;
        self->result.capture(
            [&] { return throw_if_canceled(), detail::value_in(runner, self->callable); });
        if (self->result.thrown) weft_cancel_job(self);
        self->fn = nullptr;
    }

    [[gnu::noinline, gnu::cold]] result_t<Fn> join(weft_task *self) { return finish(self).take(); }

    /* In the handler of an exception from the owner's own half. If that is a cancellation, the
     * job's exception is probably the reason, and is thrown instead. */
    [[gnu::noinline, gnu::cold, noreturn]] void abandon(weft_task *self) {
        if (weft_unfork(self, this)) throw;
        bool was_canceled = is_handling_cancellation();
        weft_cancel_job(this);
        std::exception_ptr thrown = finish(self).thrown;
        if (was_canceled && thrown) std::rethrow_exception(thrown);
        throw;
    }

  private:
    outcome<result_t<Fn>> finish(weft_task *self) {
        weft_join_ffi(self, this);
        if (fn) throw error(WEFT_ECANCELED, "a job did not survive a fork()");
        auto finished = std::move(result);
        result.~outcome();
        return finished;
    }

    Fn callable;
    union {
        outcome<result_t<Fn>> result;
    };
};

} // namespace detail

/* Calls both in parallel, and returns a pair of their results, with std::monostate for void. On one
 * core the first runs first. They may wait, but not for each other. `self` is as for weft_fork, and
 * a callable may take the task that runs it as its argument. */
template <class First, class Second>
[[gnu::always_inline]] inline std::pair<detail::result_t<First>, detail::result_t<Second>>
invoke(weft_task *self, First &&first, Second &&second) {
    std::optional<detail::result_t<First>> left;
    { /* the job's scope ends before the last call, so that the compiler can make that a loop */
        detail::job<detail::copy_if_small<Second>> forked(second);
        weft_fork(self, &forked, forked.run);
        try {
            left.emplace(detail::value_in(self, first));
        } catch (...) {
            forked.abandon(self);
        }
        if (!weft_unfork(self, &forked)) return {std::move(*left), forked.join(self)};
    }
    return {std::move(*left), detail::value_in(self, second)};
}

/* The same for a caller that has no `self` at hand. */
template <class First, class Second>
[[gnu::always_inline]] inline auto invoke(First &&first, Second &&second) {
    return weft::invoke(check(weft_self_inline()), std::forward<First>(first),
                        std::forward<Second>(second));
}

/* The same for three or more, with a tuple of results. */
template <class First, class Second, class Third, class... Rest>
auto invoke(First &&first, Second &&second, Third &&third, Rest &&...rest) {
    auto [head, tail] = weft::invoke(first, [&] { return weft::invoke(second, third, rest...); });
    return std::tuple_cat(std::tuple<decltype(head)>(std::move(head)), std::move(tail));
}

} // namespace weft
