/* weft__call_no_throw on x86-64: a frame whose personality routine, in no_throw_linux.c, reports any
 * unwinding that reaches it. */
    .text

/* void weft__call_no_throw(void (*fn)(void *), void *arg, const char *what). `what` lies at the
 * stack pointer during the call, where the personality routine finds it. */
    .globl weft__call_no_throw
    .hidden weft__call_no_throw
    .type weft__call_no_throw, @function
    .p2align 4
weft__call_no_throw:
    .cfi_startproc
    .cfi_personality 0x1b, weft__no_throw_personality /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */
    push %rdx
    .cfi_adjust_cfa_offset 8
    mov %rdi, %rax
    mov %rsi, %rdi
    call *%rax
    pop %rdx
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
    .size weft__call_no_throw, . - weft__call_no_throw

    .section .note.GNU-stack, "", @progbits
