/* weft::sort: a parallel quicksort. It partitions without branching on comparisons, as in
 * Edelkamp and Weiss, "BlockQuicksort" (2016), and sets runs of equal elements aside, as in Peters,
 * "Pattern-defeating Quicksort" (2021). Nothing that it does depends on the thread count. */
#pragma once
#include <algorithm>
#include <functional>
#include <iterator>
#include <string>
#include <weft/fork.hpp>
#include <weft/loop.hpp>

namespace weft {
namespace detail {

constexpr int block_length = 64;

/* Partitions fewer than two blocks of elements, and returns the start of the right part. */
template <class It, class Test> It partition_short(It first, It last, const Test &goes_left) {
    uint16_t lefts[2 * block_length], rights[2 * block_length];
    ptrdiff_t left_count = 0, length = last - first;
    for (ptrdiff_t i = 0; i < length; i++) {
        lefts[left_count] = rights[i - left_count] = uint16_t(i);
        left_count += goes_left(first[i]);
    }
    for (ptrdiff_t k = 0; k < length - left_count && rights[k] < left_count; k++)
        std::iter_swap(first + rights[k], first + lefts[left_count - 1 - k]);
    return first + left_count;
}

/* Lists the misplaced elements of one block at each end, swaps them in pairs, and moves inward. */
template <class It, class Test> It partition(It first, It last, const Test &goes_left) {
    uint16_t low[block_length], high[block_length]; /* as distances from the two ends */
    ptrdiff_t low_next = 0, low_end = 0, high_next = 0, high_end = 0;
    while (last - first >= 2 * block_length) {
        if (low_next == low_end) {
            low_next = low_end = 0;
#pragma GCC unroll 8
            for (ptrdiff_t i = 0; i < block_length; i++) {
                low[low_end] = uint16_t(i);
                low_end += !goes_left(first[i]);
            }
        }
        if (high_next == high_end) {
            high_next = high_end = 0;
#pragma GCC unroll 8
            for (ptrdiff_t i = 1; i <= block_length; i++) {
                high[high_end] = uint16_t(i);
                high_end += goes_left(last[-i]);
            }
        }
        for (auto pairs = std::min(low_end - low_next, high_end - high_next); pairs > 0; pairs--)
            std::iter_swap(first + low[low_next++], last - high[high_next++]);
        if (low_next == low_end) first += block_length;
        if (high_next == high_end) last -= block_length;
    }
    return detail::partition_short(first, last, goes_left);
}

/* Partitions pieces of the range in parallel. Then the right parts that lie before the overall
 * boundary are swapped, run by run, with the left parts that lie after it. */
template <class It, class Test> It partition_in_parallel(It first, It last, const Test &goes_left) {
    constexpr int pieces = 64;
    auto start_of = [&](int64_t piece) { return first + (last - first) * piece / pieces; };
    It middles[pieces], boundary = first;
    parallel_for(0, pieces, [&](int64_t i) {
        middles[i] = detail::partition(start_of(i), start_of(i + 1), goes_left);
    });
    for (int i = 0; i < pieces; i++) boundary += middles[i] - start_of(i);

    struct run {
        It low, high;
        ptrdiff_t length;
    } runs[2 * pieces];
    int run_count = 0, source = -1;
    It high = boundary, high_end = boundary; /* what is left of the source piece's left part */
    for (int i = 0; i < pieces; i++) {
        for (It low = middles[i], low_end = std::min(start_of(i + 1), boundary); low < low_end;) {
            while (high >= high_end) {
                high = std::max(start_of(++source), boundary);
                high_end = middles[source];
            }
            ptrdiff_t length = std::min(low_end - low, high_end - high);
            runs[run_count++] = {low, high, length};
            low += length;
            high += length;
        }
    }
    parallel_for(0, run_count, [&](int64_t i) {
        std::swap_ranges(runs[i].low, runs[i].low + runs[i].length, runs[i].high);
    });
    return boundary;
}

template <class It, class Less> struct sorter {
    static constexpr ptrdiff_t longest_insertion = 16, longest_serial = 1024;
    It begin;
    Less &less;
    ptrdiff_t longest_serial_partition;

    void insertion_sort(It first, It last) const {
        for (It next = first; next != last && ++next != last;) {
            if (!less(*next, next[-1])) continue;
            auto value = std::move(*next);
            It hole = next;
            do *hole = std::move(hole[-1]);
            while (--hole != first && less(value, hole[-1]));
            *hole = std::move(value);
        }
    }

    It median(It a, It b, It c) const {
        bool a_below_b = less(*a, *b), b_below_c = less(*b, *c), a_below_c = less(*a, *c);
        return a_below_b == b_below_c ? b : a_below_b == a_below_c ? c : a;
    }

    /* Long ranges are sampled at pseudo-random places, so that no common pattern gives bad pivots.
     */
    It choose_pivot(It first, ptrdiff_t length) const {
        if (length < 128)
            return median(first + length / 4, first + length / 2, first + length * 3 / 4);
        auto random = uint64_t(length);
        It picks[9];
        for (It &pick : picks) {
            random = random * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX */
            pick = first + ptrdiff_t((random >> 16) % uint64_t(length));
        }
        return median(median(picks[0], picks[1], picks[2]), median(picks[3], picks[4], picks[5]),
                      median(picks[6], picks[7], picks[8]));
    }

    template <class Test>
    [[gnu::noinline]] It split(It first, It last, const Test &goes_left) const {
        return last - first > longest_serial_partition
                   ? detail::partition_in_parallel(first, last, goes_left)
                   : detail::partition(first, last, goes_left);
    }

    /* first[-1], if there is one, is in its final place. `depth` limits the recursion. */
    void sort(It first, It last, int depth) const {
        if (last - first <= longest_insertion) return insertion_sort(first, last);
        if (depth == 0) {
            std::make_heap(first, last, std::ref(less));
            return std::sort_heap(first, last, std::ref(less));
        }
        if (It chosen = choose_pivot(first, last - first); chosen != first)
            std::iter_swap(first, chosen);
        auto &pivot = *first;
        if (first != begin && !less(first[-1], pivot)) { /* nothing here is less than the pivot */
            It greater = split(first + 1, last, [&](auto &each) { return !less(pivot, each); });
            return sort(greater, last, depth - 1);
        }
        It middle = split(first + 1, last, [&](auto &each) { return bool(less(each, pivot)); }) - 1;
        if (middle != first) std::iter_swap(first, middle);
        auto left = [&] { sort(first, middle, depth - 1); };
        auto right = [&] { sort(middle + 1, last, depth - 1); };
        if (last - first > longest_serial)
            weft::invoke(left, right);
        else
            left(), right();
    }
};

template <class It, class Less> void quicksort(It first, It last, Less less) {
    ptrdiff_t length = last - first;
    int depth = 2 * (64 - __builtin_clzll(uint64_t(length)));
    /* After a few levels there are enough ranges to keep the cores busy. */
    sorter<It, Less>{first, less, std::max<ptrdiff_t>(length / 12, 1 << 16)}.sort(first, last,
                                                                                  depth);
}

/* Strings are slow to compare and to swap. So this sorts pointers to them, each with a key made of
 * the eight bytes that follow the prefix which all share, and then moves each string to its place.
 */
template <class It> void sort_strings(It strings, ptrdiff_t count) {
    auto shared_with_first = [&](int64_t i) {
        const std::string &a = strings[0], &b = strings[i];
        return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
    };
    auto least = [](ptrdiff_t a, ptrdiff_t b) { return std::min(a, b); };
    auto prefix = size_t(weft::reduce(1, count, PTRDIFF_MAX, shared_with_first, least));

    struct entry {
        uint64_t key;
        std::string *text;
    };
    std::unique_ptr<entry[]> storage(new entry[size_t(count)]);
    entry *entries = storage.get();
    parallel_for(0, count, [&](int64_t i) {
        std::string &text = strings[i];
        uint64_t key = 0;
        for (size_t at = prefix; at < prefix + 8; at++)
            key = key << 8 | uint8_t(text[std::min(at, text.size())]);
        entries[i] = {key, &text};
    });
    detail::quicksort(entries, entries + count, [](const entry &a, const entry &b) {
        return __builtin_expect(a.key != b.key, 1) ? a.key < b.key : *a.text < *b.text;
    });

    std::string *sorted = std::allocator<std::string>().allocate(size_t(count));
    cancel_shield shield; /* these loops cannot fail in any other way, so no string is lost */
    parallel_for(0, count,
                 [&](int64_t i) { new (sorted + i) std::string(std::move(*entries[i].text)); });
    parallel_for(0, count, [&](int64_t i) {
        strings[i] = std::move(sorted[i]);
        std::destroy_at(sorted + i);
    });
    std::allocator<std::string>().deallocate(sorted, size_t(count));
}

} // namespace detail

/* As std::sort, in O(n log n). `less` is called from several threads. */
template <class It, class Less = std::less<>> void sort(It first, It last, Less less = {}) {
    static_assert(std::is_base_of_v<std::random_access_iterator_tag,
                                    typename std::iterator_traits<It>::iterator_category>,
                  "sorting needs random access");
    static_assert(std::is_reference_v<decltype(*first)>, "the elements must be separate objects");
    ptrdiff_t length = last - first, probed = std::min<ptrdiff_t>(length, 1024);
    auto in_order = [&](int64_t i) { return !less(first[i], first[i - 1]); };
    if (std::is_sorted(first, first + probed, std::ref(less)) &&
        weft::reduce(probed, length, true, in_order, std::logical_and<>()))
        return;
    if constexpr (std::is_same_v<decltype(*first), std::string &> &&
                  (std::is_same_v<Less, std::less<>> ||
                   std::is_same_v<Less, std::less<std::string>>))
        if (length > probed) return detail::sort_strings(first, length);
    detail::quicksort(first, last, std::move(less));
}

} // namespace weft
