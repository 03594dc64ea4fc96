/* A thread that Weft knows: a worker, or a plain thread that has attached. Records are reused but
 * never freed, so anyone may walk the list, and work that a departed thread left still runs. */
#pragma once
#include "atomics/deque.h"
#include "base/runtime/subsystem.h"
#include "base/unwind/frame.h"
#include "sched/thread/task_record.h"
#include <pthread.h>
#include <signal.h>

/* Where a thread that is not running has left its values. */
typedef struct weft__saved {
    char *stack_pointer;                   /* NULL if it is not known */
    char *signal_frame, *signal_frame_end; /* its registers, if they are on the alternate stack */
    bool interrupted;                      /* by the signal, at any instruction */
    void *fake_stack;                      /* AddressSanitizer's */
    void *frame_pointer;                   /* of weft__world_save, where a dump begins */
} weft__saved;

/* Unless it is atomic, a field belongs to the thread itself. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): writers are kept on separate lines */
struct weft__thread {
    weft__deque deque; /* queue.c */

    /* What thieves and the monitor read. */
    alignas(WEFT__CACHE_LINE) weft__thread *next;
    atomic_bool in_use;
    atomic_bool is_idle;                                /* core.c: changes under its lock */
    _Atomic int place;                                  /* topology.c: where it last ran */
    alignas(WEFT__CACHE_LINE) weft_task *_Atomic woken; /* queue.c: the task that runs next */
    _Atomic uint64_t woken_at;
    struct weft__loop *_Atomic mail; /* mail.h */
    _Atomic uint64_t blocked_at;     /* monitor.c: nonzero while it blocks and still has its core */

    atomic_bool in_region;   /* monitor.c: so its core is, or will be, taken away */
    uint64_t processor_time; /* the monitor's own: what it last read */

    /* world.c */
    alignas(WEFT__CACHE_LINE) _Atomic uint32_t state;
    _Atomic uint32_t signal;
    _Atomic unsigned critical;
    _Atomic pthread_t handle;
    _Atomic pid_t id;
    _Atomic clockid_t processor_clock;
    weft__saved saved;

    weft_task *task;        /* what it is running */
    weft_task *_Atomic own; /* the task of its own stack */
    bool is_worker;
    bool is_hidden;       /* worker.c: it has run no task of the host's yet, and takes no signal */
    bool tied;            /* call.c: counted as taken by a pinned task */
    int index;            /* among the workers */
    void *heap;           /* for the layer above, which finds it in the running task's head too */
    weft__spin heap_lock; /* likewise: only a fork contends for it */
    weft__stack stack;
    weft__free_list task_cache;
    weft__stack_cache stack_cache;
    char *signal_stack;
    stack_t host_signal_stack;

    /* core.c */
    atomic_bool has_core; /* only the thread changes it */
    _Atomic uint32_t bell;
    weft__link resting; /* under the cores' lock */
    bool seen_idle;     /* likewise */

    /* pose_linux.c */
    _Atomic uint32_t pose;
    weft__frame interrupted; /* by the latest stop signal */

    struct weft__exceptions
        *exceptions;    /* exception.h: the C++ library's thread-local, once known */
    unsigned transfers; /* file.c */
    uint8_t hooks;      /* task_hooks.c: how many sets have seen it start */

    /* switch.c */
    weft_task *suspended, *yielded;
    weft__stack *spent_stack;
    weft__runnable *carried;
    _Atomic uint64_t turn_began; /* timeline.c */

    /* run.c and queue.c */
    unsigned turns, woken_streak;
    uint64_t fair_at, busy_since, random;
};

/* Installs the signal handlers. It starts before any thread attaches. */
extern weft__subsystem weft__attachment;

weft__thread *weft__threads(void);

/* The calling thread, or NULL if it is not attached. Ask again after anything that may wait. */
static inline weft__thread *weft__thread_self(void) {
    weft__thread *thread;
    weft__cpu_read_thread_local(thread, weft__current_thread);
    return thread;
}

/* The task that the calling thread runs, or NULL if it is not attached. */
static inline weft_task *weft__task_self(void) {
    const weft__thread *thread = weft__thread_self();
    return thread ? thread->task : NULL;
}

/* Attaches the calling thread, which is not yet attached, as a plain thread or as a worker. */
int weft__thread_attach(weft__task_kind kind);
void weft__thread_detach(weft__thread *thread);
