/* Switching stacks on x86-64. From its saved pointer upwards, a suspended stack holds: the two
 * floating-point control words, r15, r14, r13, r12, rbx, rbp, and where to go on.
 * The file claims no shadow-stack support, so the linker turns that off for the process. */
    .text

.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 4
\name:
.endm

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro load register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

.macro save_all
    save %rbp
    save %rbx
    save %r12
    save %r13
    save %r14
    save %r15
.endm

.macro load_all
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    load %r15
    load %r14
    load %r13
    load %r12
    load %rbx
    load %rbp
.endm

/* void weft__switch(void **from, void *to) */
function weft__switch
    .cfi_startproc
    save_all
    push $0
    .cfi_adjust_cfa_offset 8
    stmxcsr (%rsp)
    fnstcw 4(%rsp)
    mov (%rsp), %eax
    movzwl 4(%rsp), %edx
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    /* Loading a control word is slow, and only its mode bits matter. */
    xor (%rsp), %eax
    test $0xffc0, %eax
    jz 1f
    ldmxcsr (%rsp)
1:  cmp 4(%rsp), %dx
    je 2f
    fldcw 4(%rsp)
2:  load_all
    ret
    .cfi_endproc
    .size weft__switch, . - weft__switch

/* void weft__switch_within(void **from, void *to): the same, but the modes stay as they are, and the
 * suspended stack gets the default ones. A `ret` would always be predicted to go back to the caller. */
function weft__switch_within
    .cfi_startproc
    save_all
    mov $0x037f00001f80, %rax
    push %rax
    .cfi_adjust_cfa_offset 8
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    load_all
    pop %rax
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rax
    notrack jmp *%rax
    .cfi_endproc
    .size weft__switch_within, . - weft__switch_within

/* void *weft__switch_prepare(void *high, void (*entry)(void)): the pointer of a new suspended stack */
function weft__switch_prepare
    .cfi_startproc
    lea -80(%rdi), %rax
    xorps %xmm0, %xmm0
    movups %xmm0, (%rax)
    movups %xmm0, 16(%rax)
    movups %xmm0, 32(%rax)
    movups %xmm0, 48(%rax)
    stmxcsr (%rax)
    fnstcw 4(%rax)
    mov %rsi, 40(%rax)
    lea .Lfirst_instruction(%rip), %rdx
    mov %rdx, 56(%rax)
    ret
    .cfi_endproc
    .size weft__switch_prepare, . - weft__switch_prepare

/* const weft__saved_layout weft__switch_layout */
    .pushsection .rodata
    .globl weft__switch_layout
    .hidden weft__switch_layout
    .p2align 2
weft__switch_layout:
    .long 64, 48
    .popsection

/* The outermost frame, where unwinders stop. They look one byte before a return address. The
 * personality routine, in base/runtime/no_throw_linux.c, expects NULL at the stack pointer. */
function weft__switch_start
    .cfi_startproc
    .cfi_personality 0x1b, weft__no_throw_personality /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */
    .cfi_undefined %rip
    nop
.Lfirst_instruction:
    movq $0, (%rsp)
    call *%rbx
    ud2
    .cfi_endproc
    .size weft__switch_start, . - weft__switch_start

    .section .note.GNU-stack, "", @progbits
