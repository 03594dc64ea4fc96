/* What the tests of <weft.hpp> share. */
#pragma once
#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cstdarg>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>
#include <weft.hpp>
extern "C" { /* last, since it defines common words as macros */
#include <cmocka.h>
}

#define TEST(name) static void name(void ** /* state */)

/* Runs a group of tests on one core, on two, and on more than the machine may have. */
#define run_at_each_thread_count(tests)                                                            \
    (weft_configure("threads", "1") || cmocka_run_group_tests_name("1 thread", tests, 0, 0) ||     \
     weft_configure("threads", "2") || cmocka_run_group_tests_name("2 threads", tests, 0, 0) ||    \
     weft_configure("threads", "8") || cmocka_run_group_tests_name("8 threads", tests, 0, 0))

/* The host's own exception, which has nothing in common with std::exception. */
struct mishap {
    int number;
};

/* The number of the mishap that fn throws, or the code of its weft::error, or 0. */
template <class Fn> int thrown_by(const Fn &fn) {
    try {
        fn();
    } catch (const mishap &thrown) {
        return thrown.number;
    } catch (const weft::error &error) {
        return error.code();
    }
    return 0;
}

#define assert_throws(expected, ...) assert_int_equal(thrown_by([&] { __VA_ARGS__; }), expected)

/* It ends only by throwing WEFT_ECANCELED. */
inline void sleep_until_canceled() { weft::check(weft_sleep_until(WEFT_FOREVER)); }

inline void yield_until(const std::atomic<bool> &flag) {
    while (!flag) weft::check(weft_sleep(10000));
}

/* Counts its live instances, and cannot be copied. */
struct counted {
    static inline std::atomic<int> alive{0};
    explicit counted(int given = 0) : number(given) { alive++; }
    counted(counted &&other) noexcept : number(std::exchange(other.number, -1)) { alive++; }
    counted &operator=(counted &&other) noexcept {
        number = std::exchange(other.number, -1);
        return *this;
    }
    ~counted() { alive--; }
    int number;
};
