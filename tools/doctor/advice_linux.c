/* What to try on Linux when a check fails. */
#include "tools/doctor/doctor.h"

const struct advice system_advice = {
    .scheduler = "If threads or memory are short, raise `ulimit -u`, `ulimit -v` or the "
                 "container's limits, or "
                 "lower WEFT_THREADS and the stack sizes. A sandbox must allow threads.",
    .io = "Raise `ulimit -n` if descriptors are short. A sandbox must allow pipes, epoll and "
          "eventfd.",
    .collector = "Try with no WEFT_ variables set, WEFT_POINTER_MASK above all. The heap needs "
                 "address space "
                 "(`ulimit -v`), and threads must be able to signal each other.",
    .cfunctions =
        "They need memfd_create, and to map that file as code. Allow both in the sandbox or the "
        "SELinux policy, and see `ulimit -f` and `ulimit -n`.",
    .gpu =
        "See whether nvidia-smi works. If it does not, or the driver is older than CUDA 12, "
        "install a "
        "current driver and reboot. If it does, see WEFT_GPU_DEVICE and WEFT_GPU_MEMORY_LIMIT, and "
        "whether the GPU's memory is full. The driver also needs much address space (`ulimit -v`).",
    .process = "Processes or memory are short. End some, or raise `ulimit -u`, `ulimit -v` or the "
               "container's limits.",
};
