/* The layouts and constants that are compiled into programs. None of these lines may change. */
#include <weft.h>

#define FIXED(type, size, last, offset)                                                            \
    _Static_assert(sizeof(type) == (size) && offsetof(type, last) == (offset), #type)

/* Its new fields start at or after this size, and leave no padding: a program need not have zeroed
 * that, and an older library would take it for a field that it lacks. */
#define GROWS(type, size, last, offset)                                                            \
    _Static_assert(sizeof(type) >= (size) && offsetof(type, last) == (offset), #type)

FIXED(weft_address, 136, size, 128);
FIXED(weft_cond, 8, state, 0);
FIXED(weft_gc_card_table, 16, mask, 8);
FIXED(weft_gc_layout, 24, weak, 16);
FIXED(weft_gc_run, 16, end, 8);
FIXED(weft_gpu_arg, 24, value, 16);
FIXED(weft_gpu_matrix, 40, transposed, 32);
FIXED(weft_gpu_shape, 32, shared_memory, 24);
FIXED(weft_job, 56, fn, 48);
FIXED(weft_local, 8, destroy, 0);
FIXED(weft_mutex, 8, state, 0);
FIXED(weft_once, 16, state, 0);
FIXED(weft_piece, 16, size, 8);
FIXED(weft_process_status, 8, signal, 4);
FIXED(weft_random, 16, count, 8);
FIXED(weft_rwlock, 16, state, 0);
FIXED(weft_select_case, 24, value, 16);
FIXED(weft_semaphore, 8, state, 0);
FIXED(weft_state, 64, reserved, 0);
FIXED(weft_stdio, 16, descriptor, 8);
FIXED(weft_task_head, 24, heap, 16);

GROWS(weft_ctype, 32, count, 24);
GROWS(weft_fact, 48, number, 40);
GROWS(weft_gc_event, 40, live_bytes, 32);
GROWS(weft_gc_finalize_options, 32, replaced, 24);
GROWS(weft_gc_hooks, 40, arg, 32);
GROWS(weft_gc_type_options, 80, barrier, 72);
GROWS(weft_gpu_info, 168, device, 160);
GROWS(weft_gpu_launch_options, 32, cooperative, 28);
GROWS(weft_gpu_layout, 48, read_only, 40);
GROWS(weft_gpu_product, 160, tf32, 152);
GROWS(weft_gpu_product, 176, float_result, 172);
GROWS(weft_jit, 64, safepoint_flag, 56);
GROWS(weft_loop_options, 32, scratch_size, 24);
GROWS(weft_process_options, 88, new_session, 80);
GROWS(weft_reduction, 40, blocks, 32);
GROWS(weft_setting, 56, error, 48);
GROWS(weft_task_hooks, 48, arg, 40);
GROWS(weft_task_options, 48, on_end_arg, 40);

_Static_assert(offsetof(weft_job, older) == 0 && offsetof(weft_task_head, newest) == 0 &&
                   offsetof(weft_task_head, wanted) == 8 &&
                   offsetof(weft_task_head, stop_put_off) == 9 &&
                   offsetof(weft_task_head, critical) == 12,
               "what inline code reads");
_Static_assert(offsetof(weft_gc_layout, pointers) == 8 && offsetof(weft_gpu_arg, write) == 8 &&
                   offsetof(weft_gpu_shape, block) == 12 && offsetof(weft_select_case, send) == 8,
               "what programs fill in");
_Static_assert(WEFT_SELECT_MAX >= 256 && WEFT_GPU_MAX_ARGS >= 64, "limits only rise");
_Static_assert(WEFT_EINVAL == -1 && WEFT_ENOMEM == -2 && WEFT_EBUSY == -3 && WEFT_ETIMEDOUT == -4 &&
                   WEFT_ECANCELED == -5 && WEFT_ECLOSED == -6 && WEFT_EIO == -7 &&
                   WEFT_ENOTSUP == -8 && WEFT_ENOGPU == -9 && WEFT_EGPU == -10 &&
                   WEFT_ENONAME == -11 && WEFT_ERRNO(2) == -1002,
               "errors");
_Static_assert(WEFT_SCHEDULE_GREEDY == 3 && WEFT_CTYPE_ARRAY == 13 && WEFT_GPU_HANDLE_CUBLAS == 2 &&
                   WEFT_FACT_BYTES == 3 && WEFT_SETTING_CONFIGURED == 3,
               "a new enumerator goes last");
_Static_assert(WEFT_TCP == 1 && WEFT_UDP == 2 && WEFT_UNIX == 3 && WEFT_ADDRESS_TEXT_SIZE == 128 &&
                   WEFT_STDIO_PIPE == 2 && WEFT_STDIO_OUTPUT == 4,
               "sockets and processes");
_Static_assert(WEFT_READABLE == 1 && WEFT_WRITABLE == 2 && WEFT_HUNG_UP == 4, "events");
_Static_assert(WEFT_CFUNCTION_RAW == 1 && WEFT_CFUNCTION_HANDLER == 2, "flags");
_Static_assert(WEFT_GC_CONSERVATIVE == 0 && WEFT_GC_DATA == 1 && WEFT_GC_OPAQUE == 2, "types");
_Static_assert(WEFT_GPU_DEFAULT == -1, "names");
_Static_assert(WEFT_GC_MAX_TYPES >= 1024 && WEFT_GC_RUNS_PER_TYPE == 64 &&
                   WEFT_GC_LARGEST_INLINE >= 256,
               "inline allocation");
