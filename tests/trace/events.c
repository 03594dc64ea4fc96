/* What a trace shows of tasks, loops and collections. */
#include "tests/support.h"
#include "tests/trace/reader.h"
#include <pthread.h>

static void *nothing(void *arg) { return arg; }

static weft_task *start_named(const char *name, void *(*fn)(void *), void *arg) {
    weft_task *task;
    assert_ok(weft_spawn_with(&task, fn, arg,
                              &(weft_task_options){sizeof(weft_task_options), .name = name}));
    return task;
}

static void await_count(_Atomic int *count, int wanted) {
    while (*count < wanted) {
        weft_gc_safepoint();
        sched_yield();
    }
}

static void *nap(void *thread) {
    *(int *)thread = gettid();
    weft_sleep(20 * MILLISECOND);
    return NULL;
}

static void a_task_has_a_turn_on_each_side_of_its_wait(void **state) {
    (void)state;
    int thread;
    begin_trace();
    uint64_t before = weft_now();
    weft_task *task = start_named("sleeper", nap, &thread);
    assert_ok(weft_wait(task, NULL));
    uint64_t after = weft_now();
    const trace *all = end_trace();

    const slice *wait = find(all, "waiting for the end of a sleep");
    char address[32];
    snprintf(address, sizeof address, "%#zx", (size_t)task);
    assert_string_equal(text_of(wait, "name"), "sleeper");
    assert_string_equal(text_of(wait, "task"), address);
    assert_in_range(all->origin + wait->begin, before, after);
    assert_in_range(all->origin + wait->end, before + 20 * MILLISECOND, after);
    int sides = 0;
    for (const slice *each = all->slices; each < all->slices + all->count; each++) {
        if (strcmp(each->name, "sleeper") != 0) continue;
        assert_string_equal(lane_name(all, getpid(), each->thread), "worker");
        sides += (each->end == wait->begin && each->thread == thread) + (each->begin == wait->end);
    }
    assert_int_equal(sides, 2);

    const slice *steal = find(all, "steal a task");
    assert_int_equal(steal->thread, thread);
    assert_int_equal(number_of(steal, "from_thread"), gettid());
}

static void a_plain_thread_waits_on_its_own_lane(void **state) {
    (void)state;
    begin_trace();
    assert_ok(weft_sleep(20 * MILLISECOND));
    const trace *all = end_trace();
    assert_int_equal(find(all, "waiting for the end of a sleep")->thread, gettid());
    assert_string_equal(lane_name(all, getpid(), gettid()), "thread");
}

static void names_stay_text(void **state) {
    (void)state;
    static const char *const names[][2] = {
        {"\"}],\\ \\u0041 %s%n", "\"}],\\ \\u0041 %s%n"},
        {"a\nb\x1b[0m\x7f", "a b [0m "},
        {"é 糸 🧵 <b>", "é 糸 🧵 <b>"},
        {"cut \xe7\xb3", "cut \uFFFD\uFFFD"},
        {"\xff\x80 \xc0\xaf", "\uFFFD\uFFFD \uFFFD\uFFFD"},
        {"\xed\xa0\x80.", "\uFFFD\uFFFD\uFFFD."},
        {"\xf4\x90\x80\x80!", "\uFFFD\uFFFD\uFFFD\uFFFD!"},
        {"012345678901234567890123456789糸", "012345678901234567890123456789"},
        {"", "task"}};
    enum { COUNT = sizeof names / sizeof *names };
    begin_trace();
    for (int index = 0; index < COUNT; index++)
        assert_ok(run_named(names[index][0], nothing, NULL));
    const trace *all = end_trace();
    for (int index = 0; index < COUNT; index++)
        assert_int_equal(count_named(all, names[index][1]), 1);
}

