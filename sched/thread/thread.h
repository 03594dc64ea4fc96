/* The record of an attached thread: a worker, or a plain thread of the host's. Records are reused
 * but never freed, so any thread may walk the list without a lock. */
#pragma once
#include "atomics/deque.h"
#include "atomics/platform.h"
#include "base/os/registers.h"
#include "base/os/thread.h"
#include "base/runtime/subsystem.h"
#include "sched/thread/task_record.h"
#include <weft/self.h>

/* Where a safe or stopped thread has saved its registers, for the stack scan. */
typedef struct weft__saved {
    char *stack_pointer;                   /* NULL if it is not known */
    char *signal_frame, *signal_frame_end; /* its registers, if they are on the alternate stack */
    bool interrupted;                      /* by the signal, at any instruction */
    bool is_suspended;                     /* and so cannot help with the pause */
    void *fake_stack;                      /* AddressSanitizer's */
    void *frame_pointer;                   /* of weft__world_save, where a dump begins */
} weft__saved;

/* ---- The parts of a record. Each names the file that owns it. Unless a field is atomic or has a
 * lock named, only the thread itself uses it. ---- */

/* world.h */
typedef struct weft__thread_world {
    _Atomic uint32_t state;
    _Atomic uint32_t interrupts; /* those being sent to it; see send_interrupt */
    _Atomic unsigned critical;   /* how many critical sections it is in */
    weft__saved saved;
    bool is_held; /* the stopper's own: in this quiet stop, the thread is held as a sleeper */
} weft__thread_world;

/* thread.c: the system's identifiers for it. */
typedef struct weft__thread_os {
    _Atomic int id, cpu_clock; /* id is 0 while the record is free */
} weft__thread_os;

/* interrupt.h: the stacks for signal handlers. */
typedef struct weft__thread_signal_stacks {
    char *own;          /* Weft's own; a plain thread leaves it to the next user */
    uintptr_t hosts[3]; /* the system's description of the one that `own` has replaced */
    void *suspension;   /* on Windows, which has no such stacks: see interrupt_windows.c */
} weft__thread_signal_stacks;

/* run/queue.c: the task that a worker woke last, and will run next. */
typedef struct weft__thread_run_next {
    weft_task *_Atomic task;
    _Atomic uint64_t seen_at; /* in ticks: when a thief first saw it there, or 0 */
} weft__thread_run_next;

/* run/queue.c: what keeps a worker's choice among the queues fair. */
typedef struct weft__thread_fairness {
    unsigned choices;         /* how often it has chosen its next work */
    unsigned run_next_streak; /* how often in a row it has chosen the run-next slot */
    unsigned woken_streak;    /* the same for its deque of woken tasks */
    unsigned until_clock;     /* choices before it next looks for overlooked work */
    unsigned shared_turns;    /* how often it has found work in the shared queues */
    unsigned polls;           /* how often it has polled for I/O while it had work */
    uint64_t oldest_taken_at; /* in ticks: when it last took the oldest work of a deque */
    uint64_t random;
} weft__thread_fairness;

/* run/monitor.c */
typedef struct weft__thread_monitor {
    _Atomic uint64_t blocked_at; /* when it began to block, while it keeps its core; or 0 */
    atomic_bool is_in_region;    /* in a blocking region, where its core may be reclaimed */

    /* The monitor's measurement of the thread's slice, in nanoseconds. */
    unsigned slices;              /* core.slices at the last tick */
    _Atomic uint64_t slice_began; /* when the monitor first saw that value */
    uint64_t sampled_at, ran_at;  /* the last sample, and the last that found it running */
    uint64_t first_cpu_time, cpu_time;
} weft__thread_monitor;

/* What a core that is lent in place of a thread's may run; see run/monitor.h. */
typedef enum weft__loan {
    WEFT__LOAN_NONE,
    WEFT__LOAN_WOKEN, /* woken tasks */
    WEFT__LOAN_BATCH, /* those, and batch work */
    WEFT__LOAN_ANY,
    WEFT__LOAN_KINDS,
} weft__loan;

/* run/core.c */
typedef struct weft__thread_core {
    atomic_bool is_held;     /* only the thread changes it */
    _Atomic weft__loan loan; /* changes under cores.lock */
    _Atomic unsigned slices; /* how many have ended; only the thread changes it */
    _Atomic uint32_t parker; /* run/parker.h */
    weft__link link;         /* under cores.lock: in the idle list, or the queue for a core */
    bool was_seen_idle;      /* under cores.lock: idle ever since the last dismissal pass */
    bool is_starting;        /* a new worker that has yet to go idle; under the same lock */
} weft__thread_core;

/* run/worker.c */
typedef struct weft__thread_worker {
    int index;
    bool is_masked;      /* it blocks the host's signals; see run/worker.h */
    bool is_locked;      /* to a pinned task, and counted by weft__workers_lock_one */
    uint8_t hook_sets;   /* how many sets of hooks have had worker_start called on it */
    uint64_t busy_since; /* in ticks: when its last search ended */
    uint64_t standby;    /* run/standby.h: the round after which it is to stand by, or 0 */
} weft__thread_worker;

