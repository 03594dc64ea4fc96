/* The only file that knows MPI. Its default handler of errors aborts, so no result is checked. */
#include "tools/train/transport.h"
#include <mpi.h>
#include <time.h>

static void open_world(int *rank, int *count) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, count);
}

static void close_world(void) { MPI_Finalize(); }

static void abort_world(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

/* MPI's own waits spin, on a core that a slower rank may be sharing. */
static int lowest(int value) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request);
    for (int done; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return value;
}

static void broadcast(void *data, int size, int from) {
    MPI_Bcast(data, size, MPI_BYTE, from, MPI_COMM_WORLD);
}

static void send(const void *data, int size, int to) {
    MPI_Send(data, size, MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

static void receive(void *data, int size, int from) {
    MPI_Recv(data, size, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

const transport weft_train_transport = {open_world, close_world, abort_world, lowest,
                                        broadcast,  send,        receive};