static void any_bytes_make_valid_json(void **state) {
    (void)state;
    enum { TASKS = 500 };
    unsigned seed = 1;
    begin_trace();
    for (int round = 0; round < TASKS; round++) {
        char name[40] = "";
        for (size_t at = 0; at < sizeof name - 1; at++) name[at] = (char)(1 + rand_r(&seed) % 255);
        assert_ok(run_named(name, nothing, NULL));
    }
    const trace *all = end_trace();
    int turns = 0;
    for (size_t index = 0; index < all->count; index++)
        turns += strcmp(all->slices[index].category, "task") == 0;
    assert_int_equal(turns, TASKS);
}

static int meet(int64_t begin, int64_t end, void *count) {
    *(_Atomic int *)count += (int)(end - begin);
    await_count(count, 2);
    return 0;
}

static void *loop_of_two(void *arg) {
    _Atomic int count = 0;
    weft_for(-7, -5, meet, &count);
    return arg;
}

static void stolen_work_is_named_after_its_owner(void **state) {
    (void)state;
    begin_trace();
    assert_ok(run_named("owner", loop_of_two, NULL));
    const trace *all = end_trace();
    const slice *loop = find(all, "loop"), *range = find(all, "range");
    assert_int_equal(number_of(loop, "begin"), -7);
    assert_int_equal(number_of(loop, "end"), -5);
    assert_int_equal(number_of(range, "begin"), -6);
    assert_int_equal(number_of(range, "end"), -5);
    assert_true(loop->begin <= range->begin && range->end <= loop->end);
    assert_string_equal(range[-1].name, "owner");
    assert_string_equal(range[-1].category, "stolen");
    assert_int_equal(find(all, "steal a job")->thread, range->thread);
    assert_string_equal(text_of(find(all, "steal a job"), "name"), "owner");
}

typedef struct dawdler {
    _Atomic int step;
    int thread;
} dawdler;

static void *put_the_stop_off(void *arg) {
    dawdler *self = arg;
    self->thread = gettid();
    weft_task *task = weft_self();
    weft_gc_critical_begin(task);
    self->step++;
    while (!__atomic_load_n(&((weft_task_head *)task)->stop_put_off, __ATOMIC_RELAXED))
        weft_gc_safepoint();
    for (uint64_t end = weft_now() + 20 * MILLISECOND; weft_now() < end;) sched_yield();
    weft_gc_critical_end(task);
    return NULL;
}

static void a_collection_has_phases_and_names_the_last_to_stop(void **state) {
    (void)state;
    dawdler late = {0};
    assert_ok(weft_configure("threads", "1")); /* so that no other worker is awake */
    weft_gc_collect();
    begin_trace();
    weft_task *task = start_named("dawdler", put_the_stop_off, &late);
    await_count(&late.step, 1);
    weft_gc_collect();
    assert_ok(weft_wait(task, NULL));
    const trace *all = end_trace();
    assert_ok(weft_configure("threads", "4"));

    const slice *whole = find(all, "full collection"), *stop = find(all, "stop the world");
    assert_int_equal(number_of(whole, "number"), stat_of("gc.collections"));
    assert_int_equal(number_of(stop, "last_thread"), late.thread);
    assert_string_equal(text_of(stop, "last_task"), "dawdler");
    assert_int_equal(stop->thread, gettid());
    assert_int_equal(stop->begin, whole->begin);
    assert_true(stop->end - stop->begin >= (int64_t)(20 * MILLISECOND));
    assert_int_equal(find(all, "mark")->begin, stop->end);
    assert_int_equal(find(all, "weak references and finalizers")->begin, find(all, "mark")->end);
    assert_true(find(all, "reclaim")->end <= whole->end);
}

static void *spin(void *step) {
    ++*(_Atomic int *)step;
    await_count(step, 2);
    return NULL;
}

static void *receive(void *chan) {
    weft_chan_recv(chan, NULL);
    return NULL;
}

