/* Idle collections. Each test runs in a process of its own, with a short period. One that waits for
 * a collection which never comes ends by the alarm. */
#include "base/util/sanitizer.h"
#include "tests/gc/garbage.h"
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <semaphore.h>

enum { PERIOD_MS = 5, PIECES = 48, PIECE = 1 << 20, MIB = 1 << 20 };

static void *volatile cache[PIECES];
static atomic_int finalized;

static void rest(int periods) { weft_sleep((uint64_t)periods * PERIOD_MS * MILLISECOND); }

static void note_death(void *object, void *unused) {
    (void)object, (void)unused;
    finalized++;
}

static void *fill_on_thread(void *finalizes) {
    for (int index = 0; index < PIECES; index++) {
        cache[index] = weft_gc_alloc_data(PIECE);
        if (finalizes) weft_gc_finalize(cache[index], note_death, NULL);
    }
    weft_gc_collect(); /* so that they are old */
    return NULL;
}

static void fill(bool finalizes) {
    pthread_t thread;
    alarm(60);
    weft_configure("gc_idle_ms", "5");
    if (pthread_create(&thread, NULL, fill_on_thread, as_pointer(finalizes)) != 0) abort();
    pthread_join(thread, NULL);
}

static void drop(void) {
    for (int index = 0; index < PIECES; index++) cache[index] = NULL;
}

static bool is_small(void) { return stat_of("gc.heap_bytes") < (int64_t)4 * MIB; }

/* Sums the context switches of the threads with that name, or gives -1 if there is none. */
static long switches_of(const char *name) {
    long sum = -1;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *each; threads && (each = readdir(threads));) {
        char text[4096] = "";
        snprintf(text, sizeof text, "/proc/self/task/%s/status", each->d_name);
        FILE *file = fopen(text, "re");
        if (!file) continue;
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
        const char *line = strstr(text, "\nvoluntary_ctxt_switches:");
        if (line && strstr(text, name)) sum += (sum < 0) + strtol(strchr(line, ':') + 1, NULL, 10);
    }
    if (threads) closedir(threads);
    return sum;
}

/* ---- What is found. ---- */

static int objects_with_finalizers_go_too(void) {
    fill(true);
    drop();
    while (!is_small()) rest(2);
    require(finalized == PIECES);
    return 0;
}

/* For threads that are not attached, and so are no activity. */
static void await_sleep_of_idle_thread(void) {
    for (long before = -2, now; (now = switches_of("weft idle")) != before; before = now)
        usleep(300000);
}

static void *watch_then_wake_main(void *semaphore) {
    await_sleep_of_idle_thread();
    weft_semaphore_release(semaphore, 1);
    return NULL;
}

static int it_sleeps_and_then_finds_what_a_brief_waking_drops(void) {
    static weft_semaphore semaphore;
    pthread_t watcher;
    fill(false);
    require(pthread_create(&watcher, NULL, watch_then_wake_main, &semaphore) == 0);
    require(weft_semaphore_acquire(&semaphore) == 0 && pthread_join(watcher, NULL) == 0);
    require(!is_small());
    drop();
    while (!is_small()) rest(2);
    return 0;
}

static void *suspend(void *unused) {
    weft_coroutine_yield(NULL);
    return unused;
}

static void *hold_outside_memory(void *unused) {
    for (int index = 0; index < PIECES; index++) {
        weft_coroutine *coroutine = weft_coroutine_new(suspend, NULL);
        weft_coroutine_resume(coroutine, NULL);
        weft_gc_finalize(cache[index] = coroutine, note_death, NULL);
    }
    weft_gc_count_outside((ptrdiff_t)PIECES * PIECE);
    return unused;
}

