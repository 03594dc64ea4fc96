/* Reads the variables that launchers set:
 *
 *   Open MPI's mpirun                  OMPI_COMM_WORLD_RANK, OMPI_COMM_WORLD_SIZE, PMIX_RANK
 *   MPICH's mpirun, srun --mpi=pmi2    PMI_SIZE
 *   srun --mpi=pmix                    PMIX_RANK; PMIx has no variable for the size
 *   any srun                           SLURM_STEP_NUM_TASKS
 *
 * Slurm's count alone means nothing: under --mpi=none the tasks cannot reach each other. */
#include "tools/train/launcher.h"
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static long count_in(const char *variable) {
    const char *text = getenv(variable);
    long count = text ? strtol(text, NULL, 10) : 1;
    return count > 1 ? count : 1;
}

/* The shell of `srun -n 4 --pty bash` hands rank 0's variables to every command that is typed into
 * it, though no other rank runs that command. Such a command has a terminal, and job control has
 * given it a process group of its own, which a script's commands lack. The tasks of a further srun
 * inherit SLURM_PTY_PORT, but have no terminal. */
static bool is_in_interactive_shell(void) {
    if (!getenv("SLURM_PTY_PORT") || getpgrp() == getsid(0)) return false;
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    return terminal >= 0 && !close(terminal);
}

long launcher_rank_count(void) {
    /* Under mpirun in a Slurm job, Slurm's count is that of mpirun's daemons. */
    if (getenv("OMPI_COMM_WORLD_RANK")) return count_in("OMPI_COMM_WORLD_SIZE");
    /* MPICH's mpirun may be typed into that shell too, and it sets MPI_LOCALRANKID. */
    if (!getenv("MPI_LOCALRANKID") && is_in_interactive_shell()) return 1;
    if (getenv("PMI_SIZE")) return count_in("PMI_SIZE");
    return getenv("PMIX_RANK") ? count_in("SLURM_STEP_NUM_TASKS") : 1;
}
