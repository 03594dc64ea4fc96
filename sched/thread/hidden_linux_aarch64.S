/* The two functions of hidden.h on AArch64. From the stack pointer upwards, the frame of
 * weft__hide_and_call holds: a zeroed weft__entry_frame, the five arguments and a zero, d8 to d15,
 * x19 to x28, and the frame record. */
#include "atomics/assembly_aarch64.inc"

    .set RECORD, 208
    .set FRAME, RECORD + 16
    .set WIPED, 1024

function weft__hide_and_call
    stp xzr, xzr, [sp, -FRAME]!
    .cfi_adjust_cfa_offset FRAME
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, xzr, [sp, 48]
    stp d8, d9, [sp, 64]
    stp d10, d11, [sp, 80]
    stp d12, d13, [sp, 96]
    stp d14, d15, [sp, 112]
    stp x19, x20, [sp, 128]
    stp x21, x22, [sp, 144]
    stp x23, x24, [sp, 160]
    stp x25, x26, [sp, 176]
    stp x27, x28, [sp, 192]
    .irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
    .cfi_rel_offset \number, 128 + 8 * (\number - 19)
    .endr
    stp x29, x30, [sp, RECORD]
    .cfi_rel_offset x29, RECORD
    .cfi_rel_offset x30, RECORD + 8
    add x29, sp, RECORD
    mov x19, x5
    mov x5, sp
    str x5, [x19]
    ldr x16, [x19, 8]
    blr x16
    str xzr, [x19]
    ldr x19, [sp, 128]
    .irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
    .cfi_restore \number
    .endr
    ldp x29, x30, [sp, RECORD]
    .cfi_restore x29
    .cfi_restore x30
    add sp, sp, FRAME
    .cfi_adjust_cfa_offset -FRAME
    ret
end weft__hide_and_call

function weft__hide_call_and_wipe
    stp x29, x30, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    .cfi_def_cfa_register x29
    bl weft__hide_and_call
    mov x1, WIPED
1:  stp xzr, xzr, [sp, -16]!
    subs x1, x1, 16
    b.ne 1b
    mov sp, x29
    .cfi_def_cfa_register sp
    ldp x29, x30, [sp], 16
    .cfi_adjust_cfa_offset -16
    .cfi_restore x29
    .cfi_restore x30
    ret
end weft__hide_call_and_wipe
