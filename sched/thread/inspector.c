/* The inspector's list of questions. */
#include "sched/thread/inspector.h"
#include "sched/thread/on_demand.h"
#include <weft/runtime.h>

/* The values of a thread's `inspection.stage`. */
enum { UNASKED, ASKED, ANSWERED };

enum { RETRY_START_NS = 100000000 };

static void answer_questions(void);

static weft__on_demand inspector = {"weft inspector", answer_questions};
static weft__thread *_Atomic questions; /* linked by inspection.next */
static void (*on_asleep)(void);

/* The inspector's own. */
static enum { UNPREPARED, ABLE, UNABLE } ability;

void weft__inspector_report_to(void (*fn)(void)) { on_asleep = fn; }

static void answer_questions(void) {
    if (ability == UNPREPARED) ability = weft__os_thread_prepare_to_inspect() ? ABLE : UNABLE;
    for (weft__thread *thread = atomic_exchange(&questions, NULL), *next; thread; thread = next) {
        next = thread->inspection.next;
        weft__os_thread_state state =
            ability == ABLE ? weft__os_thread_state_of(thread->os.id) : WEFT__THREAD_STATE_UNKNOWN;
        thread->inspection.answer = state;
        thread->inspection.stage = ANSWERED;
        if (state == WEFT__THREAD_ASLEEP) on_asleep();
    }
}

static bool start_inspector(void) {
    static uint64_t retry_at;
    if (weft_now() < retry_at) return false;
    if (weft__on_demand_start(&inspector)) return true;
    retry_at = weft_now() + RETRY_START_NS;
    return false;
}

bool weft__inspect(weft__thread *thread, weft__os_thread_state *state) {
    uint32_t stage = thread->inspection.stage;
    if (stage == ASKED) return false;
    if (stage == ANSWERED || !start_inspector()) {
        *state = stage == ANSWERED ? thread->inspection.answer : WEFT__THREAD_STATE_UNKNOWN;
        thread->inspection.stage = UNASKED;
        return true;
    }
    thread->inspection.stage = ASKED;
    weft__thread *first = questions;
    do thread->inspection.next = first;
    while (!atomic_compare_exchange_weak(&questions, &first, thread));
    if (!first) weft__on_demand_call(&inspector);
    return false;
}

void weft__inspection_discard(weft__thread *thread) {
    if (thread->inspection.stage == ANSWERED) thread->inspection.stage = UNASKED;
}

void weft__inspector_stop(void) {
    weft__on_demand_stop(&inspector);
    ability = UNPREPARED;
}

static void forget_inspector(void) {
    weft__on_demand_forget(&inspector);
    ability = UNPREPARED;
    questions = NULL;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->inspection.stage != UNASKED) thread->inspection.stage = UNASKED;
}

WEFT__ATFORK(.child = forget_inspector)
