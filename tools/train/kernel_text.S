/* The kernels' source as C strings, which are compiled on first use for the GPU that is there. */
.macro text name, files:vararg
    .globl \name
\name:
    .ascii "#define PORTABLE static __device__ inline\n"
    .irp file, arithmetic.h, ptx.cu, common.cu, \files
    .incbin "tools/train/\file"
    .endr
    .byte 0
.endm

    .data
    text block_text, block.cu
    text resident_text, resident_plan.h, resident.cu
    text group_text, group.cu
    text learn_text, learn.cu

#ifdef __ELF__
    .section .note.GNU-stack, "", %progbits
#endif
