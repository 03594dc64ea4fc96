/* Samples of the process's size, for the main thread. When they fill their table, every other one
 * goes. */
#include "footprint.h"
#include <inttypes.h>

enum { SAMPLES = 512, MIB = 1 << 20, FEWEST_TO_JUDGE = 9 };
static const uint64_t SECOND = 1000000000, PRINT_EVERY = 10 * SECOND;

static int64_t resident(void) { return process_bytes("VmRSS:"); }
static int64_t heap(void) { return stress_stat("gc.heap_bytes"); }
static int64_t live(void) { return stress_stat("gc.live_bytes"); }
static int64_t outside(void) { return stress_stat("gc.outside_bytes"); }
static int64_t device(void) { return stress_stat("gpu.bytes"); }
static int64_t descriptors(void) { return count_descriptors(); }
static int64_t cfunctions(void) { return stress_stat("cfunction.slots"); }
static int64_t blocks(void) { return WEFT_CHECKED ? stress_stat("memory.blocks") : 0; }

static const struct measure {
    const char *name;
    int64_t (*read)(void);
    int64_t unit, slack; /* it may grow by the slack and by a quarter */
} measures[] = {
    {"KiB resident", resident, 1024, STRESS_SANITIZED || EMULATED ? 1024 * MIB : 16 * MIB},
    {"heap", heap, 1024, 16 * MIB},
    {"alive", live, 1024, MIB},
    {"outside", outside, 1024, MIB},
    {"on the GPU", device, 1024, MIB},
    {"descriptors", descriptors, 1, 0},
    {"cfunction slots", cfunctions, 1, 16384},
    {"blocks", blocks, 1, 200},
};
enum { MEASURES = sizeof measures / sizeof *measures };

static int64_t samples[SAMPLES][MEASURES];
static size_t count;
static uint64_t rounds, stride = 1, started, printed;

static void print(const int64_t *sample) {
    printed = weft_now();
    printf("%6" PRIu64 " s:", (printed - started) / SECOND);
    for (int index = 0; index < MEASURES; index++)
        if (sample[index] || index == 0)
            printf("%s %" PRId64 " %s", index ? "," : "", sample[index] / measures[index].unit,
                   measures[index].name);
    printf(", %d threads\n", count_threads());
    fflush(stdout);
}

void stress_footprint_note(void) {
    if (rounds == 0) started = printed = weft_now();
    if (rounds++ % stride != 0) return;
    for (int index = 0; index < MEASURES; index++) samples[count][index] = measures[index].read();
    if (weft_now() - printed >= PRINT_EVERY) print(samples[count]);
    if (++count < SAMPLES) return;
    for (count = 1; count < SAMPLES / 2; count++)
        memcpy(samples[count], samples[2 * count], sizeof *samples);
    stride *= 2;
}

void stress_footprint_judge(void) {
    for (int index = 0; count >= FEWEST_TO_JUDGE && index < MEASURES; index++) {
        const struct measure *each = &measures[index];
        int64_t early = 0, late = INT64_MAX;
        for (size_t at = 0; at < count / 3; at++) {
            if (samples[at][index] > early) early = samples[at][index];
            if (samples[count - 1 - at][index] < late) late = samples[count - 1 - at][index];
        }
        stress_check(late <= early + early / 4 + each->slack,
                     "memory is not flat: at most %" PRId64 " %s at first, and at least %" PRId64
                     " in the end",
                     early / each->unit, each->name, late / each->unit);
    }
}
