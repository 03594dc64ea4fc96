/* Teams: regions, barriers, and how members get on with tasks, the collector and fork(). */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <sys/syscall.h>

enum { MEMBERS = 5, ROUNDS = 300 };

static weft_team *team;
static atomic_uint count;

static int make_team(void **state) {
    (void)state;
    count = 0;
    return weft_team_new(&team);
}

static int free_team(void **state) {
    (void)state;
    weft_team_free(team);
    return 0;
}

static void note_thread(unsigned member, void *threads) {
    ((long *)threads)[member] = syscall(SYS_gettid);
}

static void a_member_keeps_its_thread_as_regions_change_size(void **state) {
    (void)state;
    long first[MEMBERS];
    assert_ok(weft_team_run(team, MEMBERS, note_thread, first));
    assert_int_equal(first[0], syscall(SYS_gettid));
    for (unsigned member = 1; member < MEMBERS; member++)
        assert_int_not_equal(first[member], first[member - 1]);
    for (unsigned round = 0; round < ROUNDS; round++) {
        long later[MEMBERS + 1] = {0};
        unsigned members = 1 + round * 7 % MEMBERS;
        if (round % 100 == 0) weft_sleep(3 * MILLISECOND); /* the members fall asleep */
        assert_ok(weft_team_run(team, members, note_thread, later));
        assert_memory_equal(first, later, members * sizeof *first);
        assert_int_equal(later[members], 0);
    }
}

static void spin_for_the_others(unsigned member, void *unused) {
    (void)member, (void)unused;
    for (count++; count < MEMBERS;) continue;
}

static void members_run_at_once_on_any_number_of_cores(void **state) {
    (void)state;
    assert_ok(weft_team_run(team, MEMBERS, spin_for_the_others, NULL));
    assert_int_equal(count, MEMBERS);
}

static void pass_numbers_round(unsigned member, void *arg) {
    unsigned *numbers = arg;
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned next = numbers[(member + 1) % MEMBERS];
        if (round % 64 == member) weft_sleep(2 * MILLISECOND);
        weft_team_barrier(team, member);
        numbers[member] = next + 1;
        weft_team_barrier(team, member);
    }
}

static void a_barrier_orders_all_members(void **state) {
    (void)state;
    unsigned numbers[MEMBERS] = {0, 1000, 2000, 3000, 4000};
    assert_ok(weft_team_run(team, MEMBERS, pass_numbers_round, numbers));
    for (unsigned member = 0; member < MEMBERS; member++)
        assert_int_equal(numbers[member], (member + ROUNDS) % MEMBERS * 1000 + ROUNDS);
}

static void count_call(unsigned member, void *calls) { ((unsigned *)calls)[member]++; }

static void defer_in_turn(unsigned member, void *calls) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (round % MEMBERS == member) weft_team_defer(team, count_call);
        weft_team_barrier(team, member);
        count += ((unsigned *)calls)[member] != round + 1;
    }
    if (member != 1) return;
    weft_sleep(3 * MILLISECOND); /* the others have left by then */
    weft_team_defer(team, count_call);
}

static void defer_and_pass_barrier(unsigned member, void *unused) {
    (void)unused;
    weft_team_defer(team, count_call);
    weft_team_barrier(team, member);
}

static void every_member_runs_a_deferred_function_once(void **state) {
    (void)state;
    unsigned calls[MEMBERS] = {0}, alone = 0;
    assert_ok(weft_team_run(team, 1, defer_and_pass_barrier, &alone));
    assert_int_equal(alone, 1);
    assert_ok(weft_team_run(team, MEMBERS, defer_in_turn, calls));
    assert_int_equal(count, 0);
    for (unsigned member = 0; member < MEMBERS; member++)
        assert_int_equal(calls[member], ROUNDS + 1);
}

static void *count_task(void *unused) {
    count++;
    return unused;
}

