/* The interface that a scenario of weft-stress is written against.
 *
 * A scenario is one file in scenarios/PART/, named for the scenario, and one line of
 * CMakeLists.txt. The harness starts a process for it, in which Weft has not yet started, and there
 * calls `prepare`, then `round` until the time is up, then `finish`. A failed check, a crash, a
 * sanitizer's report or a round that outlasts the watchdog fails the scenario. */
#pragma once
#include <weft.h>

/* The functions run on the main thread. */
typedef struct stress_scenario {
    const char *name;
    const char *summary;   /* one line, for --list */
    void (*prepare)(void); /* optional: once, before the first round */
    /* Called until the time is up. A round should be short, since one that is not looks like a
     * hang. Its seed depends only on --seed and the round's number. */
    void (*round)(uint64_t seed);
    void (*finish)(void);         /* optional: once, after the last round */
    void (*apart)(uint64_t seed); /* optional: what stress_apart runs */
    struct stress_scenario *next;
} stress_scenario;

/* Ends a scenario's file: STRESS_SCENARIO(.name = "fork", .summary = "...", .round = run) */
#define STRESS_SCENARIO(...)                                                                       \
    __attribute__((constructor)) static void register_scenario(void) {                             \
        static stress_scenario scenario = {__VA_ARGS__};                                           \
        stress_register(&scenario);                                                                \
    }
void stress_register(stress_scenario *scenario);

typedef struct stress_ending {
    int status;        /* as waitpid gives it; 0 if the function returned */
    char errors[4096]; /* how its standard error begins, with any failed check */
} stress_ending;

/* Runs the scenario's `apart` function in a newly executed process, and waits for that process. Use
 * it for work that would end or cripple the scenario's own process, or that must come before Weft
 * has examined the machine. */
stress_ending stress_apart(uint64_t seed);

/* Runs another program, and waits for it. `arguments` begins with the program's name, and ends with
 * NULL. */
stress_ending stress_program(const char *path, char *const *arguments);

/* Skips the scenario unless the file is there, as it may not be on another machine. */
void stress_need_file(const char *path);

/* ---- The rest works from any task and any thread. ---- */

/* Writes the path of a temporary file that does not exist yet, and returns it. */
enum { STRESS_PATH_SIZE = 512 };
char *stress_new_path(char path[STRESS_PATH_SIZE]);

/* The "threads" setting of this run. */
int stress_threads(void);

/* Restarts the watchdog's timer, so that a long round does not count as hung. */
void stress_progress(void);

/* The value of one of Weft's counters. */
int64_t stress_stat(const char *name);

/* Busy-waits without letting any other task use the thread. */
static inline void stress_spin(uint64_t nanoseconds) {
    for (uint64_t end = weft_now() + nanoseconds; weft_now() < end;) continue;
}

/* stress_skip and stress_fail end the process. Of several concurrent callers, only the first is
 * reported. */
_Noreturn void stress_skip(const char *why_format, ...) WEFT_PRINTF(1, 2);
_Noreturn void stress_fail(const char *file, int line, const char *format, ...) WEFT_PRINTF(3, 4);

/* Fails with the formatted message unless the condition holds. */
#define stress_check(condition, ...)                                                               \
    ((condition) ? (void)0 : stress_fail(__FILE__, __LINE__, __VA_ARGS__))

/* Fails, showing the cause, unless a Weft call gives 0. */
#define stress_ok(call) stress_check((call) == 0, "%s: %s", #call, weft_last_error())

/* Returns the next pseudo-random number and advances `*state` (Wang Yi, wyrand). Any value is a
 * valid state, so a task can seed a stream of its own with one draw, or with the seed plus its
 * index. */
static inline uint64_t stress_random(uint64_t *state) {
    *state += 0xa0761d6478bd642f;
    __uint128_t product = (__uint128_t)*state * (*state ^ 0xe7037ed1a0b428db);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline uint64_t stress_below(uint64_t *state, uint64_t bound) {
    return stress_random(state) % bound;
}

/* Loop options with a schedule chosen at random. */
static inline weft_loop_options stress_any_schedule(uint64_t *state) {
    return (weft_loop_options){sizeof(weft_loop_options),
                               (weft_schedule)stress_below(state, WEFT_SCHEDULE_GREEDY + 1)};
}
