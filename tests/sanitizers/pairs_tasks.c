/* Races between tasks, forks and iterations. */
#include "tests/sanitizers/pairs.h"
#include <errno.h>

/* ---- Tasks. ---- */

static void two_tasks(void) {
    weft_task *first, *second;
    must(weft_spawn_with(&first, writer, NULL,
                         &(weft_task_options){sizeof(weft_task_options), "loader"}));
    if (!racy) must(weft_wait(first, NULL));
    must(weft_spawn(&second, reader, NULL));
    must(weft_wait(second, NULL));
    if (racy) must(weft_wait(first, NULL));
}

static void write_after_spawn(void) {
    weft_task *task;
    if (!racy) write_shared();
    must(weft_spawn(&task, reader, NULL));
    if (racy) write_shared();
    must(weft_wait(task, NULL));
}

static void *write_and_raise(void *unused) {
    write_shared();
    raise_flag();
    return unused;
}

static void *do_nothing(void *unused) { return unused; }

/* The reader gets the writer's record, and a stack that others have used. */
static void a_task_that_ended_long_before(void) {
    weft_task *task;
    for (int count = 0; count < 300; count++) run_both(do_nothing, do_nothing);
    must(weft_spawn(racy ? NULL : &task, write_and_raise, NULL));
    await_flag();
    if (!racy) must(weft_wait(task, NULL));
    for (int count = 0; count < 60; count++) run_both(do_nothing, do_nothing);
    run_both(reader, do_nothing);
}

static void a_sleep_in_place_of_a_wait(void) {
    weft_task *task;
    must(weft_spawn(&task, writer, NULL));
    must(racy ? weft_sleep(10 * MILLISECOND) : weft_wait(task, NULL));
    read_shared();
}

static int write_as_member(void *unused) { return writer(unused) != NULL; }

static void members_of_a_group(void) {
    weft_group *group;
    must(weft_group_new(&group));
    must(weft_group_spawn(group, write_as_member, NULL));
    if (!racy) must(weft_group_wait(group));
    must(weft_group_spawn(group, write_as_member, NULL));
    must(weft_group_wait(group));
    read_shared();
    weft_group_free(group);
}

static void *read_once_canceled(void *unused) {
    must(weft_sleep_until(WEFT_FOREVER) != WEFT_ECANCELED);
    return reader(unused);
}

static void a_reason_for_canceling(void) {
    weft_task *task;
    must(weft_spawn(&task, read_once_canceled, NULL));
    if (!racy) write_shared();
    weft_cancel(task);
    if (racy) write_shared();
    must(weft_wait(task, NULL));
}

static void write_blocked(void *unused) { writer(unused); }

static void *write_in_region(void *unused) {
    must(weft_blocking(write_blocked, unused));
    return unused;
}

static void blocking_regions(void) {
    run_both(write_in_region, racy ? write_in_region : do_nothing);
}

static void *write_in_coroutine(void *unused) {
    weft_coroutine *coroutine = weft_coroutine_new(writer, unused);
    must(weft_coroutine_resume(coroutine, NULL));
    read_shared();
    return unused;
}

static void coroutines_of_two_tasks(void) {
    run_both(write_in_coroutine, racy ? write_in_coroutine : do_nothing);
}

/* ---- Forks. ---- */

static void write_as_job(weft_task *self, weft_job *job) {
    (void)self, (void)job;
    write_shared();
}

static void a_fork_and_its_parent(void) {
    weft_job job;
    weft_fork(weft_self(), &job, write_as_job);
    if (racy) read_shared();
    weft_join(weft_self(), &job);
    read_shared();
}

typedef struct tree_job {
    weft_job job;
    int depth;
    long leaves;
} tree_job;

