/* The scheduler's workloads. fib and skynet are written as docs/scheduler.md teaches, under
 * "Fork-join". */
#include "peers/kernels.h"
#include "workload.h"
#include <stdatomic.h>

enum { BRANCHES = 10 };

static const weft_loop_options static_schedule = {sizeof static_schedule, WEFT_SCHEDULE_STATIC};

/* ---- fib: a fork and a join at every call ---- */

typedef struct fib_job {
    weft_job job;
    long n, result;
} fib_job;

static long fork_fib(weft_task *self, long n);

static inline long fib(weft_task *self, long n) { return n < 2 ? n : fork_fib(self, n); }

static void run_fib_job(weft_task *self, weft_job *job) {
    fib_job *call = (fib_job *)job;
    call->result = fib(self, call->n);
}

static long fork_fib(weft_task *self, long n) {
    long other;
    { /* the job's scope ends before the last call, so that the compiler can make that a loop */
        fib_job forked;
        forked.n = n - 1;
        weft_fork(self, &forked.job, run_fib_job);
        other = fib(self, n - 2);
        if (!weft_unfork(self, &forked.job)) {
            weft_join(self, &forked.job);
            return forked.result + other;
        }
    }
    return fib(self, n - 1) + other;
}

static long run_fib(long n) { return fib(weft_self(), n); }

/* fib-plain is one function that uses weft_fork and weft_join alone. */
static long plain_fib(weft_task *self, long n);

static void run_plain_fib_job(weft_task *self, weft_job *job) {
    fib_job *call = (fib_job *)job;
    call->result = plain_fib(self, call->n);
}

static long plain_fib(weft_task *self, long n) {
    if (n < 2) return n;
    fib_job forked;
    forked.n = n - 1;
    weft_fork(self, &forked.job, run_plain_fib_job);
    long other = plain_fib(self, n - 2);
    weft_join(self, &forked.job);
    return forked.result + other;
}

static long run_plain_fib(long n) { return plain_fib(weft_self(), n); }

static void warm_up(void) { run_fib(20); }

/* ---- skynet and skynet-tasks: a ten-way tree that adds up the numbers of its leaves ---- */

typedef struct leaves {
    long first, count;
} leaves;

static leaves branch_of(leaves all, long branch) {
    return (leaves){all.first + branch * all.count / BRANCHES, all.count / BRANCHES};
}

static leaves whole_tree(long count) {
    long rest = count;
    while (rest % BRANCHES == 0) rest /= BRANCHES;
    if (rest != 1) errx(2, "the size is %ld, but this workload takes a power of ten", count);
    return (leaves){0, count};
}

typedef struct skynet_job {
    weft_job job;
    leaves leaves;
    long sum;
} skynet_job;

static long fork_skynet(weft_task *self, leaves all);

static inline long skynet(weft_task *self, leaves all) {
    return all.count == 1 ? all.first : fork_skynet(self, all);
}

static void run_skynet_job(weft_task *self, weft_job *job) {
    skynet_job *branch = (skynet_job *)job;
    branch->sum = skynet(self, branch->leaves);
}

static long fork_skynet(weft_task *self, leaves all) {
    skynet_job branches[BRANCHES];
    for (long i = 0; i < BRANCHES; i++) {
        branches[i].leaves = branch_of(all, i);
        weft_fork(self, &branches[i].job, run_skynet_job);
    }
    long sum = 0;
    for (long i = BRANCHES - 1; i >= 0; i--) {
        if (weft_unfork(self, &branches[i].job)) {
            sum += skynet(self, branches[i].leaves);
        } else {
            weft_join(self, &branches[i].job);
            sum += branches[i].sum;
        }
    }
    return sum;
}

static long run_skynet(long count) { return skynet(weft_self(), whole_tree(count)); }

static void *skynet_task(void *arg) {
    leaves all = *(leaves *)arg;
    if (all.count == 1) return (void *)all.first;
    leaves branches[BRANCHES];
    weft_task *tasks[BRANCHES];
    for (long i = 0; i < BRANCHES; i++) {
        branches[i] = branch_of(all, i);
        require(weft_spawn(&tasks[i], skynet_task, &branches[i]));
    }
    long sum = 0;
    for (long i = 0; i < BRANCHES; i++) {
        void *part;
        require(weft_wait(tasks[i], &part));
        sum += (long)part;
    }
    return (void *)sum;
}

static long run_skynet_tasks(long count) {
    leaves all = whole_tree(count);
    return run_in_task(skynet_task, &all);
}

/* ---- pingpong: round trips over unbuffered channels ---- */

static weft_chan *ping, *pong;

static void *return_balls(void *unused) {
    for (void *ball; weft_chan_recv(ping, &ball) == 0;)
        require(weft_chan_send(pong, (void *)((long)ball + 1)));
    return unused;
}

