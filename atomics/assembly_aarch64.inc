/* What each of the library's assembly files on AArch64 includes: its notes, and its way to begin
 * and end a function. Each function has a landing pad for branch target identification. */

.macro symbol name, kind
    .globl \name
    .hidden \name
    .type \name, %\kind
    .p2align 4
\name:
.endm

.macro function name
    symbol \name, function
    .cfi_startproc
    bti c
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

    .section .note.GNU-stack, "", %progbits

/* One object without this note would turn both protections off for the whole library. */
    .section .note.gnu.property, "a"
    .p2align 3
    .long 4, 16, 5 /* the sizes of the name and the rest, and NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC */

    .text