static int count_range(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    count += (unsigned)(end - begin);
    return 0;
}

/* The others are at the barrier while one member needs a collection, a task and a loop. */
static void use_the_runtime(unsigned member, void *unused) {
    (void)unused;
    unsigned *volatile own = weft_gc_alloc(sizeof *own);
    *own = member + 77;
    for (unsigned turn = 0; turn < MEMBERS; turn++) {
        weft_task *task;
        if (turn == member) weft_gc_collect();
        if (turn == member && (weft_spawn(&task, count_task, NULL) || weft_wait(task, NULL) ||
                               weft_for(0, 99, count_range, NULL)))
            abort();
        weft_team_barrier(team, member);
        for (int more = 0; more < 1000; more++) *(unsigned *)weft_gc_alloc(sizeof *own) = 0;
    }
    if (*own != member + 77) abort();
}

static void waiting_members_hold_up_neither_collections_nor_tasks(void **state) {
    (void)state;
    assert_ok(weft_team_run(team, MEMBERS, use_the_runtime, NULL));
    assert_int_equal(count, 100 * MEMBERS);
}

static void count_member(unsigned member, void *unused) {
    (void)member;
    count_task(unused);
}

static int lead_own_teams(int64_t begin, int64_t end, void *unused) {
    weft_team *own;
    int error = weft_team_new(&own);
    for (; !error && begin < end; begin++) error = weft_team_run(own, 3, count_member, unused);
    weft_team_free(own);
    return error;
}

static void tasks_lead_teams_and_all_cores_come_back(void **state) {
    (void)state;
    assert_ok(weft_for(0, 100, lead_own_teams, NULL));
    assert_int_equal(count, 300);
    assert_ok(weft_shutdown());
    assert_false(weft_in_parallel());
    assert_int_equal(weft_cores_available(), stat_of("sched.threads"));
}

static void misuse_is_refused(void **state) {
    (void)state;
    assert_int_equal(weft_team_run(team, 0, count_member, NULL), WEFT_EINVAL);
    assert_int_equal(weft_team_run(team, 1 << 20, count_member, NULL), WEFT_EINVAL);
    assert_int_equal(weft_team_run(team, 2, NULL, NULL), WEFT_EINVAL);
    assert_int_equal(weft_team_run(NULL, 2, count_member, NULL), WEFT_EINVAL);
    assert_ok(weft_team_begin(team, 2, count_member, NULL));
    assert_true(weft_in_parallel());
    assert_int_equal(weft_team_run(team, 2, count_member, NULL), WEFT_EBUSY);
    weft_team_end(team, 2);
    assert_ok(weft_team_run(NULL, 1, count_member, NULL));
    assert_int_equal(count, 2);
}

static int run_another_region(void) {
    require(weft_team_run(team, MEMBERS, count_member, NULL) == 0 && count == 2 * MEMBERS);
    weft_team_free(team);
    return 0;
}

static void a_team_goes_on_in_a_child_process(void **state) {
    (void)state;
    if (WEFT__SANITIZED || EMULATED) skip(); /* their own state does not survive a fork() */
    assert_ok(weft_team_run(team, MEMBERS, count_member, NULL));
    assert_passes_apart(run_another_region);
}

#define team_test(fn) cmocka_unit_test_setup_teardown(fn, make_team, free_team)

int main(void) {
    const struct CMUnitTest tests[] = {
        team_test(a_member_keeps_its_thread_as_regions_change_size),
        team_test(members_run_at_once_on_any_number_of_cores),
        team_test(a_barrier_orders_all_members),
        team_test(every_member_runs_a_deferred_function_once),
        team_test(waiting_members_hold_up_neither_collections_nor_tasks),
        team_test(tasks_lead_teams_and_all_cores_come_back),
        team_test(misuse_is_refused),
        team_test(a_team_goes_on_in_a_child_process),
    };
    return run_at_each_thread_count(tests);
}
