/* A thread's `pose` goes from FREE to WANTED by the one that asks, to HELD by its own handler, and
 * back to FREE by the one that asked. Neither waits long for the other. */
#include "sched/debug/sample.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/world.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/runtime.h>

enum { FREE, WANTED, HELD };

static const uint64_t PATIENCE = 1000000000, NAP = 200000; /* in nanoseconds */

static bool change(weft__thread *thread, uint32_t from, uint32_t to) {
    bool changed = atomic_compare_exchange_strong(&thread->sample.state, &from, to);
    if (changed) weft__futex_wake(&thread->sample.state, INT32_MAX);
    return changed;
}

/* False once it is no use waiting. */
static bool nap(weft__thread *thread, uint32_t pose, uint64_t deadline) {
    uint64_t now = weft_now();
    if (now > deadline || !weft__world_is_running(thread->world.state)) return false;
    weft__futex_wait(&thread->sample.state, pose, now + NAP);
    return true;
}

bool weft__sample_begin(weft__thread *thread) {
    if (!weft__stop_signal.value) return false;
    uint64_t deadline = weft_now() + PATIENCE;
    while (!change(thread, FREE, WANTED)) /* another dump has it */
        if (!nap(thread, HELD, deadline)) return false;
    bool sent = weft__world_interrupt_running(thread);
    while (sent && thread->sample.state == WANTED && nap(thread, WANTED, deadline)) continue;
    return !change(thread, WANTED, FREE);
}

void weft__sample_end(weft__thread *thread) { change(thread, HELD, FREE); }

/* ThreadSanitizer runs a handler later than its signal, with a context that is out of date. */
__attribute__((noinline)) static void answer(weft__thread *thread, const void *context) {
    weft__frame frame = weft__frame_interrupted(context);
    if (WEFT__TSAN) {
        const uintptr_t *record = __builtin_frame_address(0);
        frame = (weft__frame){record[1] - 1, 0, record[0]};
    }
    thread->sample.frame = frame;
    if (thread->sample.state != WANTED || !change(thread, WANTED, HELD)) return;
    uint64_t deadline = weft_now() + PATIENCE;
    while (thread->sample.state == HELD && weft__futex_wait(&thread->sample.state, HELD, deadline))
        continue;
}

WEFT__REGISTER static void observe_interrupts(void) { weft__interrupt_observe(answer); }

/* The file ends with the stack pointer and the next instruction, or says "running". */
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
