/* Every AArch64 assembly file of the library includes this file, for its ELF notes and for the
 * macros that begin and end a function. Each function has a landing pad for branch target
 * identification (BTI). */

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

/* The linker turns BTI and pointer authentication off for the whole library if any object file
 * lacks this note. */
    .section .note.gnu.property, "a"
    .p2align 3
    .long 4, 16, 5 /* name size, descriptor size, NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC */

    .text
