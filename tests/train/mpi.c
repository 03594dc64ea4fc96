/* Weft under Open MPI's mpirun, with every rank on this machine. With the argument "rank" this
 * program is itself one, which knows nothing of MPI. */
#include "tests/train/harness.h"
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Ranks talk through shared memory, and to mpirun over loopback. */
#define MPIRUN                                                                                     \
    "timeout -k 5 60 mpirun --quiet --oversubscribe --mca plm isolated --mca pml ob1 "             \
    "--mca btl self,vader --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0 "
#define ENDLESS "--device cpu --threads 1 --steps 1000000000"

/* srun --mpi=pmix gives its tasks a PMIx server, as mpirun does, but tells their number only so. */
#define AS_IF_SRUN "env -u OMPI_COMM_WORLD_RANK -u OMPI_COMM_WORLD_SIZE SLURM_STEP_NUM_TASKS=3 "

static char self[PATH_MAX];

/* ---- As a rank. ---- */

static int check_processors(int64_t begin, int64_t end, void *bound) {
    (void)begin, (void)end;
    cpu_set_t own;
    sched_getaffinity(0, sizeof own, &own);
    CPU_OR(&own, &own, (cpu_set_t *)bound);
    return CPU_EQUAL(&own, (cpu_set_t *)bound) ? weft_sleep(1000000)
                                               : weft_fail(WEFT_EINVAL, "a thread has strayed");
}

static int be_a_rank(void) {
    cpu_set_t bound;
    sched_getaffinity(0, sizeof bound, &bound);
    int64_t threads;
    weft_gpu_info card = {sizeof card};
    if (weft_for(0, 50, check_processors, &bound) || weft_stat("sched.threads", &threads) ||
        weft_gpu_describe(&card)) {
        fprintf(stderr, "%s\n", weft_last_error());
        return 1;
    }
    printf("rank %s: %d of %d, GPU %d\n", getenv("OMPI_COMM_WORLD_RANK"), (int)threads,
           CPU_COUNT(&bound), card.device);
    return 0;
}

/* ---- The tests. ---- */

static void assert_has(const char *text, const char *words) {
    if (!strstr(text, words)) fail_msg("\"%s\" is not in \"%s\"", words, text);
}

static void ranks_keep_their_cores_and_pick_their_gpus(void **state) {
    (void)state;
    const outcome *result =
        shell("STAND_IN_DEVICES=2 " MPIRUN "--bind-to hwthread:overload-allowed -np 3 '%s' rank : "
              "-np 1 env WEFT_THREADS=4 WEFT_BIND=cores WEFT_GPU_DEVICE=0 '%s' rank | sort",
              self, self);
    assert_string_equal(result->err, "");
    assert_string_equal(result->out, "rank 0: 1 of 1, GPU 0\nrank 1: 1 of 1, GPU 1\n"
                                     "rank 2: 1 of 1, GPU 0\nrank 3: 4 of 1, GPU 0\n");
}

/* Runs the mpirun line, in which $train is the command, and compares it with one process. */
static const outcome *check_same_results(const char *flags, const char *line) {
    assert_shell("weft train %s --json --save alone.weights | tail -n +2 >alone.json", flags);
    const outcome *result =
        shell("train=\"weft train %s --json --save shared.weights\"; %s >shared.json && "
              "tail -n +2 shared.json | cmp - alone.json && cmp *.weights",
              flags, line);
    assert_succeeded(result);
    return result;
}

static void results_are_those_of_one_process(void **state) {
    (void)state;
    check_same_results("--device cpu --data data --job mixed --steps 3", MPIRUN "-np 3 $train");
    check_same_results("--device cpu", MPIRUN "-np 3 $train");
    /* A rank with no model, and a model that diverges. */
    check_same_results("--device cpu --rates 1e30,0.01", MPIRUN "-np 3 $train");
}

/* A model in a single launch, and groups of 16 and 3 on cuBLAS. */
static void each_rank_trains_on_its_gpu(void **state) {
    (void)state;
    const outcome *result =
        check_same_results("--device gpu --data data --layers 6,3 --layers 6,70,50,3 --batch 24 "
                           "--steps 4 --rates $(LC_ALL=C seq -s, 0.001 0.001 0.019)",
                           "STAND_IN_DEVICES=2 WEFT_LOG=info " MPIRUN "--tag-output -np 2 $train "
                           "| sed 's/^.*<stdout>://'");
    assert_has(result->err, "0]<stderr>:weft: opened context 0 on GPU 0");
    assert_has(result->err, "1]<stderr>:weft: opened context 0 on GPU 1");
}

/* The two cards put the models in different groups. */
static void ranks_may_have_different_cards(void **state) {
    (void)state;
    assert_shell("train='weft train --device gpu --data data --layers 6,32,3 --batch 220 --steps 1 "
                 "--rates 0.1,0.2,0.3,0.4,0.5,0.6 --json --save mixed.saved'; " MPIRUN
                 "-np 1 $train : -np 1 env STAND_IN_CAPABILITY=75 $train >mixed.json && "
                 "test $(grep -c '\"loss\": *[0-9.]*[1-9]' mixed.json) = 6");
}

static void all_fall_back_to_the_cpu_together(void **state) {
    (void)state;
    assert_shell("weft train --device cpu --json | tail -n +2 >cpu.json");
    const outcome *result =
        shell(MPIRUN "-np 1 weft train --json : -np 1 env CUDA_VISIBLE_DEVICES= weft train --json "
                     "| tail -n +2 | cmp - cpu.json");
    assert_succeeded(result);
    assert_has(result->err, "training on the CPU: rank 1: ");
    assert_string_equal(strchr(result->err, '\n'), "\n");
}

