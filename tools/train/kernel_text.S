/* The kernels' source as C strings, which are compiled on first use for the GPU that is there. */
.macro text name, file
    .globl \name
    .hidden \name
\name:
    .ascii "#define PORTABLE static __device__ inline\n"
    .incbin "tools/train/arithmetic.h"
    .incbin "tools/train/common.cu"
    .incbin "\file"
    .byte 0
.endm

    .section .rodata
    text block_text, "tools/train/block.cu"
    text group_text, "tools/train/group.cu"

    .section .note.GNU-stack, "", %progbits
