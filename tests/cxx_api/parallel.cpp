/* parallel_for, reduce and invoke. */
#include "support.hpp"

TEST(a_loop_takes_indexes_or_ranges) {
    std::vector<int> visits(10000);
    weft::parallel_for(-5000, 5000, [&](int64_t i) { visits[i + 5000]++; });
    weft_loop_options options{sizeof options, WEFT_SCHEDULE_DYNAMIC, 0, 100};
    auto add_length = [&, one = std::make_unique<int>(1)](int64_t first, int64_t last) {
        for (int64_t i = first; i < last; i++) visits[i] += *one * int(last - first);
    };
    weft::parallel_for(0, 10000, add_length, &options);
    assert_int_equal(std::count(visits.begin(), visits.end(), 101), 10000);
    assert_throws(0, weft::parallel_for(3, 3, [](int64_t) { throw mishap{1}; }));
    options.size = 0;
    assert_throws(WEFT_EINVAL, weft::parallel_for(0, 1, add_length, &options));
} // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it overlooks a lambda's destructor

TEST(an_exception_cancels_waiting_bodies_and_inner_loops) {
    for (weft_schedule schedule : {WEFT_SCHEDULE_AUTO, WEFT_SCHEDULE_GREEDY}) {
        for (int thrower = 0; thrower < 4; thrower++) {
            weft_loop_options options{sizeof options, schedule};
            auto body = [&](int64_t i) {
                counted guard;
                if (i == thrower) throw mishap{7};
                if (i % 2) sleep_until_canceled();
                weft::parallel_for(0, 2, [](int64_t) { sleep_until_canceled(); });
            };
            assert_throws(7, weft::parallel_for(0, 4, body, &options));
            assert_int_equal(counted::alive, 0);
            assert_false(weft_canceled());
        }
    }
}

TEST(a_caught_exception_leaves_outer_work_alone) {
    std::atomic<int> finished{0};
    auto fail_inside = [&] {
        int from_loop =
            thrown_by([] { weft::parallel_for(0, 8, [](int64_t) { throw mishap{1}; }); });
        int from_jobs =
            thrown_by([] { weft::invoke(sleep_until_canceled, [] { throw mishap{2}; }); });
        weft::check(weft_sleep(100000));
        finished += from_loop == 1 && from_jobs == 2;
    };
    weft::parallel_for(0, 50, [&](int64_t) { weft::invoke(fail_inside, fail_inside); });
    assert_int_equal(finished, 100);
}

TEST(a_reduction_keeps_its_order) {
    auto digit = [](int64_t i) { return std::to_string(i % 10); };
    for (int count : {0, 1, 1023, 1025, 5000}) {
        std::string expected = ">";
        for (int i = 0; i < count; i++) expected += digit(i);
        assert_true(weft::reduce(0, count, std::string(">"), digit, std::plus<>()) == expected);
    }
}

TEST(a_sum_is_that_of_fixed_blocks) {
    auto term = [](int64_t i) { return 1 / double(i + 1); };
    double expected = 0;
    for (int64_t block = 0; block < 1024; block++) {
        double sum = 0;
        for (int64_t i = 0; i < 100; i++) sum += term(100 * block + i);
        expected += sum;
    }
    assert_true(weft::reduce(0, 102400, 0.0, term, std::plus<>()) == expected);
    auto one = [](int64_t) { return 1; };
    assert_int_equal(weft::reduce(INT64_MAX - 3000, INT64_MAX, 0, one, std::plus<>()), 3000);
}

TEST(a_reduction_destroys_its_values) {
    auto add = [](counted a, counted b) { return counted(a.number + b.number); };
    auto unless = [](int64_t bad) {
        return [bad](int64_t i) { return i == bad ? throw mishap{3} : counted(1); };
    };
    assert_int_equal(weft::reduce(0, 5000, counted(1), unless(-1), add).number, 5001);
    assert_throws(3, weft::reduce(0, 5000, counted(1), unless(4000), add));
    assert_throws(4, weft::reduce(0, 9, counted(), unless(-1),
                                  [](counted, counted) -> counted { throw mishap{4}; }));
    assert_int_equal(counted::alive, 0);
}

