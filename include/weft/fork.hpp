/* weft::invoke: fork-join with lambdas. */
#pragma once
#include <new>
#include <tuple>
#include <weft/error.hpp>
#include <weft/fork.h>
#include <weft/self.h>

namespace weft {
namespace detail {

/* A forked callable. Nearly every job is taken back by its owner, so only `callable` is written in
 * advance. If the job does run, it constructs `result`, and clears weft_job::fn to say so. */
template <class Fn> class job : public weft_job {
  public:
    explicit job(Fn forked) : callable(forked) {}
    job(const job &) = delete;
    job &operator=(const job &) = delete;
    ~job() {} // NOLINT(modernize-use-equals-default): the union would make that deleted

    static void run(weft_task * /* self */, weft_job *base) noexcept {
        auto *self = static_cast<job *>(base);
        new (&self->result) outcome<value_t<Fn>>;
        self->result.capture(
            [self] { return throw_if_canceled(), detail::value_of(self->callable); });
        if (self->result.thrown) weft_cancel_job(self);
        self->fn = nullptr;
    }

    [[gnu::noinline, gnu::cold]] value_t<Fn> join(weft_task *self) { return finish(self).take(); }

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
    outcome<value_t<Fn>> finish(weft_task *self) {
        weft_join_ffi(self, this);
        if (fn) throw error(WEFT_ECANCELED, "a job did not survive a fork()");
        auto finished = std::move(result);
        result.~outcome();
        return finished;
    }

    Fn callable;
    union {
        outcome<value_t<Fn>> result;
    };
};

} // namespace detail

/* Calls both in parallel, and returns a pair of their results, with std::monostate for void. On one
 * core the first runs first. They may wait, but not for each other. */
template <class First, class Second>
[[gnu::always_inline]] inline std::pair<detail::value_t<First>, detail::value_t<Second>>
invoke(First &&first, Second &&second) {
    weft_task *self = check(weft_self_inline());
    std::optional<detail::value_t<First>> left;
    { /* the job's scope ends before the last call, so that the compiler can make that a loop */
        detail::job<detail::copy_if_small<Second>> forked(second);
        weft_fork(self, &forked, forked.run);
        try {
            left.emplace(detail::value_of(first));
        } catch (...) {
            forked.abandon(self);
        }
        if (!weft_unfork(self, &forked)) return {std::move(*left), forked.join(self)};
    }
    return {std::move(*left), detail::value_of(second)};
}

/* The same for three or more, with a tuple of results. */
template <class First, class Second, class Third, class... Rest>
auto invoke(First &&first, Second &&second, Third &&third, Rest &&...rest) {
    auto [head, tail] = weft::invoke(first, [&] { return weft::invoke(second, third, rest...); });
    return std::tuple_cat(std::tuple<decltype(head)>(std::move(head)), std::move(tail));
}

} // namespace weft
