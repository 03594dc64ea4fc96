/* Parallel loops and reductions with lambdas. */
#pragma once
#include <algorithm>
#include <memory>
#include <weft/error.hpp>
#include <weft/gc.hpp>
#include <weft/loop.h>

namespace weft {
namespace detail {

/* The C API's `arg` for a loop whose body is ranges(begin, end). */
template <class Ranges> struct loop {
    const Ranges &ranges;
    first_exception first;

    static int body(int64_t begin, int64_t end, void *arg) noexcept {
        auto *self = static_cast<loop *>(arg);
        if (self->first.capture([&] { self->ranges(begin, end); })) return 0;
        weft_cancel_loop();
        return WEFT_ECANCELED;
    }

    void finish(int code) {
        first.rethrow();
        check(code);
    }
};

} // namespace detail

/* Calls body(i) for each i in [begin, end), or body(first, last) for ranges that cover it. */
template <class Body>
void parallel_for(int64_t begin, int64_t end, Body &&body,
                  const weft_loop_options *options = nullptr) {
    using shared = const std::remove_reference_t<Body> &;
    constexpr bool takes_index = std::is_invocable_v<shared, int64_t>;
    static_assert(takes_index || std::is_invocable_v<shared, int64_t, int64_t>,
                  "a body takes an index or two, and is not mutable, since many threads call it");
    auto ranges = [&body](int64_t first, int64_t last) {
        detail::copy_if_small<Body> copy = body;
        shared local = copy;
        if constexpr (takes_index)
            for (int64_t i = first; i < last; i++) local(i);
        else
            local(first, last);
    };
    detail::loop<decltype(ranges)> loop{ranges, {}};
    loop.finish(options ? weft_for_with(begin, end, loop.body, &loop, options)
                        : weft_for(begin, end, loop.body, &loop));
}

/* Combines initial, map(begin), ..., map(end - 1) in that order. combine(T, T) must be associative.
 * The grouping is weft_reduce's, so the result is the same at any thread count. */
template <class T, class Map, class Combine>
T reduce(int64_t begin, int64_t end, T initial, Map &&map, const Combine &combine) {
    using shared = const std::remove_reference_t<Map> &;
    static_assert(std::is_invocable_v<shared, int64_t>, "map takes one index, and is not mutable");
    static_assert(std::is_floating_point_v<T> || !std::is_arithmetic_v<T> ||
                      !std::is_floating_point_v<std::decay_t<decltype(map(begin))>>,
                  "the initial value is an integer, so fractions would be cut off: write 0.0");
    if (begin >= end) return initial;
    constexpr uint64_t most_blocks = 1024;
    uint64_t count = uint64_t(end) - uint64_t(begin), length = (count - 1) / most_blocks + 1;
    size_t blocks = (count - 1) / length + 1;

    /* weft_reduce copies values as bytes, so it only cuts the blocks. The values are kept here. */
    struct slot : detail::rooted {
        std::optional<T> value;
    };
    std::unique_ptr<slot[]> slots(new slot[blocks]);
    auto reduce_block = [&](int64_t first, int64_t last) {
        detail::copy_if_small<Map> copy = map;
        shared local = copy;
        T value = local(first);
        for (int64_t i = first + 1; i < last; i++) value = combine(std::move(value), T(local(i)));
        slots[(uint64_t(first) - uint64_t(begin)) / length].value.emplace(std::move(value));
    };
    using loop_type = detail::loop<decltype(reduce_block)>;
    auto body = [](int64_t first, int64_t last, void * /* value */, void *arg) {
        return loop_type::body(first, last, arg);
    };
    loop_type loop{reduce_block, {}};
    char unused;
    weft_reduction how{sizeof how, 1, nullptr, [](void *, const void *, void *) {}, most_blocks};
    loop.finish(weft_reduce(&unused, begin, end, body, &loop, &how));
    for (size_t block = 0; block < blocks; block++)
        if (auto &value = slots[block].value)
            initial = combine(std::move(initial), std::move(*value));
    return initial;
}

} // namespace weft
