/* Each task has its own exceptions also where the program has its own copy of the C++ library. */
#include "tests/cxx_api/support.hpp"

static bool keeps_its_exception(int number) {
    try {
        try {
            throw mishap{number};
        } catch (...) {
            for (int round = 0; round < 10; round++) weft_yield();
            throw;
        }
    } catch (const mishap &caught) {
        return caught.number == number;
    }
}

TEST(tasks_may_wait_in_a_catch_block) {
    std::vector<weft::task<bool>> tasks(100);
    for (int number = 0; number < 100; number++)
        tasks[number] = weft::spawn([number] { return keeps_its_exception(number); });
    for (auto &each : tasks) assert_true(each.get());
}

int main() {
    const CMUnitTest tests[] = {cmocka_unit_test(tasks_may_wait_in_a_catch_block)};
    return weft_configure("threads", "1") || cmocka_run_group_tests(tests, nullptr, nullptr);
}
