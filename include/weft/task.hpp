/* Tasks and groups with lambdas. A callable is moved or copied into memory that is a root, and is
 * destroyed on its task, before anything that waits for the task returns. */
#pragma once
#include <memory>
#include <weft/error.hpp>
#include <weft/gc.hpp>
#include <weft/group.h>
#include <weft/task.h>

namespace weft {

/* A task that gives a T. Its destructor waits for it and drops its result or exception, and first
 * cancels it if an exception is leaving the scope. */
template <class T> class [[nodiscard]] task {
  public:
    task() noexcept = default;
    task(task &&other) noexcept = default;
    task &operator=(task &&other) noexcept {
        task replaced(std::move(other));
        std::swap(state, replaced.state);
        return *this;
    }
    ~task() {
        if (state) join(std::uncaught_exceptions() > state->exceptions_at_start);
    }

    template <class Fn> task(Fn &&fn, const weft_task_options *options) {
        struct call : shared {
            explicit call(Fn &&given) : callable(std::in_place, std::forward<Fn>(given)) {}
            std::optional<std::decay_t<Fn>> callable;
        };
        auto run = [](void *arg) noexcept -> void * {
            auto *self = static_cast<call *>(arg);
            self->result.capture(*self->callable);
            self->callable.reset();
            return nullptr;
        };
        auto started = std::make_unique<call>(std::forward<Fn>(fn));
        check(weft_spawn_with(&started->native, run, started.get(), options));
        state = std::move(started);
    }

    /* Waits, and gives the result or throws the task's exception. It can be called once. If the
     * caller is canceled, it cancels the task and still waits. */
    T get() {
        if (!state) throw error(WEFT_EINVAL, "the task is empty, or its result has been taken");
        int code = join(false);
        std::unique_ptr<shared> ended = std::move(state);
        check(code);
        return static_cast<T>(ended->result.take());
    }

    void cancel() noexcept {
        if (state) weft_cancel(state->native);
    }

  private:
    struct shared : detail::rooted {
        virtual ~shared() = default;
        weft_task *native = nullptr;
        int exceptions_at_start = std::uncaught_exceptions();
        detail::outcome<std::conditional_t<std::is_void_v<T>, std::monostate, T>> result;
    };

    /* It fails only where the task cannot end, as in the child of a fork(). The task then keeps its
     * state. */
    int join(bool cancels) noexcept {
        if (!cancels && weft_wait(state->native, nullptr) == 0) return 0;
        weft_cancel(state->native);
        cancel_shield shield;
        int code = weft_wait(state->native, nullptr);
        if (code) weft_detach(state.release()->native);
        return code;
    }

    std::unique_ptr<shared> state;
};

template <class Fn> auto spawn(Fn &&fn, const weft_task_options *options = nullptr) {
    return task<std::decay_t<std::invoke_result_t<std::decay_t<Fn> &>>>(std::forward<Fn>(fn),
                                                                        options);
}

/* Tasks that succeed or fail together: the first exception cancels the others. */
class group {
  public:
    group() {
        weft_group *made;
        check(weft_group_new(&made));
        native.reset(made);
    }
    group(const group &) = delete;
    group &operator=(const group &) = delete;

    /* Waits as wait() does. If an exception is leaving the scope, it cancels the members first, and
     * throws no other. */
    ~group() noexcept(false) { // NOLINT(bugprone-exception-escape)
        if (std::uncaught_exceptions() == exceptions_at_start) wait();
    }

    template <class Fn> void spawn(Fn &&fn, const weft_task_options *options = nullptr) {
        struct member : detail::rooted {
            member(Fn &&given, group *of) : callable(std::forward<Fn>(given)), owner(of) {}
            std::decay_t<Fn> callable;
            group *owner;
        };
        auto run = [](void *arg) noexcept -> int {
            std::unique_ptr<member> self(static_cast<member *>(arg));
            return self->owner->first.capture(self->callable) ? 0 : WEFT_ECANCELED;
        };
        auto started = std::make_unique<member>(std::forward<Fn>(fn), this);
        check(weft_group_spawn_with(native.get(), run, started.get(), options));
        static_cast<void>(started.release()); /* the task has it now */
    }

    /* Waits for all members, and throws the first exception. The group can then be used again. */
    void wait() {
        int code = weft_group_wait(native.get());
        bool was_canceled = is_canceled.exchange(false);
        first.rethrow();
        if (!was_canceled || code != WEFT_ECANCELED) check(code);
    }

    /* Cancels the members. The next wait does not count that as an error. */
    void cancel() noexcept {
        is_canceled = true;
        weft_group_cancel(native.get());
    }

  private:
    int exceptions_at_start = std::uncaught_exceptions();
    std::atomic<bool> is_canceled{false};
    detail::first_exception first;
    /* Last, so that it is destroyed first: freeing cancels the members and waits for them. */
    std::unique_ptr<weft_group, void (*)(weft_group *)> native{nullptr, weft_group_free};
};

} // namespace weft
