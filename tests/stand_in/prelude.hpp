/* Enough of CUDA C for a C++ compiler to run kernels. Blocks run one after another. A block's
 * threads are fibers, and each warp runs until it reaches a barrier, so a missing one shows.
 * The blocks of a cooperative launch take turns whenever one polls, and must keep to dynamic shared
 * memory. */
#include "kernel.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <type_traits>
#include <utility>
#ifndef _WIN32
#include <sys/mman.h>
#endif

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
    unsigned x, y, z;
};
struct __align__(8) float2 {
    float x, y;
};
struct __align__(16) float4 {
    float x, y, z, w;
};

struct __align__(8) uint2 {
    unsigned x, y;
};
struct __align__(16) uint4 {
    unsigned x, y, z, w;
};

static dim3 threadIdx, blockIdx, blockDim, gridDim;
static const int warpSize = 32;

namespace stand_in {

__align__(128) char dynamic_shared[BLOCK_SHARED_MEMORY] asm("dynamic_shared");

enum { STACK_SIZE = 64 << 10 };
enum state { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, POLLING, DONE };

/* The compiler's own jumps are used, since they make no system call and no sanitizer sees them. */
static struct fiber {
    void *place[5];
    void *stack;
    dim3 index;
    state now;
    unsigned mask;
    struct {
        unsigned words[6];
    } offered, shown; /* to the other lanes */
} all_fibers[MULTIPROCESSORS][BLOCK_THREADS], *fibers, *current;

static void *scheduler[5];
static void (*body)(void **parameters);
static void **body_parameters;
static bool trapped;

[[gnu::noipa, noreturn]] static void jump(void **place) { __builtin_longjmp(place, 1); }

[[gnu::noipa]] static void stop_at(state reason) {
    current->now = reason;
    if (!__builtin_setjmp(current->place)) jump(scheduler);
}

static void run_fiber() {
    for (;; stop_at(DONE)) body(body_parameters);
}

#ifdef _WIN32
static void *new_stack() { return malloc(STACK_SIZE); }
static void free_stack(void *stack) { free(stack); }
#else
static void *new_stack() {
    return mmap(0, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
static void free_stack(void *stack) { munmap(stack, STACK_SIZE); }
#endif

[[gnu::noipa]] static void resume(fiber *next) {
    current = next;
    threadIdx = next->index;
    if (__builtin_setjmp(scheduler)) return;
    if (next->stack) jump(next->place);
    next->stack = new_stack();
    char *top = (char *)next->stack + STACK_SIZE - 64;
#if defined(__x86_64__)
    __asm__ volatile("mov %0, %%rsp\n\tcall *%1" : : "r"(top), "r"(run_fiber) : "memory");
#else
    __asm__ volatile("mov sp, %0\n\tblr %1" : : "r"(top), "r"(run_fiber) : "memory");
#endif
}

/* For cuModuleUnload. A destructor would also run at exit, under a kernel that is still running. */
extern "C" [[gnu::visibility("default")]] void stand_in_unmap_stacks() {
    for (auto &block : all_fibers)
        for (fiber &each : block)
            if (each.stack) free_stack(each.stack);
}

/* Lets the lanes of a mask go on, if all that have not ended are waiting with it. */
static bool release_lanes(fiber *warp, unsigned lanes, unsigned mask) {
    for (unsigned i = 0; i < lanes; i++)
        if (mask >> i & 1 && warp[i].now != DONE &&
            (warp[i].now != AT_WARP_BARRIER || warp[i].mask != mask))
            return false;
    for (unsigned i = 0; i < lanes; i++) {
        if (!(mask >> i & 1) || warp[i].now == DONE) continue;
        warp[i].now = READY;
        warp[i].shown = warp[i].offered;
    }
    return true;
}

static void run_warp(fiber *warp, unsigned lanes) {
    for (bool moved = true; moved;) {
        moved = false;
        for (unsigned i = 0; i < lanes; i++)
            if (warp[i].now == READY) resume(&warp[i]);
        for (unsigned i = 0; i < lanes; i++)
            if (warp[i].now == AT_WARP_BARRIER && warp[i].mask >> i & 1)
                moved |= release_lanes(warp, lanes, warp[i].mask);
    }
}

/* Runs the block of `fibers` until it has ended, or until a thread polls. True if it has ended. */
static bool continue_block(unsigned threads) {
    for (bool waiting = true; waiting && !trapped;) {
        for (unsigned first = 0; first < threads; first += warpSize)
            run_warp(fibers + first, threads - first < warpSize ? threads - first : warpSize);
        bool polls = false;
        for (unsigned i = 0; i < threads; i++) {
            if (fibers[i].now != POLLING) continue;
            fibers[i].now = READY;
            polls = true;
        }
        if (polls) return false;
        waiting = false;
        for (unsigned i = 0; i < threads; i++) {
            trapped |= fibers[i].now == AT_WARP_BARRIER;
            if (fibers[i].now != AT_BLOCK_BARRIER) continue;
            fibers[i].now = READY;
            waiting = true;
        }
    }
    return true;
}

static dim3 index_in(dim3 size, unsigned long long number) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

/* Runs `count` blocks in turns. */
static void run_blocks(unsigned long long first, unsigned count) {
    static char saved_shared[MULTIPROCESSORS][BLOCK_SHARED_MEMORY];
    unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned block = 0; block < count; block++) {
        for (unsigned i = 0; i < threads; i++) {
            all_fibers[block][i].now = READY;
            all_fibers[block][i].index = index_in(blockDim, i);
        }
        if (count > 1) memset(saved_shared[block], -1, BLOCK_SHARED_MEMORY);
    }
    for (bool have_ended = false; !have_ended;) {
        have_ended = true;
        for (unsigned block = 0; block < count; block++) {
            fibers = all_fibers[block];
            blockIdx = index_in(gridDim, first + block);
            if (count > 1) memcpy(dynamic_shared, saved_shared[block], BLOCK_SHARED_MEMORY);
            have_ended &= continue_block(threads);
            if (count > 1) memcpy(saved_shared[block], dynamic_shared, BLOCK_SHARED_MEMORY);
        }
    }
}

static bool run_grid(const unsigned grid[3], const unsigned block[3], bool cooperative) {
    gridDim = {grid[0], grid[1], grid[2]};
    blockDim = {block[0], block[1], block[2]};
    unsigned long long blocks = 1ull * grid[0] * grid[1] * grid[2],
                       at_once = cooperative ? blocks : 1;
    for (unsigned long long first = 0; first < blocks && !trapped; first += at_once)
        run_blocks(first, at_once);
    return !trapped;
}

template <auto kernel, class... Types, size_t... index>
static constexpr kernel_entry entry_with(std::index_sequence<index...>) {
    return {[](const unsigned *grid, const unsigned *block, bool cooperative, void **parameters) {
                body = [](void **values) { kernel(*(Types *)values[index]...); };
                body_parameters = parameters;
                return run_grid(grid, block, cooperative);
            },
            sizeof...(Types),
            {{sizeof(Types), std::is_pointer_v<Types>}...}};
}

template <auto kernel, class... Types> static constexpr kernel_entry entry_for(void (*)(Types...)) {
    return entry_with<kernel, Types...>(std::index_sequence_for<Types...>());
}

static int lane() { return (current - fibers) % warpSize; }

static void meet(unsigned mask) {
    current->mask = mask;
    stop_at(AT_WARP_BARRIER);
}

/* A source outside the caller's group of lanes gives it its own value. */
template <class T> static T shuffle(unsigned mask, T value, int source, int width) {
    memcpy(&current->offered, &value, sizeof value);
    meet(mask);
    if (source >= 0 && source / width == lane() / width)
        memcpy(&value, &current[source - lane()].shown, sizeof value);
    return value;
}

} // namespace stand_in

#define STAND_IN_KERNEL(name)                                                                      \
    extern "C" [[gnu::visibility("default")]] const kernel_entry stand_in_kernel_##name =          \
        stand_in::entry_for<name>(name);

static void __syncthreads() { stand_in::stop_at(stand_in::AT_BLOCK_BARRIER); }
static void __syncwarp(unsigned mask = ~0u) { stand_in::meet(mask); }

static void __trap() {
    stand_in::trapped = true;
    stand_in::stop_at(stand_in::DONE);
}

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    return stand_in::shuffle(mask, value, stand_in::lane() / width * width + source % width, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int by, int width = warpSize) {
    return stand_in::shuffle(mask, value, stand_in::lane() + by, width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int by, int width = warpSize) {
    return stand_in::shuffle(mask, value, stand_in::lane() - by, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
    return stand_in::shuffle(mask, value, stand_in::lane() ^ bits, width);
}

/* Only one thread of a module runs at a time. */
template <class T, class U> T atomicAdd(T *total, U more) {
    return std::exchange(*total, *total + more);
}
static void __threadfence() {}

/* The driver sets it. Like the real vprintf, it is named only in images that print. */
[[gnu::visibility("default")]] inline void (*stand_in_vprintf)(const char *text);

template <class... Types> static void buffered_printf(const char *format, Types... values) {
    char text[256];
    snprintf(text, sizeof text, format, values...);
    stand_in_vprintf(text);
}
#define printf buffered_printf

/* Nanoseconds, as if the GPU ran at 1 GHz. */
static long long clock64() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void __nanosleep(unsigned nanoseconds) {
    timespec span = {0, nanoseconds};
    nanosleep(&span, 0);
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T __ldg(const T *address) { return *address; }
static float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
static int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
static float __int_as_float(int bits) { return *(float *)&bits; }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
static float __fdividef(float x, float y) { return x / y; }
static unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned chosen = 0;
    for (int i = 0; i < 4; i++) chosen |= (bytes >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
    return chosen;
}
#define __expf expf
#define __logf logf
#define __powf powf

/* ---- In place of the inline PTX in tools/train/ptx.cu. Fragments are laid out as in the PTX ISA's
 * section on mma.sync. ---- */

namespace stand_in {

static float half_in(unsigned word, int index) {
    unsigned bits = word >> 16 * index, exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent
                     ? __int_as_float((exponent < 31 ? exponent + 112 : 255) << 23 | fraction << 13)
                     : fraction * 0x1p-24f;
    return bits & 0x8000 ? -size : size;
}

static unsigned half_of(float value) {
    unsigned sign = signbit(value) ? 0x8000 : 0;
    if (!(fabsf(value) < 65520)) return isnan(value) ? 0x7fff : sign | 0x7c00;
    int exponent = max(ilogbf(value), -14);
    return sign | ((exponent + 14 << 10) + (unsigned)rintf(ldexpf(fabsf(value), 10 - exponent)));
}

} // namespace stand_in

static void mma_halves(float d[4], uint4 a, uint2 b) {
    using namespace stand_in;
    current->offered = {{a.x, a.y, a.z, a.w, b.x, b.y}};
    meet(~0u);
    const fiber *warp = current - lane();
    for (int i = 0; i < 4; i++) {
        const fiber *row = warp + lane() / 4 * 4, *column = warp + (lane() % 4 * 2 + i % 2) * 4;
        for (int k = 0; k < 16; k++)
            d[i] += half_in(row[k / 2 % 4].shown.words[k / 8 * 2 + i / 2], k % 2) *
                    half_in(column[k / 2 % 4].shown.words[4 + k / 8], k % 2);
    }
}
static float2 unpack_halves(unsigned packed) {
    return {stand_in::half_in(packed, 0), stand_in::half_in(packed, 1)};
}
static unsigned pack_halves(float low, float high) {
    return stand_in::half_of(high) << 16 | stand_in::half_of(low);
}
static unsigned pack_saturated(float low, float high) {
    auto limit = [](float value) { return fabsf(value) > 65504 ? copysignf(65504, value) : value; };
    return pack_halves(limit(low), limit(high));
}
static float fast_exp(float value) { return expf(value); }
static float fast_sqrt(float value) { return sqrtf(value); }
static float fast_reciprocal(float value) { return 1 / value; }
static void prefetch_to_l2(const void *) {}
static void increment_release(unsigned *counter) { ++*counter; }
static unsigned load_acquire(const unsigned *counter) {
    stand_in::stop_at(stand_in::POLLING);
    return *counter;
}
