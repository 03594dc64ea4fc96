/* The walker of stacks: against the C library's, and on rubbish. */
#include "base/unwind/backtrace.h"
#include "tests/dump/scene.h"
#include "tests/support.h"
#include <alloca.h>
#include <execinfo.h>
#include <sys/time.h>

static weft__walker walker;
static volatile sig_atomic_t compared, whole, wrong;

/* The C library's backtrace starts in this handler, and has return addresses. It ends at code
 * with no table, such as AArch64's stubs for calls into a library. */
static void compare(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    weft__backtrace ours = {0};
    weft__probe_invalidate(&walker.probe);
    weft__backtrace_walk(&ours, &walker, weft__frame_interrupted(context), UINTPTR_MAX);
    void *theirs[WEFT__MOST_FRAMES];
    int count = backtrace(theirs, WEFT__MOST_FRAMES), first = 0;
    while (first < count && (uintptr_t)theirs[first] != ours.code[0]) first++;
    int at = 1;
    for (; at < (int)ours.count && ours.code[at] != WEFT__FRAMES_UNSEEN && first + at < count; at++)
        wrong += (uintptr_t)theirs[first + at] != ours.code[at] + 1;
    whole += first + at == count;
    compared++;
}

static int by_text(const void *left, const void *right) {
    char texts[2][32];
    snprintf(texts[0], sizeof texts[0], "%g", *(const double *)left);
    snprintf(texts[1], sizeof texts[1], "%g", *(const double *)right);
    return strcmp(texts[0], texts[1]);
}

/* Both realigned and of varying size, which takes an expression to describe. */
__attribute__((noinline)) static void sort(size_t count) {
    _Alignas(64) volatile double scale = 1.37;
    double *numbers = alloca(count * sizeof *numbers);
    for (size_t at = 0; at < count; at++) numbers[at] = (double)(at * 7 % count) * scale;
    qsort(numbers, count, sizeof *numbers, by_text);
    scene_keep_frame();
}

static void it_agrees_with_the_c_library_at_any_instruction(void **state) {
    (void)state;
    if (SANITIZED) skip(); /* they put signals off, and have their own backtrace */
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = compare, .sa_flags = SA_SIGINFO}, NULL);
    for (size_t round = 0; compared < 1000; round++) {
        int before = compared;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50 + (int)round % 97}}, NULL);
        while (compared == before) sort(2 + round % 16);
    }
    assert_int_equal(wrong, 0);
    assert_in_range(whole, compared * 9 / 10, compared);
}

static void rubbish_ends_a_walk_and_nothing_else(void **state) {
    (void)state;
    static uintptr_t words[512];
    unsigned seed = 1, longest = 0;
    for (int round = 0; round < 2000; round++) {
        for (int at = 0; at < 512; at++) {
            uintptr_t number = rand_r(&seed);
            uintptr_t kinds[] = {(uintptr_t)&words[number % 512], (uintptr_t)qsort + number % 65536,
                                 (uintptr_t)weft_spawn + number % 16384, number << number % 40};
            words[at] = kinds[rand_r(&seed) % 4];
        }
        weft__backtrace found = {0};
        weft__probe_invalidate(&walker.probe);
        weft__backtrace_walk(&found, &walker, weft__frame_calling(&walker.probe, (uintptr_t)words),
                             UINTPTR_MAX);
        assert_in_range(found.count, 1, WEFT__MOST_FRAMES);
        if (found.count > longest) longest = found.count;
    }
    assert_true(longest > 4);
}

/* As a JIT's code would be: at addresses that have no table, with frame pointers. */
static void code_with_no_table_is_walked_by_frame_pointers(void **state) {
    (void)state;
    static char code[3][16];
    static uintptr_t stack[] = {0, (uintptr_t)&stack[3], (uintptr_t)&code[1][1], 0,
                                (uintptr_t)&code[2][1]};
    weft__backtrace found = {0};
    weft__frame frame = {(uintptr_t)code[0], (uintptr_t)stack, (uintptr_t)&stack[1]};
    assert_false(weft__backtrace_walk(&found, &walker, frame, UINTPTR_MAX));
    assert_int_equal(found.count, 4);
    for (int at = 0; at < 3; at++) assert_int_equal(found.code[at], (uintptr_t)code[at]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_the_c_library_at_any_instruction),
        cmocka_unit_test(rubbish_ends_a_walk_and_nothing_else),
        cmocka_unit_test(code_with_no_table_is_walked_by_frame_pointers),
    };
    return !weft__probe_open(&walker.probe) || cmocka_run_group_tests(tests, NULL, NULL);
}
