/* The command line of weft-bench. Its arguments and output match those of the programs in
 * peers/. */
#include "peers/timing.h"
#include "workload.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { BAD_USAGE = 2 };

static const workload *const lists[] = {
    scheduler_workloads, server_workloads,    collector_workloads, graph_workloads, pause_workloads,
    cfunction_workloads, coroutine_workloads, gpu_workloads,       cxx_workloads,   NULL};

static _Noreturn void refuse_with_usage(void) {
    fputs("usage: weft-bench WORKLOAD SIZE THREADS\n"
          "Prints the workload, its seconds and its checksum. The workloads are:\n ",
          stderr);
    for (const workload *const *list = lists; *list; list++)
        for (const workload *each = *list; each->name; each++) fprintf(stderr, " %s", each->name);
    fputc('\n', stderr);
    exit(BAD_USAGE);
}

static const workload *find_workload(const char *name) {
    for (const workload *const *list = lists; *list; list++)
        for (const workload *each = *list; each->name; each++)
            if (strcasecmp(name, each->name) == 0) return each;
    warnx("there is no workload named \"%s\"", name);
    refuse_with_usage();
}

static long parse_size(const char *text) {
    char *rest;
    errno = 0;
    long size = strtol(text, &rest, 10);
    if (errno || rest[strspn(rest, " ")] || size < 1)
        errx(BAD_USAGE, "the size is \"%s\", but it takes a whole number above 0", text);
    return size;
}

static double started, stopped;

void start_clock(void) { started = now(); }
void stop_clock(void) { stopped = now(); }

int main(int argc, char **argv) {
    if (argc != 4) refuse_with_usage();
    const workload *chosen = find_workload(argv[1]);
    long size = parse_size(argv[2]);
    if (weft_configure("threads", argv[3])) errx(BAD_USAGE, "%s", weft_last_error());
    require(weft_init());
    require(weft_thread_attach());
    if (chosen->warm_up) chosen->warm_up();
    start_clock();
    long checksum = chosen->run(size);
    if (stopped == 0) stop_clock();
    report_seconds(chosen->name, stopped - started, checksum);
}
