/* Tasks, groups, channels, locks and cfunctions. */
#include "support.hpp"

TEST(a_task_gives_its_result_or_its_exception_once) {
    auto task = weft::spawn([own = counted(4)] { return counted(own.number + 1); });
    assert_int_equal(task.get().number, 5);
    assert_int_equal(counted::alive, 0);
    assert_throws(WEFT_EINVAL, task.get());
    assert_throws(2, weft::spawn([] { throw mishap{2}; }).get());

    auto sleeper = weft::spawn(sleep_until_canceled);
    sleeper.cancel();
    assert_throws(WEFT_ECANCELED, sleeper.get());

    int64_t heap_bytes = -1;
    weft::check(weft_stat("gc.heap_bytes", &heap_bytes));
    assert_int_equal(heap_bytes, 0); /* tasks alone do not start the collector */
}

TEST(a_task_ends_with_its_scope) {
    std::atomic<int> finished{0};
    {
        std::vector<weft::task<void>> tasks(10);
        for (int i = 0; i < 20; i++)
            tasks[i % 10] = weft::spawn([&] { finished += weft_sleep(100000) == 0; });
    }
    assert_int_equal(finished, 20);
    assert_throws(1, auto sleeper = weft::spawn(sleep_until_canceled); throw mishap{1});

    auto outer = weft::spawn([] { weft::spawn(sleep_until_canceled).get(); });
    outer.cancel();
    assert_throws(WEFT_ECANCELED, outer.get());
}

TEST(a_group_joins_and_throws_at_the_end_of_its_scope) {
    std::atomic<int> finished{0};
    {
        weft::group group;
        for (int i = 0; i < 10; i++)
            group.spawn(
                [&, own = counted(1)] { group.spawn([&, n = own.number] { finished += n; }); });
    }
    assert_int_equal(finished, 10);
    assert_int_equal(counted::alive, 0);
    assert_throws(3, weft::group group; group.spawn(sleep_until_canceled);
                  group.spawn([] { throw mishap{3}; }));
    assert_throws(4, weft::group group; group.spawn(sleep_until_canceled); throw mishap{4});
    assert_throws(0, weft::group group; group.spawn(sleep_until_canceled); group.cancel());
}

TEST(a_group_can_be_used_again) {
    weft::group group;
    for (int round = 1; round < 3; round++) {
        group.spawn([round] { throw mishap{round}; });
        assert_throws(round, group.wait());
    }
    group.spawn([] { weft::check(weft_sleep(1000)); });
    assert_throws(0, group.wait());
}

TEST(a_channel_passes_and_destroys_values) {
    weft::channel<short> numbers;
    auto sum = weft::spawn([&] {
        int total = 0;
        while (auto number = numbers.receive()) total += *number;
        return total;
    });
    for (short i = 0; i < 100; i++) numbers.send(short(-i));
    numbers.close();
    assert_int_equal(sum.get(), -4950);
    {
        weft::channel<counted> values(2);
        assert_throws(WEFT_ETIMEDOUT, values.receive(0));
        values.send(counted(1));
        values.send(counted(2));
        counted unsent(3);
        assert_throws(WEFT_ETIMEDOUT, values.send(std::move(unsent), 0));
        values.close();
        assert_throws(WEFT_ECLOSED, values.send(std::move(unsent)));
        assert_int_equal(unsent.number, 3);
        assert_int_equal(values.receive()->number, 1);
    }
    assert_int_equal(counted::alive, 0);
}

TEST(locks_work_with_the_standard_guards) {
    weft::mutex mutex;
    weft::shared_mutex table;
    weft::condition_variable changed;
    int turn = 0;
    weft::group group;
    for (int i = 19; i >= 0; i--) {
        group.spawn([&, i] {
            std::shared_lock reading(table);
            std::unique_lock lock(mutex);
            changed.wait(lock, [&] { return turn == i; });
            turn++;
            changed.notify_all();
        });
    }
    group.wait();
    {
        std::unique_lock lock(mutex);
        assert_false(changed.wait_until(lock, weft_now() + 1000, [] { return false; }));
    }
    std::scoped_lock both(mutex, table);
    assert_int_equal(turn, 20);
    assert_false(mutex.try_lock() || table.try_lock_shared());
}

struct point {
    double x;
    float y;
};
struct misdescribed {
    double x, y;
};
template <> inline constexpr const char *weft::struct_type<point> = "{f64,f32}";
template <> inline constexpr const char *weft::struct_type<misdescribed> = "{f64}";

TEST(a_lambda_becomes_a_function_pointer) {
    int numbers[] = {2, 3, 1};
    weft::cfunction compare([own = counted(-1)](const void *a, const void *b) {
        return own.number * (*static_cast<const int *>(a) - *static_cast<const int *>(b));
    });
    auto moved = std::move(compare);
    qsort(numbers, 3, sizeof *numbers, moved);
    assert_true(numbers[0] == 3 && numbers[2] == 1);

    enum class sign : int8_t { minus = -1 };
    weft::cfunction mix([calls = 0](bool a, sign b, uint16_t c, long d, float e, point f, int &g,
                                    char h, double i) mutable {
        return point{a + int(b) + c + double(d) + e + f.x + g + h + i, f.y + float(++calls)};
    });
    point result = mix(true, sign::minus, 60000, -5, 0.5F, {0.25, 7}, numbers[0], 2, 10);
    assert_true(result.x == 60010.75 && result.y == 8);

    assert_ptr_equal(&weft::cfunction([&]() -> int & { return numbers[1]; })(), &numbers[1]);
    weft::cfunction<void(int)> generic([](auto number) { throw mishap{number}; });
    assert_throws(6, generic.get()(6));
    assert_throws(WEFT_EINVAL, weft::cfunction([](misdescribed) {}));
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_task_gives_its_result_or_its_exception_once),
        cmocka_unit_test(a_task_ends_with_its_scope),
        cmocka_unit_test(a_group_joins_and_throws_at_the_end_of_its_scope),
        cmocka_unit_test(a_group_can_be_used_again),
        cmocka_unit_test(a_channel_passes_and_destroys_values),
        cmocka_unit_test(locks_work_with_the_standard_guards),
        cmocka_unit_test(a_lambda_becomes_a_function_pointer),
    };
    return run_at_each_thread_count(tests);
}