static void *serve_balls(void *rounds) {
    require(weft_chan_new(&ping, 0));
    require(weft_chan_new(&pong, 0));
    weft_task *partner;
    require(weft_spawn(&partner, return_balls, NULL));
    void *ball = NULL;
    for (long round = 0; round < (long)rounds; round++) {
        require(weft_chan_send(ping, ball));
        require(weft_chan_recv(pong, &ball));
    }
    weft_chan_close(ping);
    require(weft_wait(partner, NULL));
    weft_chan_free(ping);
    weft_chan_free(pong);
    return ball;
}

static long run_pingpong(long rounds) { return run_in_task(serve_balls, (void *)rounds); }

/* ---- parked: SIZE tasks wait at once ---- */

static weft_chan *gate;
static weft_semaphore all_arrived;
static atomic_long awaited, resumed;

static int wait_at_gate(void *unused) {
    (void)unused;
    if (--awaited == 0) require(weft_semaphore_release(&all_arrived, 1));
    if (weft_chan_recv(gate, NULL) == WEFT_ECLOSED) resumed++;
    return 0;
}

static void *park_tasks(void *count) {
    weft_group *group;
    require(weft_group_new(&group));
    require(weft_chan_new(&gate, 0));
    awaited = (long)count;
    for (long i = 0; i < (long)count; i++) require(weft_group_spawn(group, wait_at_gate, NULL));
    require(weft_semaphore_acquire(&all_arrived));
    weft_chan_close(gate);
    require(weft_group_wait(group));
    weft_group_free(group);
    weft_chan_free(gate);
    return (void *)resumed;
}

static long run_parked(long count) { return run_in_task(park_tasks, (void *)count); }

/* ---- launch: short loops. launch-static has the schedule that the peers ask for ---- */

static long cells[LAUNCH_WIDTH];

static int add_to_cells(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (long i = begin; i < end; i++) cells[i] += i;
    return 0;
}

static long run_launch_static(long rounds) {
    for (long round = 0; round < rounds; round++)
        require(weft_for_with(0, LAUNCH_WIDTH, add_to_cells, NULL, &static_schedule));
    return cells[LAUNCH_WIDTH - 1];
}

static long run_launch(long rounds) {
    for (long round = 0; round < rounds; round++)
        require(weft_for(0, LAUNCH_WIDTH, add_to_cells, NULL));
    return cells[LAUNCH_WIDTH - 1];
}

/* ---- mandel: one loop of very uneven rows ---- */

static atomic_long mandel_total;

static int add_mandel_rows(int64_t begin, int64_t end, void *n) {
    long sum = 0;
    for (long row = begin; row < end; row++) sum += mandel_row(row, (long)n);
    mandel_total += sum;
    return 0;
}

static long run_mandel(long n) {
    require(weft_for(0, n, add_mandel_rows, (void *)n));
    return mandel_total;
}

/* ---- stencil: sweeps over grids that no cache holds, each row first touched by its worker ---- */

static int fill_rows(int64_t begin, int64_t end, void *grids) {
    for (long row = begin; row < end; row++) stencil_fill(grids, row);
    return 0;
}

static int relax_rows(int64_t begin, int64_t end, void *grids) {
    for (long row = begin; row < end; row++) stencil_relax(grids, row);
    return 0;
}

static int add_stencil_rows(int64_t begin, int64_t end, void *sum, void *grids) {
    for (long row = begin; row < end; row++) *(long *)sum += stencil_sum(grids, row);
    return 0;
}

static void add(void *left, const void *right, void *unused) {
    (void)unused;
    *(long *)left += *(const long *)right;
}

static const weft_reduction addition = {sizeof addition, sizeof(long), .combine = add};

static long run_stencil(long rows) {
    stencil grids = stencil_new(rows);
    require(weft_for_with(0, rows, fill_rows, &grids, &static_schedule));
    for (int sweep = 0; sweep < STENCIL_SWEEPS; sweep++) {
        require(weft_for_with(0, rows, relax_rows, &grids, &static_schedule));
        stencil_swap(&grids);
    }
    long sum;
    require(weft_reduce(&sum, 0, rows, add_stencil_rows, &grids, &addition));
    stencil_free(&grids);
    return sum;
}

const workload scheduler_workloads[] = {
    {"fib", run_fib, warm_up},
    {"fib-plain", run_plain_fib, warm_up},
    {"skynet", run_skynet, warm_up},
    {"skynet-tasks", run_skynet_tasks},
    {"pingpong", run_pingpong},
    {"parked", run_parked},
    {"launch-static", run_launch_static, warm_up},
    {"launch", run_launch, warm_up},
    {"mandel", run_mandel, warm_up},
    {"stencil", run_stencil, warm_up},
    {0},
};
