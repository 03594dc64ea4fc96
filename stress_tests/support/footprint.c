/* Samples the process's resources between rounds, on the main thread. When the table of samples is
 * full, every second sample is dropped and `stride` doubles, so the table always spans the whole
 * run. */
#include "stress_tests/support/footprint.h"
#include <inttypes.h>

enum { SAMPLES = 512, MIB = 1 << 20, FEWEST_TO_JUDGE = 9 };
static const uint64_t SECOND = 1000000000, PRINT_EVERY = 10 * SECOND, SETTLED = 120 * SECOND;

static int64_t resident(void) { return process_bytes("VmRSS:"); }
static int64_t heap(void) { return stress_stat("gc.heap_bytes"); }
static int64_t live(void) { return stress_stat("gc.live_bytes"); }
static int64_t outside(void) { return stress_stat("gc.outside_bytes"); }
static int64_t device(void) { return stress_stat("gpu.bytes"); }
static int64_t streams(void) { return stress_stat("gpu.streams"); }
static int64_t descriptors(void) { return count_descriptors(); }
static int64_t cfunctions(void) { return stress_stat("cfunction.slots"); }
static int64_t blocks(void) { return WEFT_CHECKED ? stress_stat("memory.blocks") : 0; }

static const struct measure {
    const char *name;
    int64_t (*read)(void);
    int64_t unit, slack;
} measures[] = {
    {"KiB resident", resident, 1024, STRESS_SANITIZED || EMULATED ? 1024 * MIB : 16 * MIB},
    {"heap", heap, 1024, 16 * MIB},
    {"alive", live, 1024, MIB},
    {"outside", outside, 1024, MIB},
    {"on the GPU", device, 1024, MIB},
    {"streams", streams, 1, 512}, /* Weft creates streams 128 at a time */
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

static int by_value(const void *first, const void *second) {
    int64_t left = *(const int64_t *)first, right = *(const int64_t *)second;
    return (left > right) - (left < right);
}

typedef struct spread {
    int64_t least, median, most;
} spread;

/* Summarises measures[index] over the first (0), middle (1) or last (2) third of the run. */
static spread spread_of(int index, size_t third) {
    int64_t values[SAMPLES / 3];
    size_t length = count / 3, first = (count - length) * third / 2;
    for (size_t at = 0; at < length; at++) values[at] = samples[first + at][index];
    qsort(values, length, sizeof *values, by_value);
    return (spread){values[0], values[length / 2], values[length - 1]};
}

/* A short run is still filling its caches, so it can show only a gross leak. A long run has settled
 * by its middle third, and can show a slow leak too. */
void stress_footprint_judge(void) {
    bool settled = weft_now() - started >= SETTLED;
    for (int index = 0; count >= FEWEST_TO_JUDGE && index < MEASURES; index++) {
        const struct measure *each = &measures[index];
        spread first = spread_of(index, 0), middle = spread_of(index, 1),
               last = spread_of(index, 2);
        if (settled && last.most)
            printf("medians by thirds: %" PRId64 ", %" PRId64 " and %" PRId64 " %s\n",
                   first.median / each->unit, middle.median / each->unit, last.median / each->unit,
                   each->name);
        stress_check(last.least <= first.most + first.most / 4 + each->slack,
                     "memory is not flat: at most %" PRId64 " %s at first, and at least %" PRId64
                     " in the end",
                     first.most / each->unit, each->name, last.least / each->unit);
        stress_check(!settled ||
                         last.median <= middle.median + middle.median / 32 + each->slack / 4,
                     "memory creeps: from %" PRId64 " to %" PRId64 " %s",
                     middle.median / each->unit, last.median / each->unit, each->name);
    }
}
