/* The sequences of docs/jit.md, as a compiler for AArch64 would emit them. */
#include "tests/host/jit.h"
    .text

/* It changes only x15. */
.macro step
    ldr x15, [x0, PLAN_STEPS]
    sub x15, x15, 1
    str x15, [x0, PLAN_STEPS]
    cbnz x15, 8f
    mov x15, 1
    str x15, [x0, PLAN_STANDING]
7:  ldr x15, [x0, PLAN_STANDING]
    cbnz x15, 7b
8:
.endm

/* bool jit_push(plan *, weft_task *self, cell **slot, long number) */
    .globl jit_push
jit_push:
    ldr x4, [x2] /* held since before the cell, so storing it there needs no barrier */
    step
    ldr x5, [x0, PLAN_RUNS]
    ldr x1, [x1, x5]
    cbz x1, 1f
    step
    ldp x5, x6, [x0, PLAN_NEXT]
    ldr x7, [x1, x5]
    step
    ldr x6, [x1, x6]
    cmp x7, x6
    b.eq 1f
    step
    ldr x6, [x0, PLAN_CELL_SIZE]
    add x6, x7, x6
    str x6, [x1, x5]
    step
    stp x4, x3, [x7]
    step
    str x7, [x2]
    ldr x5, [x0, PLAN_KEEP]
    and x7, x7, x5
    step
    ldp x5, x6, [x0, PLAN_CARD_SHIFT]
    lsr x2, x2, x5
    and x2, x2, x6
    ldr x5, [x0, PLAN_CARDS]
    step
    mov w6, 1
    strb w6, [x5, x2]
    step
    mov x7, 0
    step
    mov w0, 1
    ret
1:  mov w0, 0
    ret

/* void jit_spin(plan *): until the safepoint flag is set */
    .globl jit_spin
jit_spin:
    ldr x0, [x0, PLAN_FLAG]
1:  ldrb w1, [x0]
    cbz w1, 1b
    ret

/* int (void), in 16 bytes that work anywhere */
    .globl jit_one, jit_two
    .p2align 4
jit_one:
    mov w0, 1
    ret
    .p2align 4
jit_two:
    mov w0, 2
    ret
    .p2align 4

    .section .note.GNU-stack, "", %progbits
