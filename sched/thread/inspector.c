/* The inspector's thread, and its list of questions. */
#include "sched/thread/inspector.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <weft/runtime.h>

/* The values of a thread's `inspection.stage`. */
enum { UNASKED, ASKED, ANSWERED };

static weft__thread *_Atomic questions; /* linked by inspection.next */
static _Atomic uint32_t wake_ups;       /* the futex that the inspector sleeps on */
static atomic_bool is_ending;
static bool is_started;
static weft__os_thread handle;

static void answer_questions(void *on_asleep) {
    weft__topology_unbind();
    bool can_tell = weft__os_thread_prepare_to_inspect();
    for (uint32_t seen = wake_ups; !is_ending || questions; seen = wake_ups) {
        for (weft__thread *thread = atomic_exchange(&questions, NULL), *next; thread;
             thread = next) {
            next = thread->inspection.next;
            weft__os_thread_state state =
                can_tell ? weft__os_thread_state_of(thread->os.id) : WEFT__THREAD_STATE_UNKNOWN;
            thread->inspection.answer = state;
            thread->inspection.stage = ANSWERED;
            if (state == WEFT__THREAD_ASLEEP) ((void (*)(void))on_asleep)();
        }
        if (!is_ending) weft__futex_wait(&wake_ups, seen, WEFT_FOREVER);
    }
}

static void wake_inspector(void) {
    wake_ups++;
    weft__futex_wake(&wake_ups, 1);
}

bool weft__inspect(weft__thread *thread, weft__os_thread_state *state, void (*on_asleep)(void)) {
    uint32_t stage = thread->inspection.stage;
    if (stage == ASKED) return false;
    if (stage == ANSWERED) {
        *state = thread->inspection.answer;
        thread->inspection.stage = UNASKED;
        return true;
    }
    if (!is_started)
        is_started = weft__os_thread_start(&handle, answer_questions, (void *)on_asleep,
                                           (weft__os_thread_options){"weft inspector"}) == 0;
    if (!is_started) {
        *state = WEFT__THREAD_STATE_UNKNOWN;
        return true;
    }
    thread->inspection.stage = ASKED;
    weft__thread *first = questions;
    do thread->inspection.next = first;
    while (!atomic_compare_exchange_weak(&questions, &first, thread));
    if (!first) wake_inspector();
    return false;
}

void weft__inspection_discard(weft__thread *thread) {
    if (thread->inspection.stage == ANSWERED) thread->inspection.stage = UNASKED;
}

static void join_inspector(void *unused) {
    (void)unused;
    weft__os_thread_join(handle);
}

void weft__inspector_stop(void) {
    if (!is_started) return;
    is_ending = true;
    wake_inspector();
    weft__run_safe(join_inspector, NULL);
    is_started = is_ending = false;
}

static void forget_inspector(void) {
    questions = NULL;
    is_started = is_ending = false;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->inspection.stage != UNASKED) thread->inspection.stage = UNASKED;
}

WEFT__ATFORK(.child = forget_inspector)
