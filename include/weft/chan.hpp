/* Typed channels. A value in a channel is a root. */
#pragma once
#include <cstring>
#include <memory>
#include <weft/chan.h>
#include <weft/error.hpp>
#include <weft/gc.hpp>

namespace weft {

template <class T> class channel {
  public:
    /* With a capacity of 0, each send waits for a receiver. */
    explicit channel(size_t capacity = 0) { check(weft_chan_new(&native, capacity)); }
    channel(const channel &) = delete;
    channel &operator=(const channel &) = delete;

    /* Destroys the values that were never received. */
    ~channel() {
        close();
        cancel_shield shield;
        if constexpr (!fits_in_word)
            for (void *word; weft_chan_recv(native, &word) == 0;) delete static_cast<box *>(word);
        weft_chan_free(native);
    }

    /* Throws WEFT_ECLOSED if the channel is closed first, and WEFT_ETIMEDOUT at the deadline. A
     * value that was not sent is moved back. */
    void send(T &&value, uint64_t deadline = WEFT_FOREVER) {
        if constexpr (fits_in_word) {
            void *word = nullptr;
            std::memcpy(&word, &value, sizeof value);
            check(weft_chan_send_until(native, word, deadline));
        } else {
            auto boxed = std::make_unique<box>(std::in_place, std::move(value));
            int code = weft_chan_send_until(native, boxed.get(), deadline);
            if (code == 0) return static_cast<void>(boxed.release()); /* the receiver has it */
            if constexpr (std::is_move_assignable_v<T>) value = std::move(boxed->value);
            check(code);
        }
    }
    void send(const T &value, uint64_t deadline = WEFT_FOREVER) { send(T(value), deadline); }

    /* Empty once the channel is closed and drained. Throws WEFT_ETIMEDOUT at the deadline. */
    std::optional<T> receive(uint64_t deadline = WEFT_FOREVER) {
        void *word;
        int code = weft_chan_recv_until(native, &word, deadline);
        if (code == WEFT_ECLOSED) return std::nullopt;
        check(code);
        if constexpr (fits_in_word) {
            T value;
            std::memcpy(&value, &word, sizeof value);
            return value;
        } else {
            return std::move(std::unique_ptr<box>(static_cast<box *>(word))->value);
        }
    }

    void close() noexcept { weft_chan_close(native); }

  private:
    using box = detail::box<T>;
    static constexpr bool fits_in_word = std::is_trivial_v<T> && sizeof(T) <= sizeof(void *);

    weft_chan *native;
};

} // namespace weft
