/* The checks of `weft doctor`, and the child process that each runs in. A check makes a quick use
 * of one subsystem and verifies the results. It must fit in the smallest heap and stacks that the
 * settings allow. */
#include "tools/doctor/doctor.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MILLISECOND = 1000000, COUNT = 1000 };

static int expect(bool holds, const char *otherwise) {
    return holds ? 0 : weft_fail(WEFT_EIO, "%s", otherwise);
}

static int downgrade(trial *self, grade milder, const char *advice, int error) {
    self->result.grade = milder;
    self->result.advice = advice;
    return error;
}

/* ---- The scheduler. ---- */

static int add_range(int64_t begin, int64_t end, void *sum) {
    for (int64_t i = begin; i < end; i++) *(_Atomic int64_t *)sum += i;
    return 0;
}

static void *sleep_and_add(void *sum) {
    if (weft_sleep(MILLISECOND) == 0) weft_for(0, COUNT, add_range, sum);
    return NULL;
}

static int check_scheduler(trial *self) {
    (void)self;
    _Atomic int64_t sum = 0;
    weft_task *task;
    int error = weft_spawn(&task, sleep_and_add, &sum);
    if (!error) error = weft_wait(task, NULL);
    return error
               ? error
               : expect(sum == COUNT * (COUNT - 1) / 2, "a task did not finish its parallel loop");
}

/* ---- Input and output. ---- */

static void *write_late(void *descriptor) {
    if (weft_sleep(MILLISECOND) == 0) weft_write(*(int *)descriptor, "w", 1, NULL);
    weft_close(*(int *)descriptor);
    return NULL;
}

static int check_io(trial *self) {
    (void)self;
    int ends[2];
    char letter = 0;
    size_t count;
    weft_task *writer;
    if (pipe(ends)) return weft_fail(WEFT_ERRNO(errno), "cannot make a pipe: %s", strerror(errno));
    int error = weft_read_until(ends[0], &letter, 1, &count, weft_now() + MILLISECOND);
    if (error != WEFT_ETIMEDOUT) return error ? error : expect(false, "an empty pipe was read");
    error = weft_spawn(&writer, write_late, &ends[1]);
    if (!error) error = weft_read(ends[0], &letter, 1, &count);
    if (!error) error = weft_wait(writer, NULL);
    return error ? error : expect(letter == 'w', "what was written to a pipe did not arrive");
}

/* ---- The collector. ---- */

typedef struct cell {
    struct cell *next;
    weft_gc_weak *garbage;
} cell;

/* A stale pointer on a stack may keep some of the garbage alive, so only more than half must be
 * freed. */
static int build_and_collect(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end, (void)unused;
    enum { CELLS = 100 };
    cell *list = NULL;
    for (int i = 0; i < CELLS; i++) {
        cell *made = weft_gc_alloc(sizeof *made);
        void *garbage = made ? weft_gc_alloc_data(64) : NULL;
        if (!garbage || !(made->garbage = weft_gc_weak_new(garbage))) return WEFT_ENOMEM;
        made->next = list;
        list = made;
    }
    weft_gc_weak *witness = weft_gc_weak_new(list);
    if (!witness) return WEFT_ENOMEM;
    weft_gc_collect();
    if (weft_gc_weak_get(witness) != list) return expect(false, "an object in use was freed");
    int freed = 0;
    for (; list; list = list->next) freed += !weft_gc_weak_get(list->garbage);
    return expect(freed > CELLS / 2, "a collection did not free the garbage");
}

static int check_collector(trial *self) {
    (void)self;
    return weft_for(0, 4, build_and_collect, NULL);
}

/* ---- cfunctions. ---- */

static int64_t add_context(int64_t number, void *context) { return number + *(int64_t *)context; }

static int call_through(unsigned flags) {
    const weft_signature *signature;
    weft_fn code;
    int64_t context = 40;
    int error = weft_signature_parse(&signature, "i64(i64)");
    if (!error) error = weft_cfunction_new(&code, signature, (weft_fn)add_context, &context, flags);
    if (!error)
        error = expect(((int64_t(*)(int64_t))code)(2) == 42, "a cfunction gave a wrong result");
    return error ? error : weft_cfunction_free(code);
}