static void what_spans_the_whole_trace_is_in_it(void **state) {
    (void)state;
    _Atomic int step = 0;
    weft_chan *chan;
    assert_ok(weft_chan_new(&chan, 0));
    weft_task *spinner = start_named("spinner", spin, &step),
              *waiter = start_named("waiter", receive, chan);
    await_count(&step, 1);
    const trace *all;
    const slice *wait = NULL;
    while (!wait || wait->begin > 0) { /* until the waiter has got that far */
        begin_trace();
        all = end_trace();
        wait = all->count > 0 && !all->slices->thread ? all->slices : NULL;
    }
    assert_non_null(strstr(wait->name, "channel"));
    assert_string_equal(text_of(wait, "name"), "waiter");
    assert_int_equal(count_named(all, "spinner"), 1);
    assert_int_equal(find(all, "spinner")->begin, 0);
    assert_int_equal(find(all, "spinner")->end, wait->end);
    step++;
    assert_ok(weft_chan_send(chan, NULL));
    assert_ok(weft_wait(spinner, NULL));
    assert_ok(weft_wait(waiter, NULL));
    weft_chan_free(chan);
}

static int no_work(int64_t begin, int64_t end, void *arg) {
    (void)begin, (void)end, (void)arg;
    return 0;
}

static void a_full_ring_keeps_the_newest_and_says_so(void **state) {
    (void)state;
    enum { LOOPS = 20000 };
    assert_ok(weft_configure("trace_size", "1M"));
    begin_trace();
    for (int index = 0; index < LOOPS; index++)
        assert_ok(weft_for(index, index + 1, no_work, NULL));
    const trace *all = end_trace();
    assert_ok(weft_configure("trace_size", "64M"));

    size_t kept = count_named(all, "loop");
    assert_in_range(kept, 5000, 10000);
    assert_int_equal(kept + all->dropped, LOOPS);
    assert_int_equal(number_of(find(all, "loop"), "begin"), all->dropped);
    char notice[64];
    snprintf(notice, sizeof notice, "%d events dropped: raise trace_size", (int)all->dropped);
    assert_true(find(all, notice)->end <= find(all, "loop")->begin);
}

static int churn(int64_t begin, int64_t end, void *arg) {
    for (int64_t index = begin; index < end; index++) {
        if (!weft_gc_alloc(1000)) return WEFT_ENOMEM;
        if (index % 16 == 3) weft_yield();
        if (index % 16 == 7) run_named("inner", nothing, arg);
        if (index == 33) weft_gc_collect_young();
    }
    return 0;
}

static void *churn_once(void *arg) {
    weft_for(0, 64, churn, NULL);
    return arg;
}

static void *keep_threads_coming(void *done) {
    while (!*(atomic_bool *)done) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, churn_once, NULL) == 0) pthread_join(thread, NULL);
        run_named("outer", churn_once, NULL);
        weft_thread_detach();
    }
    return NULL;
}

static void traces_begin_and_end_under_load(void **state) {
    (void)state;
    static atomic_bool done;
    pthread_t thread;
    assert_ok(weft_configure("trace_size", "1M"));
    assert_int_equal(pthread_create(&thread, NULL, keep_threads_coming, &done), 0);
    for (int round = 0; round < 20; round++) {
        begin_trace();
        churn_once(NULL);
        assert_true(end_trace()->count > 0);
    }
    done = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_has_a_turn_on_each_side_of_its_wait),
        cmocka_unit_test(a_plain_thread_waits_on_its_own_lane),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(any_bytes_make_valid_json),
        cmocka_unit_test(stolen_work_is_named_after_its_owner),
        cmocka_unit_test(what_spans_the_whole_trace_is_in_it),
        cmocka_unit_test(a_full_ring_keeps_the_newest_and_says_so),
        cmocka_unit_test(a_collection_has_phases_and_names_the_last_to_stop),
        cmocka_unit_test(traces_begin_and_end_under_load)};
    return weft_configure("threads", "4") ||
           cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
