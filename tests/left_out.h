/* Skips the cases that LEFT_OUT_FILE lists for this program, each on a line as "PROGRAM CASE". */
#pragma once
#include <stdio.h>
#include <stdlib.h>

static inline bool is_left_out(const char *name) {
    char wanted[256], line[256];
    snprintf(wanted, sizeof wanted, "%s %s\n", TEST_NAME, name);
    FILE *file = fopen(LEFT_OUT_FILE, "r");
    bool is_listed = false;
    while (file && !is_listed && fgets(line, sizeof line, file)) is_listed = !strcmp(line, wanted);
    if (file) fclose(file);
    return is_listed;
}

static inline void skip_case(void **state) {
    (void)state;
    skip();
}

static inline int run_applicable(const char *group, const struct CMUnitTest *cases, size_t count,
                                 CMFixtureFunction set_up, CMFixtureFunction tear_down) {
    struct CMUnitTest *copies = (struct CMUnitTest *)calloc(count, sizeof *copies);
    for (size_t index = 0; index < count; index++) {
        copies[index].name = cases[index].name;
        copies[index].test_func = skip_case;
        if (!is_left_out(cases[index].name)) copies[index] = cases[index];
    }
    int failed = _cmocka_run_group_tests(group, copies, count, set_up, tear_down);
    free(copies);
    return failed;
}

#define _cmocka_run_group_tests run_applicable /* NOLINT(bugprone-reserved-identifier) */