static int outside_memory_counts_in_a_tiny_heap(void) {
    pthread_t thread;
    alarm(60);
    require(weft_configure("gc_idle_ms", "5") == 0);
    require(pthread_create(&thread, NULL, hold_outside_memory, NULL) == 0);
    require(pthread_join(thread, NULL) == 0);
    drop();
    while (finalized < PIECES) rest(2);
    return 0;
}

static void spin_for_a_period(weft_gc_tracer *tracer, void *unused) {
    (void)tracer, (void)unused;
    for (uint64_t end = weft_now() + PERIOD_MS * MILLISECOND; weft_now() < end;) continue;
}

/* Each collection costs a period, so after the first three there is one in a hundred periods. */
static int a_heartbeat_is_charged_for_its_collections(void) {
    static const weft_gc_hooks hooks = {sizeof hooks, .roots = spin_for_a_period};
    fill(false);
    uint64_t began = weft_now();
    int64_t before = stat_of("gc.collections");
    require(weft_gc_add_hooks(&hooks) == 0);
    for (int beat = 0; beat < 40; beat++) rest(1);
    int64_t made = stat_of("gc.collections") - before;
    require(made <= 5 + (int64_t)((weft_now() - began) / (100 * PERIOD_MS * MILLISECOND)));
    return 0;
}

/* ---- Threads that wait without telling Weft. ---- */

static sem_t semaphore;
static int ends[2];

static void *wait_for_post(void *unused) {
    weft_thread_attach();
    return sem_wait(&semaphore) == 0 ? unused : as_pointer(errno);
}

static void *post_when_small(void *unused) {
    while (!is_small()) usleep(1000);
    sem_post(&semaphore);
    sem_post(&semaphore);
    return unused;
}

static int threads_in_sem_wait_and_pthread_join_allow_it(void) {
    pthread_t threads[3];
    require(sem_init(&semaphore, 0, 0) == 0);
    fill(false);
    require(weft_thread_attach() == 0);
    drop();
    for (int index = 0; index < 3; index++)
        require(pthread_create(&threads[index], NULL, index ? wait_for_post : post_when_small,
                               NULL) == 0);
    for (int index = 0; index < 3; index++) {
        void *error;
        require(pthread_join(threads[index], &error) == 0 && !error);
    }
    return 0;
}

static void *write_when_asleep(void *unused) {
    await_sleep_of_idle_thread();
    return write(ends[1], "", 1) == 1 ? unused : NULL;
}

static int a_thread_in_poll_is_left_alone_until_its_next_call(void) {
    pthread_t writer;
    require(pipe(ends) == 0);
    fill(false);
    require(weft_thread_attach() == 0);
    int64_t before = stat_of("gc.collections");
    drop();
    require(pthread_create(&writer, NULL, write_when_asleep, NULL) == 0);
    require(poll(&(struct pollfd){ends[0], POLLIN}, 1, -1) == 1);
    require(stat_of("gc.collections") == before && !is_small());
    for (int calls = 0; !is_small(); calls++) {
        require(weft_gc_alloc(16) && calls < 2000); /* all from one page */
        require(poll(NULL, 0, 10) == 0);
    }
    return pthread_join(writer, NULL);
}

static int free_pages_go_back_even_so(void) {
    fill(false);
    drop();
    weft_gc_collect();
    for (int index = 0; index < 6; index++) require(weft_gc_free(weft_gc_alloc_data(PIECE)) == 0);
    while (stat_of("gc.heap_bytes") >= MIB) require(poll(NULL, 0, 1) == 0);
    return 0;
}

/* ---- When there is none. ---- */

static int a_tiny_program_gets_no_thread(void) {
    require(weft_configure("threads", "1") == 0);
    for (int index = 0; index < 1000000; index++) require(weft_gc_alloc(32));
    /* With a sanitizer's static data, no program is tiny. */
    require(switches_of("weft idle") < 0 || stat_of("gc.root_bytes") >= (int64_t)4 * MIB);
    return 0;
}

