/* The host uses SIGSEGV as a barrier on its own pages, with one handler from before Weft started
 * and one from after, which chains. It also uses the stop signal. Each must get all of its own, and
 * a thread that waits in one must not hold up a collection. */
#include "load.h"
#include "objects.h"
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

enum { EARLY, LATE, HANDLERS };
enum { PAGES = 16 };

static char *areas[HANDLERS];
static size_t page_size;
static atomic_long faults[HANDLERS], touches[HANDLERS], urgent;
static struct sigaction wefts_action;
static atomic_bool wanted_in_pause;
static _Thread_local bool lingers;
static atomic_bool lingering;

static bool open_page(int handler, const char *address) {
    size_t offset = (uintptr_t)address - (uintptr_t)areas[handler];
    if (offset >= PAGES * page_size) return false;
    faults[handler]++;
    return mprotect(areas[handler] + offset / page_size * page_size, 1, PROT_READ) == 0;
}

static void on_fault_early(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    stress_check(open_page(EARLY, info->si_addr), "the host got a fault at %p", info->si_addr);
    if (!lingers) return;
    for (lingering = true; lingering;) sched_yield();
}

static void on_fault_late(int number, siginfo_t *info, void *context) {
    if (!open_page(LATE, info->si_addr)) wefts_action.sa_sigaction(number, info, context);
}

static void on_urgent(int number) {
    (void)number;
    urgent++;
}

/* Each caller has a page of its own in each area. */
static void touch(void *number) {
    for (int handler = 0; handler < HANDLERS; handler++) {
        char *page = areas[handler] + (uintptr_t)number * page_size;
        mprotect(page, 1, PROT_NONE);
        touches[handler] += 1 + *(volatile char *)page;
    }
}

static void touch_in_pause(weft_gc_tracer *tracer, void *unused) {
    (void)tracer, (void)unused;
    if (atomic_exchange(&wanted_in_pause, false)) touch((void *)0);
}

static void *touch_unattached(void *unused) {
    touch((void *)1);
    return unused;
}

static void *linger_with_list(void *seed) {
    cell *volatile list = new_list((uintptr_t)seed); /* on the stack, and in no register */
    lingers = true;
    touch((void *)1);
    check_list(list, (uintptr_t)seed);
    return NULL;
}

/* As Julia's threads wait at its safepoints. */
static void collect_past_a_handler(uint64_t seed) {
    pthread_t thread = start_thread(linger_with_list, (void *)stress_random(&seed));
    while (!lingering) stress_ok(weft_sleep(100000));
    collect_and_reuse(&seed);
    lingering = false;
    pthread_join(thread, NULL);
}

static int touch_range(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t page = begin; page < end; page++) {
        cell *list = new_list(page);
        for (int count = 0; count < 10; count++) touch((void *)page);
        stress_ok(weft_blocking(touch, (void *)page));
        check_list(list, page);
    }
    return 0;
}

static void handle(int number, void (*fn)(int, siginfo_t *, void *), struct sigaction *before) {
    struct sigaction action = {.sa_sigaction = fn, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(number, &action, before);
}

static void prepare(void) {
    static const weft_gc_hooks hooks = {sizeof hooks, .roots = touch_in_pause};
    page_size = (size_t)getpagesize();
    for (int handler = 0; handler < HANDLERS; handler++)
        areas[handler] =
            mmap(NULL, PAGES * page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle(SIGSEGV, on_fault_early, NULL);
    signal(SIGURG, on_urgent);
    stress_ok(weft_init());
    handle(SIGSEGV, on_fault_late, &wefts_action);
    stress_ok(weft_gc_add_hooks(&hooks));
}

static void run(uint64_t seed) {
    stress_load_start(stress_random(&seed));
    long sent = urgent + 1;
    kill(getpid(), SIGURG);
    pthread_t thread = start_thread(touch_unattached, NULL);
    weft_loop_options options = stress_any_schedule(&seed);
    stress_ok(weft_for_with(2, PAGES, touch_range, NULL, &options));
    wanted_in_pause = true;
    weft_gc_collect();
    pthread_join(thread, NULL);
    while (urgent < sent) stress_ok(weft_sleep(100000));
    stress_load_stop();
    /* ThreadSanitizer blocks every signal in a handler. */
    if (!STRESS_SANITIZED) collect_past_a_handler(seed);

    stress_check(urgent == sent, "the host's handler got %ld of Weft's signals", urgent - sent);
    for (int handler = 0; handler < HANDLERS; handler++)
        stress_check(faults[handler] == touches[handler], "handler %d got %ld of its %ld faults",
                     handler, faults[handler], touches[handler]);
}

STRESS_SCENARIO(.name = "host-signals", .prepare = prepare, .round = run,
                .summary = "the host's handlers get every signal that is not Weft's, and no other")