/* It takes its job back if it can, as the manual teaches. The racy leaves share a variable. */
static void count_leaves(weft_task *self, weft_job *job) {
    tree_job *own = (tree_job *)job;
    own->leaves = 1;
    if (own->depth == 0) {
        if (racy) write_shared();
        return;
    }
    tree_job left = {.depth = own->depth - 1}, right = {.depth = own->depth - 1};
    weft_fork(self, &left.job, count_leaves);
    count_leaves(self, &right.job);
    if (weft_unfork(self, &left.job))
        count_leaves(self, &left.job);
    else
        weft_join(self, &left.job);
    own->leaves = left.leaves + right.leaves;
}

static void leaves_of_a_recursion(void) {
    tree_job root = {.depth = 10};
    count_leaves(weft_self(), &root.job);
    must(root.leaves != 1024);
}

/* ---- Loops. ---- */

/* The fault that Weft began with: a free list of callbacks with no lock, under a parallel loop. */
typedef struct slot {
    struct slot *next;
} slot;

static slot *free_slots;
static weft_mutex slots_lock;

__attribute__((noinline)) static slot *take_slot(void) {
    if (!racy) weft_mutex_lock(&slots_lock);
    slot *taken = free_slots;
    free_slots = taken->next;
    if (!racy) must(weft_mutex_unlock(&slots_lock));
    return taken;
}

static int train_models(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t model = begin; model < end; model++) take_slot()->next = NULL;
    return 0;
}

static void an_unlocked_free_list(void) {
    static slot slots[8];
    for (slot *each = slots; each < slots + 8; each++)
        *each = (slot){free_slots}, free_slots = each;
    must(weft_for(0, 4, train_models, NULL));
}

static int64_t first_racer, second_racer;

static int write_at_two(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t index = begin; index < end; index++)
        if (index == first_racer || (racy && index == second_racer)) write_shared();
    return 0;
}

static void loop_with(int64_t count, int64_t first, int64_t second, weft_loop_options options) {
    first_racer = first, second_racer = second;
    options.size = sizeof options;
    read_shared();
    must(weft_for_with(0, count, write_at_two, NULL, &options));
    read_shared();
}

static void neighbours_in_a_short_loop(void) { loop_with(128, 76, 77, (weft_loop_options){0}); }
static void both_ends_of_a_short_loop(void) { loop_with(128, 0, 127, (weft_loop_options){0}); }
static void parts_of_a_long_loop(void) { loop_with(1000000, 5, 10000, (weft_loop_options){0}); }
static void a_loop_with_a_limit(void) { loop_with(20, 3, 17, (weft_loop_options){.limit = 2}); }

/* At one thread it would be a single range. */
static void a_static_loop(void) {
    must(weft_configure("threads", "2"));
    loop_with(16, 7, 8, (weft_loop_options){.schedule = WEFT_SCHEDULE_STATIC});
}

static void chunks_of_a_dynamic_loop(void) {
    loop_with(100, 9, 10, (weft_loop_options){.schedule = WEFT_SCHEDULE_DYNAMIC, .chunk = 10});
}

static void a_long_greedy_loop(void) {
    loop_with(2000, 1500, 1501, (weft_loop_options){.schedule = WEFT_SCHEDULE_GREEDY});
}

/* With a limit of one, bodies never overlap. */
static int write_in_body(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end;
    return writer(unused) != NULL;
}

static void one_body_at_a_time(void) {
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY, .limit = racy ? 2 : 1};
    must(weft_for_with(0, 8, write_in_body, NULL, &options));
}

static int run_inner_loop(int64_t begin, int64_t end, void *unused) {
    (void)end;
    return begin == 0 || racy ? weft_for(0, 1, write_in_body, unused) : 0;
}

static void nested_loops(void) { must(weft_for(0, 3, run_inner_loop, NULL)); }

