/* The input and the checksum of the sorting workloads, for weft-bench and the oneTBB peer. */
#pragma once
#include <cstdint>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

/* Uniform fractions, or words of 3 to 12 lower-case letters. */
template <class T> std::vector<T> random_values(long count) {
    std::mt19937_64 random(1);
    std::vector<T> values(count);
    for (T &value : values) {
        if constexpr (std::is_floating_point_v<T>) {
            value = std::uniform_real_distribution<T>()(random);
        } else {
            value.resize(3 + random() % 10);
            for (char &letter : value) letter = char('a' + random() % 26);
        }
    }
    return values;
}

template <class T> long order_checksum(const std::vector<T> &values) {
    uint64_t sum = 0;
    for (const T &value : values) sum = sum * 31 + std::hash<T>()(value);
    return long(sum >> 1);
}
