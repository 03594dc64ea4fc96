/* Weft for C++17: a thin layer over the C API, which this header also declares. docs/cxx.md is its
 * manual. A function that can fail throws weft::error. Names in weft::detail are not for hosts. */
#pragma once
#include <weft.h>
#include <weft/cfunction.hpp>
#include <weft/chan.hpp>
#include <weft/error.hpp>
#include <weft/fork.hpp>
#include <weft/gc.hpp>
#include <weft/gpu.hpp>
#include <weft/loop.hpp>
#include <weft/sort.hpp>
#include <weft/sync.hpp>
#include <weft/task.hpp>
