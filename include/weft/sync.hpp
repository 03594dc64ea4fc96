/* Locks for std::lock_guard, std::unique_lock and std::shared_lock. Unlike the standard ones, they
 * suspend only the calling task, and may be held across a wait. */
#pragma once
#include <mutex>
#include <weft/error.hpp>
#include <weft/sync.h>

namespace weft {

class mutex {
  public:
    constexpr mutex() noexcept = default;
    mutex(const mutex &) = delete;
    mutex &operator=(const mutex &) = delete;

    void lock() noexcept { weft_mutex_lock(&state); }
    bool try_lock() noexcept { return weft_mutex_lock_until(&state, 0) == 0; }
    void unlock() noexcept { weft_mutex_unlock(&state); }
    weft_mutex *native_handle() noexcept { return &state; }

  private:
    weft_mutex state{};
};

class shared_mutex {
  public:
    constexpr shared_mutex() noexcept = default;
    shared_mutex(const shared_mutex &) = delete;
    shared_mutex &operator=(const shared_mutex &) = delete;

    void lock() noexcept { weft_rwlock_write(&state); }
    bool try_lock() noexcept { return weft_rwlock_write_until(&state, 0) == 0; }
    void unlock() noexcept { weft_rwlock_unlock(&state); }
    void lock_shared() noexcept { weft_rwlock_read(&state); }
    bool try_lock_shared() noexcept { return weft_rwlock_read_until(&state, 0) == 0; }
    void unlock_shared() noexcept { weft_rwlock_unlock(&state); }

  private:
    weft_rwlock state{};
};

class condition_variable {
  public:
    constexpr condition_variable() noexcept = default;
    condition_variable(const condition_variable &) = delete;
    condition_variable &operator=(const condition_variable &) = delete;

    /* The lock is held again after each wait, also if that throws WEFT_ECANCELED. */
    void wait(std::unique_lock<mutex> &lock) {
        check(weft_cond_wait(&state, lock.mutex()->native_handle()));
    }
    template <class Test> void wait(std::unique_lock<mutex> &lock, Test is_ready) {
        while (!is_ready()) wait(lock);
    }
    template <class Test>
    bool wait_until(std::unique_lock<mutex> &lock, uint64_t deadline, Test is_ready) {
        while (!is_ready()) {
            int code = weft_cond_wait_until(&state, lock.mutex()->native_handle(), deadline);
            if (code == WEFT_ETIMEDOUT) return is_ready();
            check(code);
        }
        return true;
    }
    void notify_one() noexcept { weft_cond_signal(&state); }
    void notify_all() noexcept { weft_cond_broadcast(&state); }

  private:
    weft_cond state{};
};

} // namespace weft