static int check_cfunctions(trial *self) {
    facts_gather(&self->facts, "cfunction");
    int error = call_through(WEFT_CFUNCTION_RAW);
    return error ? error : call_through(0);
}

/* ---- The GPU. ---- */

static int upload(weft_gpu_array **array, float value) {
    int error = weft_gpu_array_new(array, sizeof value);
    return error ? error : weft_gpu_upload(*array, &value, sizeof value);
}

static int expect_on_gpu(weft_gpu_array *array, float wanted) {
    float value;
    int error = weft_gpu_download(&value, array, sizeof value);
    return error ? error : expect(value == wanted, "the GPU gave a wrong result");
}

static bool is_known(const trial *self, const char *name) {
    const fact *found = facts_find(&self->facts, "gpu", name);
    return found && found->kind != WEFT_FACT_NONE;
}

static int check_gpu(trial *self) {
    facts_gather(&self->facts, "gpu");
    int count, error = weft_gpu_count(&count);
    if (error && is_known(self, "devices")) return downgrade(self, SKIPPED, NULL, error);
    if (error && is_known(self, "driver_path") && !is_known(self, "driver_cuda_version"))
        return downgrade(
            self, WARNED,
            "If this machine has a GPU, take that file's folder off the loader's path, "
            "where it hides the driver.",
            error);
    weft_gpu_array *array;
    if (!error) error = upload(&array, 3);
    return error ? error : expect_on_gpu(array, 3);
}

static int check_nvrtc(trial *self) {
    const weft_gpu_kernel *kernel;
    weft_gpu_array *array;
    int error = weft_configure("kernel_cache", "off");
    if (!error)
        error = weft_gpu_kernel_get(
            &kernel, "extern \"C\" __global__ void twice(float *x) { *x *= 2; }", "twice");
    if (error == WEFT_ENOTSUP)
        return downgrade(
            self, WARNED,
            "Kernels in CUDA C need NVRTC, from the CUDA toolkit. The rest works without it.",
            error);
    if (!error) error = upload(&array, 3);
    if (!error)
        error = weft_gpu_launch(kernel, &(weft_gpu_shape){0}, &(weft_gpu_arg){.write = array}, 1);
    return error ? error : expect_on_gpu(array, 6);
}

static int check_cublas(trial *self) {
    weft_gpu_product product = {sizeof product, .m = 1, .n = 1, .k = 1, .alpha = 1};
    int error = upload(&product.a.array, 3);
    if (!error) error = upload(&product.b.array, 5);
    if (!error) error = upload(&product.c.array, 0);
    if (!error) error = weft_gpu_gemm(&product);
    if (error == WEFT_ENOTSUP)
        return downgrade(
            self, WARNED,
            "Matrix products need cuBLAS, from the CUDA toolkit. The rest works without it.",
            error);
    return error ? error : expect_on_gpu(product.c.array, 15);
}

const check checks[] = {
    {"scheduler", check_scheduler,
     "If threads or memory are short, raise `ulimit -u`, `ulimit -v` or the container's limits, or "
     "lower WEFT_THREADS and the stack sizes. A sandbox must allow threads."},
    {"io", check_io,
     "Raise `ulimit -n` if descriptors are short. A sandbox must allow pipes, epoll and eventfd.",
     "scheduler"},
    {"collector", check_collector,
     "Try with no WEFT_ variables set, WEFT_POINTER_MASK above all. The heap needs address space "
     "(`ulimit -v`), and threads must be able to signal each other.",
     "scheduler"},
    {"cfunctions", check_cfunctions,
     "They need memfd_create, and to map that file as code. Allow both in the sandbox or the "
     "SELinux policy, and see `ulimit -f` and `ulimit -n`."},
    {"gpu", check_gpu,
     "See whether nvidia-smi works. If it does not, or the driver is older than CUDA 12, install a "
     "current driver and reboot. If it does, see WEFT_GPU_DEVICE and WEFT_GPU_MEMORY_LIMIT, and "
     "whether the GPU's memory is full. The driver also needs much address space (`ulimit -v`)."},
    {"nvrtc", check_nvrtc, "Set CUDA_PATH to a whole CUDA toolkit that is new enough for this GPU.",
     "gpu"},
    {"cublas", check_cublas,
     "Set CUDA_PATH to a whole CUDA toolkit that is new enough for this GPU, and see that "
     "WEFT_GPU_MEMORY_LIMIT leaves room.",
     "gpu"},
    {0},
};
_Static_assert(sizeof checks / sizeof *checks <= MOST_CHECKS,
               "the settings take the last one's place");

