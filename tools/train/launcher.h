/* What started this process: mpirun, Slurm's srun, or neither. */
#pragma once

/* How many processes the launcher has started as one MPI job, by its environment variables. It is
 * 1 if there is no such job. MPI itself is not asked, since loading it takes time and may fail. */
long launcher_rank_count(void);