/* Everything but the racy write is private to a body, though bodies share it in turn. */
static int use_private_state(int64_t begin, int64_t end, void *unused) {
    static _Thread_local volatile long calls;
    static const weft_local key = {free};
    (void)unused;
    volatile int64_t on_stack[16] = {begin};
    calls++;
    errno = (int)on_stack[0];
    *(int64_t *)weft_scratch() += end;
    if (!weft_local_get(&key)) must(weft_local_set(&key, calloc(1, sizeof(long))));
    ++*(long *)weft_local_get(&key);
    if (racy) write_shared();
    return 0;
}

static void private_state_of_bodies(void) {
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY, .scratch_size = 8};
    must(weft_for_with(0, 20000, use_private_state, NULL, &options));
}

static void add(void *left, const void *right, void *unused) {
    (void)unused;
    *(long *)left += *(const long *)right;
}

static int add_block(int64_t begin, int64_t end, void *value, bool final, void *unused) {
    (void)unused;
    *(long *)value += end - begin;
    if (racy && final) write_shared();
    return 0;
}

static int sum_block(int64_t begin, int64_t end, void *value, void *unused) {
    return add_block(begin, end, value, true, unused);
}

static const weft_reduction sum = {sizeof sum, sizeof(long), .combine = add};

static void a_reduction(void) {
    long total;
    must(weft_reduce(&total, 0, 5000, sum_block, NULL, &sum) || total != 5000);
}

static void a_scan(void) {
    long total;
    must(weft_scan(&total, 0, 50, add_block, NULL, &sum) || total != 50);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): how C++ registers a thread_local's destructor */
int __cxa_thread_atexit_impl(void (*destroy)(void *object), void *object, void *module);
extern void *__dso_handle;
/* NOLINTEND(bugprone-reserved-identifier) */

static void destroy_thread_local(void *unused) { writer(unused); }

static void *use_thread_local(void *unused) {
    must(__cxa_thread_atexit_impl(destroy_thread_local, NULL, &__dso_handle));
    return writer(unused);
}

/* The destructor runs as its worker ends, after the task and before the shutdown returns. */
static void a_thread_locals_destructor(void) {
    weft_task *task;
    must(weft_spawn(&task, use_thread_local, NULL));
    if (racy) read_shared();
    must(weft_wait(task, NULL) || weft_shutdown());
    read_shared();
}

/* ---- Teams. ---- */

static void write_then_read(unsigned member, void *team) {
    if (member == 1) write_shared();
    if (!racy) weft_team_barrier(team, member);
    if (member == 2) read_shared();
}

static void members_of_a_team(void) {
    weft_team *team;
    must(weft_team_new(&team));
    for (int region = 0; region < 2; region++) {
        must(weft_team_run(team, 3, write_then_read, team));
        write_shared();
    }
    weft_team_free(team);
}

const pair task_pairs[] = {
    PAIR(a_thread_locals_destructor),
    PAIR(two_tasks, "'task loader'"),
    PAIR(write_after_spawn),
    PAIR(a_task_that_ended_long_before),
    PAIR(a_sleep_in_place_of_a_wait),
    PAIR(members_of_a_group),
    PAIR(a_reason_for_canceling),
    PAIR(blocking_regions),
    PAIR(coroutines_of_two_tasks),
    PAIR(a_fork_and_its_parent, "'job "),
    PAIR(leaves_of_a_recursion),
    PAIR(an_unlocked_free_list, "take_slot"),
    PAIR(neighbours_in_a_short_loop, "'iteration 76'"),
    PAIR(both_ends_of_a_short_loop),
    PAIR(parts_of_a_long_loop, "'iterations 0 to 7812'"),
    PAIR(a_loop_with_a_limit),
    PAIR(a_static_loop),
    PAIR(chunks_of_a_dynamic_loop),
    PAIR(a_long_greedy_loop),
    PAIR(one_body_at_a_time),
    PAIR(nested_loops),
    PAIR(private_state_of_bodies),
    PAIR(a_reduction),
    PAIR(a_scan),
    PAIR(members_of_a_team),
    {0},
};
