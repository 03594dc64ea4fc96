/* The two functions of hidden.h on Windows. From the stack pointer upwards, the frame of
 * weft__hide_and_call holds: the callee's five arguments and padding, a zeroed weft__entry_frame, those
 * arguments again, a zero, xmm6 to xmm15, a zero, r15, r14, r13, r12, rsi, rdi, rbx and rbp. */
#include "atomics/assembly_windows.inc"
    .section .tls$, "w"
    .globl weft__last_two_arguments
    .p2align 3
weft__last_two_arguments: /* see weft__jump_with_six */
    .quad 0, 0

    .text

    .set ENTRY, 48
    .set VECTORS, ENTRY + 64
    .set PUSHED, VECTORS + 160 + 8
    .set HOME, PUSHED + 64 + 8 /* the caller's space for four arguments */

function weft__hide_and_call
    save %rbp, %rbx, %rdi, %rsi, %r12, %r13, %r14, %r15
    allocate PUSHED
    save_vectors VECTORS
    .seh_endprologue
    mov _tls_index(%rip), %eax
    mov %gs:0x58, %rbx
    mov (%rbx, %rax, 8), %rbx
    mov weft__last_two_arguments@secrel32(%rbx), %rax
    mov weft__last_two_arguments@secrel32 + 8(%rbx), %rbx
    mov %rax, 32(%rsp)
    mov %rcx, ENTRY + 16(%rsp)
    mov %rdx, ENTRY + 24(%rsp)
    mov %r8, ENTRY + 32(%rsp)
    mov %r9, ENTRY + 40(%rsp)
    mov %rax, ENTRY + 48(%rsp)
.irp offset, ENTRY, ENTRY+8, ENTRY+56, PUSHED-8, HOME, HOME+8, HOME+16, HOME+24
    movq $0, \offset(%rsp)
.endr
    lea ENTRY(%rsp), %rax
    mov %rax, (%rbx)
    call *8(%rbx)
    movq $0, (%rbx)
    add $PUSHED, %rsp
.irp register, %r15, %r14, %r13, %r12, %rsi, %rdi, %rbx, %rbp
    pop \register
.endr
    ret
    .seh_endproc

    .set WIPED, 1024

/* Only the first page below a stack pointer is sure to exist, and WIPED is within it. */
function weft__hide_call_and_wipe
    save %rbp
    mov %rsp, %rbp
    .seh_setframe %rbp, 0
    allocate 32
    .seh_endprologue
    pxor %xmm0, %xmm0
    movaps %xmm0, 16(%rbp)
    movaps %xmm0, 32(%rbp)
    call weft__hide_and_call
    sub $WIPED, %rsp
    pxor %xmm0, %xmm0
    mov $WIPED, %ecx
1:  movaps %xmm0, -16(%rsp, %rcx)
    sub $16, %ecx
    jnz 1b
    lea (%rbp), %rsp
    pop %rbp
    ret
    .seh_endproc