static counted fib(int n, int bad) {
    if (n == bad) throw mishap{n};
    if (n < 2) return counted(n);
    auto [left, right] =
        weft::invoke([=] { return fib(n - 2, bad); }, [=] { return fib(n - 1, bad); });
    return counted(left.number + right.number);
}

TEST(invoke_gives_results_or_an_exception) {
    assert_int_equal(fib(18, -1).number, 2584);
    for (int bad = 1; bad < 16; bad++) assert_throws(bad, fib(16, bad));
    assert_int_equal(counted::alive, 0);
    assert_false(weft_canceled());

    auto counter = [calls = 0]() mutable { return ++calls; };
    auto [text, nothing, owned, first] = weft::invoke(
        [] { return std::string("a"); }, weft_yield,
        [own = std::make_unique<int>(5)]() mutable { return std::move(own); }, counter);
    assert_true(text == "a" && nothing == std::monostate() && *owned == 5);
    assert_int_equal(first + counter(), 3);
}

TEST(either_half_of_invoke_cancels_the_other) {
    std::atomic<bool> has_started{false};
    auto sleeper = [&] {
        counted guard;
        has_started = true;
        sleep_until_canceled();
    };
    auto thrower = [&] {
        yield_until(has_started);
        has_started = false;
        throw mishap{9};
    };
    assert_throws(9, weft::invoke(sleeper, thrower));
    assert_throws(9, weft::invoke(thrower, sleeper));
    assert_int_equal(counted::alive, 0);
    assert_false(weft_canceled());
}

TEST(a_canceled_task_throws_unless_shielded) {
    int calls = 0;
    weft_cancel(weft_self());
    assert_throws(WEFT_ECANCELED, weft::parallel_for(0, 1, [&](int64_t) { calls++; }));
    {
        weft::cancel_shield shield;
        weft::parallel_for(0, 1, [&](int64_t) { calls++; });
    }
    assert_true(weft_cancel_clear());
    assert_int_equal(calls, 1);
}

TEST(an_exception_cancels_under_a_shield_too) {
    weft_cancel(weft_self());
    {
        weft::cancel_shield shield;
        auto body = [](int64_t i) { return i == 3 ? throw mishap{1} : sleep_until_canceled(); };
        assert_throws(1, weft::parallel_for(0, 4, body));
        assert_throws(2, weft::invoke(sleep_until_canceled, [] { throw mishap{2}; }));
        assert_false(weft_canceled());
    }
    assert_true(weft_cancel_clear());
}

TEST(a_cancellation_hides_no_real_failure) {
    auto fail_when_canceled = [] {
        weft_sleep_until(WEFT_FOREVER);
        weft::cancel_shield shield;
        weft::check(weft_sleep(100000));
        throw mishap{8};
    };
    auto task = weft::spawn([&] { weft::invoke(fail_when_canceled, sleep_until_canceled); });
    task.cancel();
    assert_throws(8, task.get());
    assert_throws(8, weft::group group; group.spawn(sleep_until_canceled);
                  group.spawn(fail_when_canceled); group.cancel());
}

TEST(a_new_thread_may_begin_with_invoke) {
    int result = 0;
    std::thread([&] { result = fib(10, -1).number; }).join();
    assert_int_equal(result, 55);
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_takes_indexes_or_ranges),
        cmocka_unit_test(an_exception_cancels_waiting_bodies_and_inner_loops),
        cmocka_unit_test(a_caught_exception_leaves_outer_work_alone),
        cmocka_unit_test(a_reduction_keeps_its_order),
        cmocka_unit_test(a_sum_is_that_of_fixed_blocks),
        cmocka_unit_test(a_reduction_destroys_its_values),
        cmocka_unit_test(invoke_gives_results_or_an_exception),
        cmocka_unit_test(either_half_of_invoke_cancels_the_other),
        cmocka_unit_test(a_canceled_task_throws_unless_shielded),
        cmocka_unit_test(an_exception_cancels_under_a_shield_too),
        cmocka_unit_test(a_cancellation_hides_no_real_failure),
        cmocka_unit_test(a_new_thread_may_begin_with_invoke),
    };
    return run_at_each_thread_count(tests);
}
