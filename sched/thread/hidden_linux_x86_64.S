/* The two functions of hidden.h on x86-64. From the stack pointer upwards, the frame of
 * weft__hide_and_call holds: a zeroed weft__entry_frame, the five arguments, r15, r14, r13, r12, rbx
 * and rbp. */
    .text
    .globl weft__hide_and_call, weft__hide_call_and_wipe
    .hidden weft__hide_and_call, weft__hide_call_and_wipe
    .type weft__hide_and_call, @function
    .p2align 4
weft__hide_and_call:
    .cfi_startproc
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    push %rbx
    .cfi_offset %rbx, -24
    .irp word, %r12, %r13, %r14, %r15, %rdi, %rsi, %rdx, %rcx, %r8, $0, $0
    push \word
    .endr
    .cfi_offset %r12, -32
    .cfi_offset %r13, -40
    .cfi_offset %r14, -48
    .cfi_offset %r15, -56
    mov %r9, %rbx
    mov %rsp, (%rbx)
    call *8(%rbx)
    movq $0, (%rbx)
    mov -8(%rbp), %rbx
    .irp register, %rbx, %r12, %r13, %r14, %r15
    .cfi_restore \register
    .endr
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
    .cfi_endproc
    .size weft__hide_and_call, . - weft__hide_and_call

    .set WIPED, 1024

    .type weft__hide_call_and_wipe, @function
    .p2align 4
weft__hide_call_and_wipe:
    .cfi_startproc
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    call weft__hide_and_call
    sub $WIPED, %rsp
    pxor %xmm0, %xmm0
    mov $WIPED, %ecx
1:  movaps %xmm0, -16(%rsp, %rcx)
    sub $16, %ecx
    jnz 1b
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
    .cfi_endproc
    .size weft__hide_call_and_wipe, . - weft__hide_call_and_wipe

    .section .note.GNU-stack, "", @progbits
