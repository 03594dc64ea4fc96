/* The stress harness, as a user at a shell sees it. */
#include "tests/test.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { TEXT = 16384 };

#define STRESS "'" FAULTY_STRESS "' "

static char output[TEXT];

static void run(const char *command, int status) {
    char both[TEXT];
    snprintf(both, sizeof both, "%s 2>&1", command);
    FILE *pipe = popen(both, "r");
    assert_non_null(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = 0;
    int ended = pclose(pipe);
    if (!WIFEXITED(ended) || WEXITSTATUS(ended) != status)
        fail_msg("%s gave %#x:\n%s", command, ended, output);
}

/* The rest of the line that has these words, valid until the next call. */
static const char *after(const char *words) {
    static char rest[TEXT / 2];
    const char *found = strstr(output, words);
    if (!found) fail_msg("\"%s\" is not in:\n%s", words, output);
    found = found ? found + strlen(words) : "";
    snprintf(rest, sizeof rest, "%.*s", (int)strcspn(found, "\n"), found);
    return rest;
}

/* The command fails with that report, and so does the command that it prints. */
static void assert_fails_again(const char *command, const char *report) {
    run(command, 1);
    char details[TEXT];
    snprintf(details, sizeof details, "%s", after(report));
    run(after("to run it again: "), 1);
    assert_string_equal(after(report), details);
}

static void the_seed_decides_each_round(void **state) {
    (void)state;
    run(STRESS "talks --rounds 2 --seed 5 --threads 3", 0);
    after("prepare 3\nround ");
    after("finish\ntalks: passed 2 rounds");
    uint64_t first = strtoull(after("\nround "), NULL, 10);
    assert_int_not_equal(strtoull(strstr(strstr(output, "\nround ") + 1, "\nround ") + 7, NULL, 10),
                         first);
    run(STRESS "--seed=5 --rounds=1 TALKS", 0);
    assert_int_equal(strtoull(after("\nround "), NULL, 10), first);
    run(STRESS "--seed=6 --rounds=1 talks", 0);
    assert_int_not_equal(strtoull(after("\nround "), NULL, 10), first);
}

static void rounds_go_on_until_the_time_is_up(void **state) {
    (void)state;
    uint64_t start = weft_now();
    run(STRESS "idles --seconds 0.3", 0);
    assert_true(weft_now() - start >= 300000000);
    run(STRESS "idles --seconds 1000 --rounds 3", 0);
    after("idles: passed 3 rounds");
    run(STRESS "talks --ROUND 2 -- idles", 0);
    after("talks: passed 2 rounds");
    after("idles: passed 2 rounds");
}

static void a_failed_check_is_reported_once(void **state) {
    (void)state;
    assert_fails_again(STRESS "fails --threads 4 --rounds 5",
                       "fails: FAILED in round 3: scenarios.c:");
    assert_null(strstr(strstr(output, "drew") + 1, "drew"));
    assert_fails_again(STRESS "fails-early", "FAILED before the first round");
    after("weft_configure(\"colour\", \"red\"): there is no setting named");
}

static void a_hang_dumps_the_tasks(void **state) {
    (void)state;
    assert_fails_again(STRESS "hangs --watchdog 2", "hangs: FAILED in round 1: it hung for 2 s");
    after("the-stuck-task");
}

static void any_other_end_is_a_failure(void **state) {
    (void)state;
    assert_fails_again(STRESS "crashes", "crashes: FAILED in round 1: it crashed with signal 6");
    assert_fails_again(STRESS "leaves", "leaves: FAILED in round 1: it exited with status 0");
    assert_fails_again(STRESS "objects --rounds 1", "it exited with status 66");
}

static void the_command_carries_the_settings(void **state) {
    (void)state;
    assert_fails_again("WEFT_NOTE=\"it's \\$1\" " STRESS "crashes", "it crashed");
    after("WEFT_NOTE='it'\\''s $1' ");
}

static void other_scenarios_run_after_a_skip_or_a_failure(void **state) {
    (void)state;
    run(STRESS "skips", 0);
    assert_string_equal(after("skips: cannot run here: "), "there is no abacus");
    run(STRESS "skips crashes idles --rounds 1", 1);
    after("1 passed, 1 failed, 1 could not run");
}

static void bad_usage_runs_nothing(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {STRESS "talks nonesuch", "no scenario named \"nonesuch\""},
        {STRESS "--seconds 0", "--seconds is \"0\""},
        {STRESS "--seconds nan", "--seconds is \"nan\""},
        {STRESS "--rounds 0", "--rounds is \"0\""},
        {STRESS "--seed -1", "--seed is \"-1\""},
        {STRESS "--seed 18446744073709551616", "--seed is"},
        {STRESS "--threads many", "threads is \"many\""},
        {STRESS "--colour", "usage:"},
        {STRESS "--colour", "no option '--colour'"},
        {STRESS "--seed --list", "--seed needs a whole number"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        run(cases[i][0], 2);
        after(cases[i][1]);
        assert_null(strstr(output, "passed"));
    }
}

static void the_list_is_in_order(void **state) {
    (void)state;
    run(STRESS "--list", 0);
    assert_memory_equal(output, "talks ", 6);
    assert_non_null(strstr(after("\nidles "), "sleeps"));
}

int main(void) {
    if (EMULATED) return 77; /* the shell cannot start the commands that the harness prints */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seed_decides_each_round),
        cmocka_unit_test(rounds_go_on_until_the_time_is_up),
        cmocka_unit_test(a_failed_check_is_reported_once),
        cmocka_unit_test(a_hang_dumps_the_tasks),
        cmocka_unit_test(any_other_end_is_a_failure),
        cmocka_unit_test(the_command_carries_the_settings),
        cmocka_unit_test(other_scenarios_run_after_a_skip_or_a_failure),
        cmocka_unit_test(bad_usage_runs_nothing),
        cmocka_unit_test(the_list_is_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
