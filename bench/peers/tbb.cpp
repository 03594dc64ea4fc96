// oneTBB. Usage: tbb WORKLOAD SIZE THREADS
#include "kernels.h"
#include "sorting.hpp"
#include "timing.h"
#include <functional>
#include <string>
#include <tbb/tbb.h>

static long fib(long n) {
    if (n < 2) return n;
    long a, b;
    tbb::parallel_invoke([&] { a = fib(n - 1); }, [&] { b = fib(n - 2); });
    return a + b;
}

static long skynet(long first, long count) {
    if (count == 1) return first;
    long part[10], sum = 0;
    tbb::task_group group;
    for (long i = 0; i < 10; i++)
        group.run([=, &part] { part[i] = skynet(first + i * count / 10, count / 10); });
    group.wait();
    for (long p : part) sum += p;
    return sum;
}

static long launch(long rounds) {
    static long cells[LAUNCH_WIDTH];
    for (long r = 0; r < rounds; r++)
        tbb::parallel_for(
            0L, long{LAUNCH_WIDTH}, [](long i) { cells[i] += i; }, tbb::static_partitioner());
    return cells[LAUNCH_WIDTH - 1];
}

static long mandel(long n) {
    return tbb::parallel_reduce(
        tbb::blocked_range<long>(0, n), 0L,
        [n](const tbb::blocked_range<long> &rows, long sum) {
            for (long row = rows.begin(); row < rows.end(); row++) sum += mandel_row(row, n);
            return sum;
        },
        std::plus<long>());
}

template <class T> static void sort(const char *name, long count) {
    std::vector<T> values = random_values<T>(count);
    double start = now();
    tbb::parallel_sort(values.begin(), values.end());
    double seconds = now() - start;
    report_seconds(name, seconds, order_checksum(values));
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    std::string name = argv[1];
    long size = atol(argv[2]);
    tbb::global_control threads(tbb::global_control::max_allowed_parallelism, atoi(argv[3]));
    fib(20);
    double start = now();
    if (name == "fib")
        report(argv[1], start, fib(size));
    else if (name == "skynet")
        report(argv[1], start, skynet(0, size));
    else if (name == "launch")
        report(argv[1], start, launch(size));
    else if (name == "mandel")
        report(argv[1], start, mandel(size));
    else if (name == "sort-numbers")
        sort<double>(argv[1], size);
    else if (name == "sort-words")
        sort<std::string>(argv[1], size);
    else
        return 2;
}
