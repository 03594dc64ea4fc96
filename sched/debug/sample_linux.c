/* Register samples, taken with the stop signal. The handshake is on the thread's sample.state:
 *
 *   IDLE to REQUESTED        by the dump, which then sends the signal
 *   REQUESTED to SUSPENDED   by the thread's signal handler, which has stored its registers and
 * waits SUSPENDED to IDLE        by the dump, when it has walked the stack REQUESTED to IDLE by the
 * dump, when it gives up
 *
 * Neither side waits for the other for longer than TIMEOUT_NS. */
#include "sched/debug/sample.h"
#include "sched/thread/interrupt_linux.h"
#include "sched/thread/world.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/runtime.h>

enum { IDLE, REQUESTED, SUSPENDED };

static const uint64_t TIMEOUT_NS = 1000000000, POLL_NS = 200000;

static bool change_state(weft__thread *thread, uint32_t from, uint32_t to) {
    bool changed = atomic_compare_exchange_strong(&thread->sample.state, &from, to);
    if (changed) weft__futex_wake(&thread->sample.state, INT32_MAX);
    return changed;
}

/* Waits up to POLL_NS for sample.state to leave `state`. False if the deadline has passed or the
 * thread is no longer running. */
static bool wait_briefly(weft__thread *thread, uint32_t state, uint64_t deadline) {
    uint64_t now = weft_now();
    if (now > deadline || !weft__world_is_running(thread->world.state)) return false;
    weft__futex_wait(&thread->sample.state, state, now + POLL_NS);
    return true;
}

bool weft__sample_begin(weft__thread *thread) {
    if (!weft__stop_signal.value) return false;
    uint64_t deadline = weft_now() + TIMEOUT_NS;
    while (!change_state(thread, IDLE, REQUESTED)) /* another dump is sampling the thread */
        if (!wait_briefly(thread, SUSPENDED, deadline)) return false;
    bool sent = weft__world_interrupt_running(thread);
    while (sent && thread->sample.state == REQUESTED && wait_briefly(thread, REQUESTED, deadline))
        continue;
    /* Withdrawing the request fails exactly if the handler has answered it. */
    return !change_state(thread, REQUESTED, IDLE);
}

void weft__sample_end(weft__thread *thread) { change_state(thread, SUSPENDED, IDLE); }

/* Runs in the stop signal's handler. ThreadSanitizer delays handlers, so that `context` is out of
 * date; there the sample starts from the handler's own frame. */
__attribute__((noinline)) static void on_interrupt(weft__thread *thread, const void *context) {
    weft__frame frame = weft__frame_interrupted(context);
    if (weft__has_tsan()) {
        const uintptr_t *record = __builtin_frame_address(0);
        frame = (weft__frame){record[1] - 1, 0, record[0]};
    }
    thread->sample.frame = frame;
    if (thread->sample.state != REQUESTED || !change_state(thread, REQUESTED, SUSPENDED)) return;
    uint64_t deadline = weft_now() + TIMEOUT_NS;
    while (thread->sample.state == SUSPENDED &&
           weft__futex_wait(&thread->sample.state, SUSPENDED, deadline))
        continue;
}

WEFT__REGISTER static void observe_interrupts(void) { weft__interrupt_observe(on_interrupt); }

/* The file in /proc ends with the stack pointer and the program counter, or says "running". */
weft__frame weft__sample_sleeping(const weft__thread *thread) {
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", (int)thread->os.id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return (weft__frame){0};
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    char *next = strrchr(text, ' '), *stack = next ? memrchr(text, ' ', next - text) : NULL;
    if (!stack) return (weft__frame){0};
    return (weft__frame){strtoul(next, NULL, 16) - 1, strtoul(stack, NULL, 16)};
}