/* ---- Running a check in a child process. ---- */

/* The child returns its result through shared memory, and the parent waits for SIGCHLD. Neither
 * needs a descriptor, so this works even when none is left. */

enum { SILENT_SECONDS = 5 }; /* after which the user is told which check is slow */

typedef struct answer {
    trial trial;
    bool finished;
} answer;

static _Noreturn void run_as_child(const check *wanted, answer *shared, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1); /* the parent died before prctl */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* What a driver prints must stay out of the report. */
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0) dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    variables_unset_harmful();

    verdict *result = &shared->trial.result;
    int error = wanted->run(&shared->trial);
    if (!error) error = weft_shutdown();
    if (error) {
        snprintf(result->message, sizeof result->message, "%s", weft_last_error());
    } else {
        result->grade = PASSED;
        result->advice = NULL;
    }
    shared->finished = true;
    _exit(0);
}

static bool ends_within(pid_t child, int seconds, int *status) {
    sigset_t ended, before;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &before);
    bool over;
    while (!(over = waitpid(child, status, WNOHANG) == child) && seconds > 0)
        seconds -= sigtimedwait(&ended, NULL, &(struct timespec){1}) < 0 && errno == EAGAIN;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return over;
}

static bool await(const check *wanted, pid_t child, int seconds, int *status) {
    if (seconds > SILENT_SECONDS) {
        if (ends_within(child, SILENT_SECONDS, status)) return true;
        fprintf(stderr, "weft doctor: waiting up to %d s for the %s check\n", seconds,
                wanted->name);
        seconds -= SILENT_SECONDS;
    }
    if (ends_within(child, seconds, status)) return true;
    kill(child, SIGKILL);
    ends_within(child, 1, status); /* a child stuck in a driver may never end */
    return false;
}

static void watch(const check *wanted, pid_t child, int seconds, const answer *shared,
                  verdict *result) {
    int status;
    if (!await(wanted, child, seconds, &status))
        snprintf(result->message, sizeof result->message, "it had not finished after %d s",
                 seconds);
    else if (WIFSIGNALED(status))
        snprintf(result->message, sizeof result->message, "it was ended by signal %d (%s)",
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    else if (!shared->finished || WEXITSTATUS(status))
        snprintf(result->message, sizeof result->message, "it exited early, with status %d",
                 WEXITSTATUS(status));
    else
        *result = shared->trial.result;
}

void run_in_child(const check *wanted, int seconds, verdict *result, fact_list *facts) {
    *result = (verdict){wanted->name, FAILED, wanted->advice};
    signal(SIGCHLD, SIG_DFL); /* if SIGCHLD were ignored, a child would leave no status */
    answer *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t parent = getpid(), child = -1;
    if (shared != MAP_FAILED) {
        shared->trial.result = *result;
        child = fork();
    }
    if (child == 0) run_as_child(wanted, shared, parent);
    if (child < 0) {
        snprintf(result->message, sizeof result->message, "cannot start a process for it: %s",
                 strerror(errno));
        result->advice = "Processes or memory are short. End some, or raise `ulimit -u`, `ulimit "
                         "-v` or the container's limits.";
    } else {
        watch(wanted, child, seconds, shared, result);
        for (int i = 0; i < shared->trial.facts.count && facts->count < MOST_FACTS; i++)
            facts->items[facts->count++] = shared->trial.facts.items[i];
    }
    if (shared != MAP_FAILED) munmap(shared, sizeof *shared);
}
