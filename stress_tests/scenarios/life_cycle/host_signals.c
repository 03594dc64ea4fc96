/* The host uses SIGSEGV as a barrier on its own pages. It installs one handler before Weft starts,
 * and afterwards a second handler that chains to Weft's. It also uses SIGURG, Weft's stop signal.
 * Each handler must get every signal that is meant for it, and a thread that waits inside a handler
 * must not delay a collection. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/context.h"
#include "stress_tests/support/objects.h"
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <weft/uv.h>

enum { EARLY, LATE, HANDLERS };
enum { OWN, REGISTERED, FOLLOWED, STACK_KINDS };
enum { PAGES = 16, STACK_SIZE = 256 << 10 };

static char *areas[HANDLERS];
static size_t page_size;
static atomic_long faults[HANDLERS], touches[HANDLERS], urgent;
static struct sigaction wefts_action;
static atomic_bool wanted_in_pause;
static _Thread_local uint64_t linger_until;
static atomic_bool lingering;
static char *other_stack;

static bool open_page(int handler, const char *address) {
    size_t offset = (uintptr_t)address - (uintptr_t)areas[handler];
    if (offset >= PAGES * page_size) return false;
    faults[handler]++;
    return mprotect(areas[handler] + offset / page_size * page_size, 1, PROT_READ) == 0;
}

/* Waits inside the handler. Julia's handler edits its ucontext, so this clears uc_stack to show
 * that Weft does not rely on it. */
static void linger(ucontext_t *context) {
    stack_t alternate = context->uc_stack;
    context->uc_stack = (stack_t){0};
    for (lingering = true; lingering && weft_now() < linger_until;) sched_yield();
    context->uc_stack = alternate;
}

static void on_fault_early(int number, siginfo_t *info, void *context) {
    (void)number;
    stress_check(open_page(EARLY, info->si_addr), "the host got a fault at %p", info->si_addr);
    if (linger_until) linger(context);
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

static void touch_with_list(void) {
    uint64_t seed = weft_now();
    cell *volatile list = new_list(seed); /* on the stack, and in no register */
    touch((void *)1);
    check_list(list, seed);
}

/* On a stack given to weft_stack_follow the collection waits for the handler to return, so there
 * the handler has a deadline. */
static void *linger_on(void *stack_kind) {
    uintptr_t kind = (uintptr_t)stack_kind;
    linger_until = kind == FOLLOWED ? weft_now() + 10000000 : WEFT_FOREVER;
    if (kind == OWN) {
        touch_with_list();
        return NULL;
    }
    void *high = other_stack + STACK_SIZE;
    stress_ok(kind == FOLLOWED ? weft_stack_follow(&high)
                               : weft_stack_add(other_stack, STACK_SIZE, &high));
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = STACK_SIZE};
    there.uc_link = &here;
    makecontext(&there, touch_with_list, 0);
    swapcontext(&here, &there);
    stress_ok(kind == FOLLOWED ? weft_stack_follow(NULL) : weft_stack_remove(other_stack));
    return NULL;
}

/* Collects while a thread waits in a SIGSEGV handler, as Julia's threads do at its safepoints. */
static void collect_past_handlers(uint64_t seed) {
    for (uintptr_t kind = 0; kind < STACK_KINDS; kind++) {
        pthread_t thread = start_thread(linger_on, (void *)kind);
        while (!lingering) stress_ok(weft_sleep(100000));
        collect_and_reuse(&seed);
        lingering = false;
        pthread_join(thread, NULL);
    }
}

static int touch_on_loop(struct uv_loop_s *loop, weft_uv_call *call, void *unused) {
    (void)loop;
    touch_unattached(unused);
    weft_uv_finish(call, 0);
    return 0;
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
    other_stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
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
    stress_ok(weft_uv_run(touch_on_loop, NULL, NULL));
    while (urgent < sent) stress_ok(weft_sleep(100000));
    stress_load_stop();
    /* ThreadSanitizer blocks every signal in a handler. */
    if (!STRESS_SANITIZED) collect_past_handlers(seed);

    stress_check(urgent == sent, "the host's handler got %ld of Weft's signals", urgent - sent);
    for (int handler = 0; handler < HANDLERS; handler++)
        stress_check(faults[handler] == touches[handler], "handler %d got %ld of its %ld faults",
                     handler, faults[handler], touches[handler]);
}

STRESS_SCENARIO(.name = "host-signals", .prepare = prepare, .round = run,
                .summary = "the host's handlers get every signal that is not Weft's, and no other")
