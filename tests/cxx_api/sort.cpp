/* weft::sort. */
#include "support.hpp"
#include <cmath>
#include <deque>

/* Long enough for a parallel partition. */
constexpr int LONG = 70000;

static std::vector<int> pattern(int kind, int length) {
    std::mt19937 random(length);
    std::vector<int> values(length);
    for (int i = 0; i < length; i++) {
        int any = int(random() >> 1);
        const int kinds[] = {
            any, any % 3, 0, i, -i, std::min(i, length - i), i % 100, i + 1 < length ? i : 0};
        values[i] = kinds[kind];
    }
    return values;
}

template <class Values> static bool sorts_as_std_sort(Values values) {
    Values expected = values;
    std::sort(expected.begin(), expected.end());
    weft::sort(values.begin(), values.end());
    return values == expected;
}

TEST(patterns_are_sorted_in_n_log_n) {
    for (int kind = 0; kind < 8; kind++) {
        for (int length : {0, 1, 2, 16, 17, 128, 129, 130, 1025, LONG}) {
            std::vector<int> values = pattern(kind, length), expected = values;
            std::sort(expected.begin(), expected.end());
            std::atomic<long> comparisons{0};
            weft::sort(values.begin(), values.end(), [&](int a, int b) {
                comparisons.fetch_add(1, std::memory_order_relaxed);
                return a < b;
            });
            assert_true(values == expected);
            assert_true(double(comparisons) <= 2.5 * length * std::log2(length + 1));
        }
    }
    std::vector<int> values = pattern(0, LONG);
    assert_true(sorts_as_std_sort(std::deque<int>(values.begin(), values.end())));
}

TEST(strings_may_share_a_prefix_and_hold_any_byte) {
    std::mt19937 random(1);
    for (const char *prefix : {"", "a prefix of more than one key"}) {
        std::vector<std::string> words(3000, prefix);
        for (std::string &word : words)
            for (auto length = random() % 20; length > 0; length--) word += "\0a\xff"[random() % 3];
        assert_true(sorts_as_std_sort(words));
    }
}

TEST(equal_elements_end_in_one_order_at_any_thread_count) {
    static std::vector<int> first_order;
    std::vector<int> order(LONG);
    std::iota(order.begin(), order.end(), 0);
    weft::sort(order.begin(), order.end(), [](int a, int b) { return a % 1000 < b % 1000; });
    if (first_order.empty()) first_order = order;
    assert_true(order == first_order);
}

TEST(elements_may_be_move_only_and_comparisons_may_throw) {
    std::vector<counted> values;
    for (int number : pattern(0, LONG)) values.emplace_back(number);
    for (int calls_left : {5000, 500000}) {
        std::atomic<int> left{calls_left};
        auto less = [&](const counted &a, const counted &b) {
            return --left == 0 ? throw mishap{1} : a.number < b.number;
        };
        assert_throws(1, weft::sort(values.begin(), values.end(), less));
        assert_int_equal(counted::alive, LONG);
    }
}

TEST(an_inconsistent_order_loses_nothing) {
    std::vector<int> values(LONG);
    std::iota(values.begin(), values.end(), 0);
    std::vector<int> expected = values;
    weft::sort(values.begin(), values.end(), [](int, int) { return true; });
    std::sort(values.begin(), values.end());
    assert_true(values == expected);
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(patterns_are_sorted_in_n_log_n),
        cmocka_unit_test(strings_may_share_a_prefix_and_hold_any_byte),
        cmocka_unit_test(equal_elements_end_in_one_order_at_any_thread_count),
        cmocka_unit_test(elements_may_be_move_only_and_comparisons_may_throw),
        cmocka_unit_test(an_inconsistent_order_loses_nothing),
    };
    return run_at_each_thread_count(tests);
}
