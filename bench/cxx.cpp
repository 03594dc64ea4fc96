/* The workloads of <weft.hpp>. Those that end in -cxx do the work of their namesakes in
 * scheduler.c. */
#include "peers/kernels.h"
#include "peers/sorting.hpp"
#include <weft.hpp>
extern "C" {
#include "workload.h"
}

namespace {

/* ---- fib-cxx is written as docs/cxx.md teaches, and fib-plain-cxx as the peer is ---- */

long fork_fib(weft_task *self, long n);

inline long fib(weft_task *self, long n) { return n < 2 ? n : fork_fib(self, n); }

long fork_fib(weft_task *self, long n) {
    auto [left, right] = weft::invoke(
        self, [n](weft_task *task) { return fib(task, n - 2); },
        [n](weft_task *task) { return fib(task, n - 1); });
    return left + right;
}

long run_fib(long n) { return fib(weft_self(), n); }

long plain_fib(long n) {
    if (n < 2) return n;
    long left, right;
    weft::invoke([&] { left = plain_fib(n - 1); }, [&] { right = plain_fib(n - 2); });
    return left + right;
}

void warm_up() { run_fib(20); }

long run_launch(long rounds) {
    static long cells[LAUNCH_WIDTH];
    for (long round = 0; round < rounds; round++)
        weft::parallel_for(0, LAUNCH_WIDTH, [](int64_t i) { cells[i] += i; });
    return cells[LAUNCH_WIDTH - 1];
}

long run_mandel(long n) {
    return weft::reduce(
        0, n, 0L, [n](int64_t row) { return mandel_row(row, n); }, std::plus<>());
}

template <class T> long run_sort(long count) {
    std::vector<T> values = random_values<T>(count);
    start_clock();
    weft::sort(values.begin(), values.end());
    stop_clock();
    return order_checksum(values);
}

} // namespace

const workload cxx_workloads[] = {
    {"fib-cxx", run_fib, warm_up},
    {"fib-plain-cxx", plain_fib, warm_up},
    {"launch-cxx", run_launch, warm_up},
    {"mandel-cxx", run_mandel, warm_up},
    {"sort-numbers", run_sort<double>, warm_up},
    {"sort-words", run_sort<std::string>, warm_up},
    {},
};
