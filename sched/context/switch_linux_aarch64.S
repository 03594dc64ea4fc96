/* Switching stacks on AArch64. From its saved pointer upwards, a suspended stack holds: x29, where to
 * go on, x19 to x28, d8 to d15, and the floating-point control register. x18 is the platform's.
 *
 * Callers may sign their return addresses, since a process's threads share one key. The file claims
 * no support for the guarded control stack, so the linker turns that off for the process. */
#include "atomics/assembly_aarch64.inc"

    .set MODES, 160
    .set FRAME, 176

.macro save first, second, offset
    stp \first, \second, [sp, \offset]
    .cfi_rel_offset \first, \offset
    .cfi_rel_offset \second, \offset + 8
.endm

.macro load first, second, offset
    ldp \first, \second, [sp, \offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

.macro each_pair action
    \action x29, x30, 0
    \action x19, x20, 16
    \action x21, x22, 32
    \action x23, x24, 48
    \action x25, x26, 64
    \action x27, x28, 80
    \action d8, d9, 96
    \action d10, d11, 112
    \action d12, d13, 128
    \action d14, d15, 144
.endm

/* void weft__switch(void **from, void *to) */
function weft__switch
    sub sp, sp, FRAME
    .cfi_adjust_cfa_offset FRAME
    each_pair save
    mrs x2, fpcr
    stp x2, xzr, [sp, MODES]
    mov x3, sp
    str x3, [x0]
    mov sp, x1
    /* Writing the control register is slow. */
    ldr x3, [sp, MODES]
    cmp x2, x3
    b.eq 1f
    msr fpcr, x3
1:  each_pair load
    add sp, sp, FRAME
    .cfi_adjust_cfa_offset -FRAME
    ret
end weft__switch

/* void weft__switch_within(void **from, void *to): the same, but the modes stay as they are, and the
 * suspended stack gets the default ones. */
function weft__switch_within
    sub sp, sp, FRAME
    .cfi_adjust_cfa_offset FRAME
    each_pair save
    stp xzr, xzr, [sp, MODES]
    mov x3, sp
    str x3, [x0]
    mov sp, x1
    each_pair load
    add sp, sp, FRAME
    .cfi_adjust_cfa_offset -FRAME
    ret
end weft__switch_within

/* void *weft__switch_prepare(void *high, void (*entry)(void)): the pointer of a new suspended stack */
function weft__switch_prepare
    sub x2, x0, FRAME
1:  stp xzr, xzr, [x0, -16]!
    cmp x0, x2
    b.ne 1b
    adr x2, .Lfirst_instruction
    stp x2, x1, [x0, 8]
    mrs x2, fpcr
    str x2, [x0, MODES]
    ret
end weft__switch_prepare

/* const weft__saved_layout weft__switch_layout */
    .pushsection .rodata
    .globl weft__switch_layout
    .hidden weft__switch_layout
    .p2align 2
weft__switch_layout:
    .long FRAME, 0
    .popsection

/* The outermost frame, where unwinders stop. They look one byte before a return address. The
 * personality routine, in base/runtime/no_throw_linux.c, expects NULL at the stack pointer. */
function weft__switch_start
    .cfi_personality 0x1b, weft__no_throw_personality /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */
    .cfi_undefined x30
    nop
.Lfirst_instruction:
    stp xzr, xzr, [sp, -16]!
    blr x19
    brk 0
end weft__switch_start
