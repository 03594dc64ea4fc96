/* weft__call_no_throw on AArch64: a frame whose personality routine, in no_throw_linux.c, reports any
 * unwinding that reaches it. */
#include "atomics/assembly_aarch64.inc"

/* void weft__call_no_throw(void (*fn)(void *), void *arg, const char *what). `what` lies at the
 * stack pointer during the call, where the personality routine finds it. */
function weft__call_no_throw
    .cfi_personality 0x1b, weft__no_throw_personality /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */
    stp x2, xzr, [sp, -32]!
    .cfi_adjust_cfa_offset 32
    stp x29, x30, [sp, 16]
    .cfi_rel_offset x29, 16
    .cfi_rel_offset x30, 24
    add x29, sp, 16
    mov x2, x0
    mov x0, x1
    blr x2
    ldp x29, x30, [sp, 16]
    .cfi_restore x29
    .cfi_restore x30
    add sp, sp, 32
    .cfi_adjust_cfa_offset -32
    ret
end weft__call_no_throw