static int disabling_and_the_settings_hold_it_off(void) {
    fill(false);
    for (int way = 0; way < 3; way++) {
        if (way == 0) weft_gc_disable();
        if (way == 1) require(weft_configure("heap_minimum", "1G") == 0 && weft_gc_enable() == 0);
        if (way == 2)
            require(!weft_configure("gc_idle_ms", "off") && !weft_configure("heap_minimum", "0"));
        drop();
        rest(10);
        require(!is_small());
    }
    require(weft_configure("gc_idle_ms", "5") == 0);
    while (!is_small()) rest(2);
    return 0;
}

static int a_shutdown_ends_the_thread_until_the_next_use(void) {
    fill(false);
    require(switches_of("weft idle") >= 0 && weft_shutdown() == 0);
    while (switches_of("weft idle") >= 0) usleep(1000); /* /proc lags behind a join */
    drop();
    require(weft_init() == 0);
    while (!is_small()) rest(2);
    return 0;
}

static int a_child_process_gets_its_own(void) {
    fill(false);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        drop();
        weft_init();
        while (!is_small()) rest(2);
        _exit(0);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
    return 0;
}

static void *poll_for_ever(void *unused) {
    weft_thread_attach();
    for (;;) poll(NULL, 0, -1);
    return unused;
}

/* Each round leaves a survivor on every page, so that a trim has gaps to discard. The polling
 * thread has every idle collection refused, so the trims come while this thread runs and collects.
 */
static int trims_beside_collections_spare_live_objects(void) {
    enum { COUNT = 3500, WORDS = 256, PER_PAGE = 16, ROUNDS = WEFT_CHECKED ? 20 : 400 };
    static long *volatile fresh[COUNT], *volatile kept[COUNT / PER_PAGE + 1];
    pthread_t poller;
    require(weft_configure("gc_idle_ms", "1") == 0 && weft_init() == 0);
    require(pthread_create(&poller, NULL, poll_for_ever, NULL) == 0);
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        for (int index = 0; index < COUNT; index++) {
            require(fresh[index] = weft_gc_alloc_data(WORDS * sizeof(long)));
            fresh[index][0] = fresh[index][WORDS - 1] = index + 1;
        }
        if (round % 2) weft_gc_collect_young();
        for (int index = 0; index < COUNT; index++) {
            require(fresh[index][0] == index + 1 && fresh[index][WORDS - 1] == index + 1);
            kept[index / PER_PAGE] = fresh[index];
            fresh[index] = NULL;
        }
        weft_gc_collect();
        for (uint64_t end = weft_now() + rand_r(&seed) % 1500000; weft_now() < end;) continue;
        require(kept[0][0] == PER_PAGE);
        for (int index = 0; index <= COUNT / PER_PAGE; index++) kept[index] = NULL;
        weft_gc_collect();
    }
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(objects_with_finalizers_go_too),
        test_apart(it_sleeps_and_then_finds_what_a_brief_waking_drops),
        test_apart(outside_memory_counts_in_a_tiny_heap),
        test_apart(a_heartbeat_is_charged_for_its_collections),
        test_apart(a_thread_in_poll_is_left_alone_until_its_next_call),
        test_apart(free_pages_go_back_even_so),
        test_apart(a_tiny_program_gets_no_thread),
        test_apart(disabling_and_the_settings_hold_it_off),
        test_apart(a_shutdown_ends_the_thread_until_the_next_use),
    };
    /* ThreadSanitizer delays signals, and neither it nor QEMU lets a child start threads. QEMU also
     * shows another processor's system calls in /proc. */
    const struct CMUnitTest native_tests[] = {
        test_apart(threads_in_sem_wait_and_pthread_join_allow_it),
        test_apart(a_child_process_gets_its_own),
        test_apart(trims_beside_collections_spare_live_objects),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (WEFT__TSAN) return failed;
    return failed || (!EMULATED && cmocka_run_group_tests(native_tests, NULL, NULL));
}