/* run/switch.c: what the code before a stack switch leaves for the code after it. */
typedef struct weft__thread_handover {
    weft_task *suspended, *yielded;
    bool only_gives_way;      /* the yield was weft__give_way */
    weft__stack *spent_stack; /* of a task that has ended */
    weft__runnable *work;     /* an offer from a queue, which only the worker's loop can take up */
} weft__thread_handover;

/* inspector.c */
typedef struct weft__thread_inspection {
    _Atomic uint32_t stage;
    weft__os_thread_state answer;
    weft__thread *next;
} weft__thread_inspection;

/* debug/sample.h */
typedef struct weft__thread_sample {
    _Atomic uint32_t state;
    weft__frame frame; /* where the latest interrupt found it */
} weft__thread_sample;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): writers are kept on separate lines */
struct weft__thread {
    weft__deque deques[WEFT__LEVELS]; /* run/queue.c */

    /* What other threads read often, and what seldom changes. */
    alignas(WEFT__CACHE_LINE) weft__thread *next;
    unsigned number; /* how many records were made before this one */
    atomic_bool in_use;
    atomic_bool is_active;
    weft__thread *_Atomic next_active, *previous_active;
    atomic_bool is_idle;        /* run/core.c: changes under its lock */
    atomic_bool may_have_tasks; /* run/queue.c: false only if its deques have at most offers */
    _Atomic int place;          /* run/queue.c: the processor where it last searched */

    /* What other threads read often, and what often changes. */
    alignas(WEFT__CACHE_LINE) weft__thread_run_next run_next;
    struct weft__message *_Atomic mailbox; /* run/mailbox.h */
    weft__thread_monitor monitor;

    alignas(WEFT__CACHE_LINE) weft__thread_world world;
    weft__thread_os os;
    weft_task *task;        /* what it is running */
    weft_task *_Atomic own; /* the task of its own stack */
    void *heap; /* the allocator's, opaque here; a switch copies it to the task's head */
    bool is_worker;
    weft__thread_worker worker;
    weft__stack stack;
    weft__free_list task_cache;
    weft__stack_cache stack_cache;
    _Atomic uint32_t cache_state; /* run/trim.c: who may use those two caches */
    weft__thread_signal_stacks signal_stacks;
    weft__thread_core core;
    weft__thread_sample sample;
    weft__thread_inspection inspection;
    struct weft__exceptions *exceptions; /* exception.h; NULL until it is known */
    unsigned io_transfers;               /* io/file.c */
    uint64_t grain_bucket_full_at;       /* parallel/grain.c: in ticks */
    weft__thread_handover handover;
    _Atomic uint64_t switched_at; /* run/timeline.c: when it switched to its task */
    weft__thread_fairness fairness;
};

/* The first of all records, in use or not. */
weft__thread *weft__threads(void);

/* ---- Active threads: those that the scheduler has to look at, because they run on a core or have
 * queued work. The others, which are idle or blocked, are dormant, and may be thousands. ----
 *
 * A thread activates itself after each seq_cst change that ends its dormancy. Deactivating clears
 * `is_active` before it tests for dormancy, so one of the two keeps the thread in the list.
 * Attached callers must be in a critical section. Any thread may walk the list, by `next_active`.
 */

extern weft__thread *_Atomic weft__active_threads;

void weft__thread_activate_slowly(weft__thread *thread);

static inline void weft__thread_activate(weft__thread *thread) {
    if (weft__unlikely(!thread->is_active)) weft__thread_activate_slowly(thread);
}

/* `is_dormant` is NULL for a thread that is detaching. */
void weft__thread_deactivate_if(weft__thread *thread, bool (*is_dormant)(weft__thread *thread));

/* ---- The calling thread. ---- */

/* The calling thread, or NULL if it is not attached. Ask again after anything that may wait. */
static inline weft__thread *weft__thread_self(void) {
    weft__thread *thread;
    weft__current_read(thread, weft__current_thread);
    return thread;
}

/* The task that the calling thread runs, or NULL if it is not attached. */
static inline weft_task *weft__task_self(void) {
    const weft__thread *thread = weft__thread_self();
    return thread ? thread->task : NULL;
}

/* On the thread itself. */
static inline void weft__thread_set_task(weft__thread *thread, weft_task *task) {
    thread->task = task;
    weft__current_write(weft_running_task, task);
}

/* Gives the calling thread, which must not be attached, the record and the task of a thread that
 * has ended without detaching. False if there is no such record. */
bool weft__thread_inherit(int ended_id);

/* Gives the calling thread a record, with no task yet, or NULL when out of memory. The thread then
 * takes part in stops of the world, and is in a critical section. */
weft__thread *weft__thread_claim(void);

/* Undoes weft__thread_claim, and ends the critical section that the caller is in. */
void weft__thread_release(weft__thread *thread);

/* On the thread itself: fills in the `os` part. */
void weft__thread_note_identity(weft__thread *thread);

/* In a child of fork(): frees the record of a thread that exists only in the parent. */
void weft__thread_forget(weft__thread *thread);
