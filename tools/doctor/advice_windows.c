/* What to try on Windows when a check fails. */
#include "tools/doctor/doctor.h"

const struct advice system_advice = {
    .scheduler = "If memory is short, enlarge the paging file or the container's limit, or lower "
                 "WEFT_THREADS.",
    .io = "The program must be allowed to make pipes and threads.",
    .collector = "Try with no WEFT_ variables set, WEFT_POINTER_MASK above all. Threads must be "
                 "able to suspend each other.",
    .cfunctions = "They make code at run time. Turn off Arbitrary Code Guard for the program, "
                  "under Exploit protection.",
    .gpu =
        "See whether nvidia-smi works. If it does not, or the driver is older than CUDA 12, "
        "install a "
        "current driver and reboot. If it does, see WEFT_GPU_DEVICE and WEFT_GPU_MEMORY_LIMIT, and "
        "whether the GPU's memory is full.",
    .process = "Memory is short, or the program is not allowed to start others.",
};
