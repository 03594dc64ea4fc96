/* Macros for the .S files of Windows on x86-64. A function's arguments are in rcx, rdx, r8 and r9, and
 * then on the stack, above 32 bytes that the caller leaves for those four. It must preserve rbx, rbp,
 * rsi, rdi, r12 to r15 and xmm6 to xmm15. The .seh directives describe its prologue for unwinders. */

.macro function name
    .globl \name
    .def \name; .scl 2; .type 32; .endef
    .p2align 4
    .seh_proc \name
\name:
.endm

.macro save registers:vararg
.irp register, \registers
    push \register
    .seh_pushreg \register
.endr
.endm

.macro allocate size
    sub $\size, %rsp
    .seh_stackalloc \size
.endm

/* In a prologue: stores the ten preserved vector registers at an aligned offset in the frame. */
.macro save_vectors offset
.irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, \offset + 16 * (\n - 6)(%rsp)
    .seh_savexmm %xmm\n, \offset + 16 * (\n - 6)
.endr
.endm
