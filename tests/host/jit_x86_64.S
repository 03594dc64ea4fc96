/* The sequences of docs/jit.md, as a compiler for x86-64 would emit them. */
#include "tests/host/jit.h"
    .text

/* It changes only the flags. */
.macro step
    decq PLAN_STEPS(%rdi)
    jnz 8f
    movq $1, PLAN_STANDING(%rdi)
7:  pause
    cmpq $0, PLAN_STANDING(%rdi)
    jne 7b
8:
.endm

/* bool jit_push(plan *, weft_task *self, cell **slot, long number) */
    .globl jit_push
jit_push:
    mov (%rdx), %r8 /* held since before the cell, so storing it there needs no barrier */
    step
    add PLAN_RUNS(%rdi), %rsi
    mov (%rsi), %rsi
    test %rsi, %rsi
    jz 1f
    step
    mov PLAN_NEXT(%rdi), %r9
    mov PLAN_END(%rdi), %r10
    mov (%rsi,%r9), %rax
    step
    cmp (%rsi,%r10), %rax
    je 1f
    step
    mov PLAN_CELL_SIZE(%rdi), %r10
    add %rax, %r10
    mov %r10, (%rsi,%r9)
    step
    mov %r8, (%rax)
    mov %rcx, 8(%rax)
    step
    mov %rax, (%rdx)
    and PLAN_KEEP(%rdi), %rax
    step
    mov PLAN_CARD_SHIFT(%rdi), %rcx
    shr %cl, %rdx
    and PLAN_CARD_MASK(%rdi), %rdx
    add PLAN_CARDS(%rdi), %rdx
    step
    movb $1, (%rdx)
    step
    mov $1, %eax
    step
    ret
1:  xor %eax, %eax
    ret

/* void jit_spin(plan *): until the safepoint flag is set */
    .globl jit_spin
jit_spin:
    mov PLAN_FLAG(%rdi), %rax
1:  cmpb $0, (%rax)
    je 1b
    ret

/* int (void), in 16 bytes that work anywhere */
    .globl jit_one, jit_two
    .p2align 4
jit_one:
    mov $1, %eax
    ret
    .p2align 4
jit_two:
    mov $2, %eax
    ret
    .p2align 4

#ifdef __ELF__
    .section .note.GNU-stack, "", @progbits
#endif
