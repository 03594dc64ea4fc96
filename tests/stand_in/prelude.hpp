/* Enough of CUDA C for a C++ compiler to run kernels. Blocks run one after another. A block's
 * threads are fibers, and each warp runs until it reaches a barrier, so a missing one shows. */
#include "kernel.h"
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <type_traits>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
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

static dim3 threadIdx, blockIdx, blockDim, gridDim;
static const int warpSize = 32;

namespace stand_in {

__align__(128) char dynamic_shared[BLOCK_SHARED_MEMORY] asm("dynamic_shared");

enum { STACK_SIZE = 64 << 10 };
enum state { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

/* The compiler's own jumps are used, since they make no system call and no sanitizer sees them. */
static struct fiber {
    void *place[5];
    void *stack;
    dim3 index;
    state now;
    unsigned mask;
    unsigned long long offered, shown; /* in a shuffle */
} fibers[BLOCK_THREADS], *current;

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

[[gnu::noipa]] static void resume(fiber *next) {
    current = next;
    threadIdx = next->index;
    if (__builtin_setjmp(scheduler)) return;
    if (next->stack) jump(next->place);
    ucontext_t start;
    getcontext(&start);
    next->stack = mmap(0, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start.uc_stack = {next->stack, 0, STACK_SIZE};
    makecontext(&start, run_fiber, 0);
    setcontext(&start);
}

/* For cuModuleUnload. A destructor would also run at exit, under a kernel that is still running. */
extern "C" [[gnu::visibility("default")]] void stand_in_unmap_stacks() {
    for (fiber &each : fibers)
        if (each.stack) munmap(each.stack, STACK_SIZE);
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

static bool run_block(unsigned threads) {
    for (unsigned i = 0; i < threads; i++) fibers[i].now = READY;
    for (bool waiting = true; waiting && !trapped;) {
        for (unsigned first = 0; first < threads; first += warpSize)
            run_warp(fibers + first, threads - first < warpSize ? threads - first : warpSize);
        waiting = false;
        for (unsigned i = 0; i < threads; i++) {
            trapped |= fibers[i].now == AT_WARP_BARRIER;
            if (fibers[i].now != AT_BLOCK_BARRIER) continue;
            fibers[i].now = READY;
            waiting = true;
        }
    }
    return !trapped;
}

static dim3 index_in(dim3 size, unsigned long long number) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

static bool run_grid(const unsigned grid[3], const unsigned block[3]) {
    gridDim = {grid[0], grid[1], grid[2]};
    blockDim = {block[0], block[1], block[2]};
    unsigned threads = block[0] * block[1] * block[2];
    for (unsigned i = 0; i < threads; i++) fibers[i].index = index_in(blockDim, i);
    for (unsigned long long i = 0; i < 1ull * grid[0] * grid[1] * grid[2]; i++) {
        blockIdx = index_in(gridDim, i);
        if (!run_block(threads)) return false;
    }
    return true;
}

template <auto kernel, class... Types, size_t... index>
static constexpr kernel_entry entry_with(std::index_sequence<index...>) {
    return {[](const unsigned *grid, const unsigned *block, void **parameters) {
                body = [](void **values) { kernel(*(Types *)values[index]...); };
                body_parameters = parameters;
                return run_grid(grid, block);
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
static float __int_as_float(int bits) { return *(float *)&bits; }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
static float __fdividef(float x, float y) { return x / y; }
#define __expf expf
#define __logf logf
#define __powf powf