static void a_bad_start_is_reported_once(void **state) {
    (void)state;
    assert_refused(shell(MPIRUN "-np 3 weft train --bogus"), 2, "rank 0: there is no option");
    assert_refused(shell(MPIRUN "-np 2 weft train --save missing/weights"), 1, "cannot save");
    assert_refused(shell(MPIRUN "-np 1 weft train --data data : -np 1 weft train --data missing"),
                   1, "rank 1: ");
}

static void help_stops_every_rank(void **state) {
    (void)state;
    assert_shell("weft train --help >help && " MPIRUN "-np 1 weft train " ENDLESS " : "
                 "-np 2 weft train --help >shared && cmp help shared");
}

static void ranks_must_have_one_job(void **state) {
    (void)state;
    write_data("other", &(data_spec){250, 71, 2, 3, 3});
    assert_refused(shell(MPIRUN "-np 1 weft train --data data : -np 1 weft train --data other"), 1,
                   "rank 1: its data differs from rank 0's");
    assert_refused(shell(MPIRUN "-np 2 weft train : -np 1 weft train --device cpu"), 1,
                   "rank 2: its options differ from rank 0's");
    assert_refused(shell(MPIRUN "-np 1 weft train : -np 1 weft train --seed 1"), 1,
                   "rank 1: its --seed differs from rank 0's");
}

/* Rank 1 has no room for the larger model, so this also shows that it trains only its own. */
static void a_failed_rank_ends_the_others(void **state) {
    (void)state;
    static const char line[] = MPIRUN "-np 1 $train : -np 1 env WEFT_HEAP_LIMIT=16M $train";
    const outcome *result = shell(
        "train='weft train --device cpu --steps 0 --layers 1,1500,1500,1 --layers 1,1'; %s", line);
    assert_succeeded(result);
    assert_has(result->out, "Trained 2 models for 0 steps on the CPU with 2 ranks");
    assert_refused(
        shell("train='weft train " ENDLESS " --layers 1,1 --layers 1,1500,1500,1'; %s", line), 1,
        "weft train: rank 1: ");
}

static void a_killed_rank_ends_the_others(void **state) {
    (void)state;
    assert_int_equal(shell(MPIRUN "-np 1 weft train " ENDLESS " : "
                                  "-np 1 prlimit --cpu=1 weft train " ENDLESS)
                         ->status,
                     128 + SIGKILL);
}

static void mpi_is_loaded_only_for_several_ranks(void **state) {
    (void)state;
    assert_shell("LD_DEBUG=files weft train --device cpu --steps 1 2>loaded && "
                 "grep -q libweft loaded && ! grep 'file=.*mpi[.]so' loaded");
}

static void ranks_of_srun_share_the_job(void **state) {
    (void)state;
    check_same_results("--device cpu --data data --job mixed --steps 3",
                       MPIRUN "-np 3 " AS_IF_SRUN "$train");
}

static void separate_runs_stay_separate(void **state) {
    (void)state;
    static const char *const lines[] = {
        MPIRUN "-np 1 env -u OMPI_COMM_WORLD_SIZE SLURM_STEP_NUM_TASKS=3 $train",
        "SLURM_STEP_NUM_TASKS=3 $train", /* srun --mpi=none */
        /* The shell of srun --pty. */
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=3 SLURM_PTY_PORT=1 "
         "script -qec \"set -m; $train >typed; exit\" /dev/null </dev/null && cat typed"),
    };
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        check_same_results("--device cpu", lines[i]);
}

static void another_mpis_launcher_is_refused(void **state) {
    (void)state;
    assert_refused(shell("PMI_SIZE=2 OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self "
                         "OMPI_MCA_pml=ob1 weft train"),
                   1, "2 ranks were started, but MPI sees 1");
}

/* Open MPI does not run as root. */
static bool become_a_user(void) {
    enum { NOBODY = 65534 };
    if (geteuid() != 0) return true;
    return !setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY) &&
           !setenv("HOME", "/nonexistent", true) && !access(self, X_OK);
}

static const char *obstacle(void) {
    if (!WITH_MPI) return "the build found no MPI";
    if (SANITIZED) return "Open MPI leaks, and is not built for the sanitizers";
    if (!become_a_user()) return "mpirun is not for root, and no other user can read the build";
    return system("mpirun --version 2>&1 | grep -q 'Open MPI'") ? "there is no Open MPI" : NULL;
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "rank")) return be_a_rank();
    const char *why_not = realpath("/proc/self/exe", self) ? obstacle() : "there is no /proc";
    if (why_not) {
        print_message("skipped: %s\n", why_not);
        return 77;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_keep_their_cores_and_pick_their_gpus),
        cmocka_unit_test(results_are_those_of_one_process),
        cmocka_unit_test(each_rank_trains_on_its_gpu),
        cmocka_unit_test(ranks_may_have_different_cards),
        cmocka_unit_test(all_fall_back_to_the_cpu_together),
        cmocka_unit_test(a_bad_start_is_reported_once),
        cmocka_unit_test(help_stops_every_rank),
        cmocka_unit_test(ranks_must_have_one_job),
        cmocka_unit_test(a_failed_rank_ends_the_others),
        cmocka_unit_test(a_killed_rank_ends_the_others),
        cmocka_unit_test(mpi_is_loaded_only_for_several_ranks),
        cmocka_unit_test(ranks_of_srun_share_the_job),
        cmocka_unit_test(separate_runs_stay_separate),
        cmocka_unit_test(another_mpis_launcher_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
