/* The stubs and the entries on AArch64 (abi.h). x17 carries the slot and x16 the entry, because no
 * call passes an argument in them, and a jump through x16 may land on `bti c`. x18 is reserved for
 * the platform. */
#include "atomics/assembly_aarch64.inc"
#include "trampolines/offsets.h"

#define INTEGER WEFT__FRAME_INTEGER
#define FLOAT WEFT__FRAME_FLOAT

.macro open_frame size
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    sub sp, sp, \size
.endm

.macro close_frame
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

/* These load or store, as `move` says, the result registers and the argument registers. */
.macro results move, frame
    \move d0, d1, [\frame, FLOAT(0)]
    \move d2, d3, [\frame, FLOAT(2)]
    \move x0, x1, [\frame, INTEGER(0)]
.endm

.macro arguments move, frame
    results \move, \frame
    \move d4, d5, [\frame, FLOAT(4)]
    \move d6, d7, [\frame, FLOAT(6)]
    \move x2, x3, [\frame, INTEGER(2)]
    \move x4, x5, [\frame, INTEGER(4)]
    \move x6, x7, [\frame, INTEGER(6)]
.endm

.macro stub context
0:  bti c
    adr x17, 0b + WEFT__BLOCK_SIZE
    ldr x16, [x17, WEFT__SLOT_ENTRY]
.ifnb \context
    ldr \context, [x17, WEFT__SLOT_CONTEXT]
.endif
    br x16
    .org 0b + WEFT__SLOT_SIZE, 0 /* udf */
.endm

    .section .rodata
symbol weft__abi_stubs, object
.irp register, x0, x1, x2, x3, x4, x5
    stub \register
.endr
    stub
    .size weft__abi_stubs, . - weft__abi_stubs

    .text
.irp result, integer, float
function weft__abi_short_\result
    mov x5, x17
    b weft__call_short_\result
end weft__abi_short_\result
.endr

function weft__abi_general
    open_frame WEFT__FRAME_SIZE
    arguments stp, sp
    str x8, [sp, WEFT__FRAME_RESULT_POINTER]
    mov x0, x17
    mov x1, sp
    bl weft__call_general
    results ldp, sp
    close_frame
    ret
end weft__abi_general

/* x0 frame, x1 layout, x2 target, x3 context */
function weft__abi_invoke
    open_frame 16
    str x0, [x29, -8]
    mov x9, x0
    mov x16, x2

    /* Put the context both in the next integer register and after the stack arguments. The target
     * reads whichever of the two its signature implies. */
    ldr w10, [x1, WEFT__LAYOUT_INTEGER_REGISTERS]
    str x3, [x9, x10, lsl 3]
    ldr w10, [x1, WEFT__LAYOUT_STACK_WORDS]
    sub x11, sp, x10, lsl 3
    sub x11, x11, 8
    and sp, x11, -16
    str x3, [sp, x10, lsl 3]
    add x11, x9, WEFT__FRAME_STACK(0)
    cbz x10, 2f
1:  sub x10, x10, 1
    ldr x12, [x11, x10, lsl 3]
    str x12, [sp, x10, lsl 3]
    cbnz x10, 1b

2:  arguments ldp, x9
    ldr x8, [x9, WEFT__FRAME_RESULT_POINTER]
    blr x16

    ldr x9, [x29, -8]
    results stp, x9
    close_frame
    ret
end weft__abi_invoke
