/* Facts, the origins of settings, and the manual's list of them. */
#include "tests/support.h"
#include <fcntl.h>
#include <sched.h>

typedef struct seen {
    const char *name;
    char value[64], error[256];
    int64_t number;
    weft_setting_origin origin;
} seen;

static int copy_if_wanted(const weft_setting *setting, void *arg) {
    seen *wanted = arg;
    if (strcmp(setting->name, wanted->name) != 0) return 0;
    snprintf(wanted->value, sizeof wanted->value, "%s", setting->value);
    snprintf(wanted->error, sizeof wanted->error, "%s", setting->error ? setting->error : "");
    wanted->number = setting->number;
    wanted->origin = setting->origin;
    return 7;
}

static seen look_at(const char *name) {
    seen wanted = {name};
    if (weft_settings_visit(copy_if_wanted, &wanted) != 7) wanted.name = NULL;
    return wanted;
}

static bool is(const char *name, const char *value, weft_setting_origin origin) {
    seen now = look_at(name);
    return strcmp(now.value, value) == 0 && now.origin == origin;
}

static int origins_in_order(void) {
    unsetenv("WEFT_THREADS");
    require(is("threads", "auto", WEFT_SETTING_DEFAULT));
    require(look_at("threads").number == stat_of("sched.threads"));
    require(weft_configure_default("Threads", "3") == 0 && stat_of("sched.threads") == 3);
    require(is("threads", "3", WEFT_SETTING_HOST_DEFAULT));
    setenv("WEFT_THREADS", " 5 ", true);
    require(is("threads", "5", WEFT_SETTING_ENVIRONMENT) && weft_init() == 0);
    require(weft_configure_default("threads", "4") == 0 && stat_of("sched.threads") == 5);
    require(weft_configure_default("threads", "many") == WEFT_EINVAL);
    require(weft_configure("threads", "2") == 0 && weft_configure_default("threads", "4") == 0);
    require(weft_shutdown() == 0 && weft_init() == 0 &&
            is("threads", "2", WEFT_SETTING_CONFIGURED));
    return weft_shutdown();
}

static int defaults_while_running(void) {
    setenv("WEFT_BIND", "off", true);
    setenv("WEFT_THREADS", "", true);
    require(weft_configure_default("bind", "cores") == 0 && weft_init() == 0);
    require(is("bind", "off", WEFT_SETTING_ENVIRONMENT));
    require(weft_configure_default("stop_signal", "SIGPWR") == WEFT_EBUSY);
    setenv("WEFT_THREADS", "5", true); /* too late to count */
    require(weft_configure_default("threads", "3") == 0 && stat_of("sched.threads") == 3);
    require(is("threads", "3", WEFT_SETTING_HOST_DEFAULT));
    return weft_shutdown();
}

static int bad_variable(void) {
    setenv("WEFT_STACK_SIZE", "big", true);
    setenv("WEFT_HEAP_LIMIT", "1.5 gib", true);
    require(weft_init() == WEFT_EINVAL);
    require(strcmp(look_at("stack_size").error, weft_last_error()) == 0);
    require(is("stack_size", "256K", WEFT_SETTING_DEFAULT));
    require(is("heap_limit", "1536M", WEFT_SETTING_ENVIRONMENT));
    require(look_at("heap_limit").number == 3LL << 29);
    require(strstr(weft_last_error(), "from 64K to 1G"));
    require(weft_configure("heap_minimum", ".5M") == 0 &&
            look_at("heap_minimum").number == 1 << 19);
    require(weft_configure("heap_minimum", ".M") && weft_configure("gc_every", ".5"));
    require(weft_configure("stack_size", "1M") == 0 && !*look_at("stack_size").error);
    return 0;
}

static int default_behind_a_bad_variable(void) {
    setenv("WEFT_STACK_SIZE", "big", true);
    require(weft_configure_default("stack_size", "1M") == 0 && weft_init() == WEFT_EINVAL);
    require(is("stack_size", "1M", WEFT_SETTING_HOST_DEFAULT));
    unsetenv("WEFT_STACK_SIZE");
    require(weft_init() == 0 && is("stack_size", "1M", WEFT_SETTING_HOST_DEFAULT));
    return weft_shutdown();
}

static int configure_again(const weft_setting *setting, void *unused) {
    (void)unused;
    return weft_configure(setting->name, setting->value);
}

static int values_read_back(void) { return weft_settings_visit(configure_again, NULL); }

static int limit_before_and_after(void) {
    unsetenv("WEFT_HEAP_LIMIT");
    int64_t before = look_at("heap_limit").number;
    require(before > 0 && weft_gc_alloc(8) && look_at("heap_limit").number == before);
    return 0;
}

static void each_origin_overrides_those_before_it(void **state) {
    (void)state;
    assert_passes_apart(origins_in_order);
    assert_passes_apart(defaults_while_running);
}

