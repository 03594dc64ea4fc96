/* For programs that will run under QEMU on x86-64; the assembler reads it before each file. AArch64
 * keeps a store-release ahead of a later load-acquire, and seq_cst depends on that. QEMU lets the
 * load pass, so here each such store gets a barrier after it. */
.ifndef .Lqemu_stores /* link-time optimisation names this file twice */
.set .Lqemu_stores, 1
.irp size, , b, h
.macro stlr\size operands:vararg
    dmb ish
    str\size \operands
    dmb ish
.endm
.endr
.endif