static void a_bad_variable_is_told_beside_the_rest(void **state) {
    (void)state;
    assert_passes_apart(bad_variable);
    assert_passes_apart(default_behind_a_bad_variable);
}

static void what_is_told_holds(void **state) {
    (void)state;
    assert_passes_apart(values_read_back);
    assert_passes_apart(limit_before_and_after);
}

static int count_fact(const weft_fact *fact, void *count) {
    ++*(int *)count;
    return strcmp(fact->name, "page_size") == 0 && fact->number == getpagesize() ? 7 : 0;
}

static void facts_start_nothing_and_leave_nothing_open(void **state) {
    (void)state;
    int count = 0, lowest = dup(STDERR_FILENO);
    close(lowest);
    assert_ok(weft_facts_visit("CPU", count_fact, &count));
    assert_ok(weft_facts_visit("cfunction", count_fact, &count));
    assert_true(count > 0);
    assert_int_equal(weft_facts_visit("memory", count_fact, &count), 7);
    assert_int_equal(fcntl(lowest, F_GETFD), -1);
    assert_int_equal(stat_of("sched.workers"), 0);
    assert_fails(weft_facts_visit("disk", count_fact, &count), WEFT_EINVAL, "\"disk\"");
    assert_fails(weft_facts_visit(NULL, NULL, NULL), WEFT_EINVAL, "function");
    assert_fails(weft_settings_visit(NULL, NULL), WEFT_EINVAL, "function");
}

static int copy_if_named(const weft_fact *fact, void *arg) {
    seen *wanted = arg;
    if (strcmp(fact->name, wanted->name) != 0) return 0;
    snprintf(wanted->value, sizeof wanted->value, "%s", fact->text);
    wanted->number = fact->number;
    return weft_fail(WEFT_EIO, "seen enough");
}

static seen fact_of(const char *topic, const char *name) {
    seen wanted = {name};
    weft_facts_visit(topic, copy_if_named, &wanted);
    return wanted;
}

static int look_and_then_bind(void) {
    unsetenv("WEFT_THREADS");
    require(fact_of("cpu", "processors").number > 0 && look_at("threads").number > 0);
#ifdef _WIN32
    require(bind_to_one_processor() && weft_init() == 0);
#else
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0 && weft_init() == 0);
#endif
    require(stat_of("sched.threads") == 1 && look_at("threads").number == 1);
    require(strcmp(fact_of("cpu", "processors").value, "1") == 0);
    return weft_shutdown();
}

static void looking_does_not_settle_the_count_of_threads(void **state) {
    (void)state;
    assert_passes_apart(look_and_then_bind);
}

static int stop_at_the_driver(void) {
    fact_of("gpu", "driver_path");
    require(strcmp(weft_last_error(), "seen enough") == 0 && stat_of("gpu.contexts") == 0);
    return 0;
}

static void a_visit_that_is_ended_keeps_its_cause(void **state) {
    (void)state;
    assert_passes_apart(stop_at_the_driver);
}

static int find_in_manual(const weft_setting *setting, void *listed) {
    char word[64];
    snprintf(word, sizeof word, "`%s`", setting->name);
    return strstr(listed, word) ? 0 : weft_fail(WEFT_EINVAL, "the manual lacks %s", word);
}

static void the_manual_lists_exactly_the_settings(void **state) {
    (void)state;
    FILE *page = fopen(SETTINGS_PAGE, "re");
    assert_non_null(page);
    char line[1024], listed[4096] = "", *rest = listed;
    while (fgets(line, sizeof line, page) && strcmp(line, "## Counters\n") != 0)
        if (strncmp(line, "| `", 3) == 0) strncat(listed, line + 1, strcspn(line + 1, "|"));
    fclose(page);
    assert_ok(weft_settings_visit(find_in_manual, listed));
    for (const char *name; (name = strsep(&rest, "`, "));) {
        bool only_if_checked = strncmp(name, "chaos_", strlen("chaos_")) == 0;
        if (*name && !only_if_checked && !look_at(name).name) fail_msg("%s is no setting", name);
    }
}

static void the_macros_give_the_version(void **state) {
    (void)state;
    char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR,
             WEFT_VERSION_PATCH);
    assert_string_equal(weft_version(), text);
#if !WEFT_VERSION_AT_LEAST(1, 1) || !WEFT_VERSION_AT_LEAST(0, 99) ||                               \
    WEFT_VERSION_AT_LEAST(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR + 1)
    fail();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_origin_overrides_those_before_it),
        cmocka_unit_test(a_bad_variable_is_told_beside_the_rest),
        cmocka_unit_test(what_is_told_holds),
        cmocka_unit_test(facts_start_nothing_and_leave_nothing_open),
        cmocka_unit_test(looking_does_not_settle_the_count_of_threads),
        cmocka_unit_test(a_visit_that_is_ended_keeps_its_cause),
        cmocka_unit_test(the_manual_lists_exactly_the_settings),
        cmocka_unit_test(the_macros_give_the_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
