/* The stubs and the entries on x86-64 (abi.h). %r11 carries the slot, because no call passes an
 * argument in it. Registers are copied whole, so a narrow argument or result keeps the sign or zero
 * extension that it came with. */
#include "trampolines/offsets.h"
#include <cet.h>

#define INTEGER WEFT__FRAME_INTEGER
#define FLOAT WEFT__FRAME_FLOAT

.macro symbol name, kind
    .globl \name
    .hidden \name
    .type \name, @\kind
    .p2align 4
\name:
.endm

.macro function name
    symbol \name, function
    .cfi_startproc
    endbr64
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro open_frame
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm

.macro close_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

.macro stub context
0:  endbr64
    lea 0b + WEFT__BLOCK_SIZE(%rip), %r11
.ifnb \context
    mov WEFT__SLOT_CONTEXT(%r11), %\context
.endif
    jmp *WEFT__SLOT_ENTRY(%r11)
    .org 0b + WEFT__SLOT_SIZE, 0xcc /* int3 */
.endm

    .section .rodata
symbol weft__abi_stubs, object
.irp register, rdi, rsi, rdx, rcx, r8, r9
    stub \register
.endr
    stub
    .size weft__abi_stubs, . - weft__abi_stubs

    .text
.irp result, integer, float
function weft__abi_short_\result
    mov %r11, %r9
    jmp weft__call_short_\result
end weft__abi_short_\result
.endr

function weft__abi_general
    open_frame
    sub $WEFT__FRAME_SIZE, %rsp
    mov %rdi, INTEGER(0)(%rsp)
    mov %rsi, INTEGER(1)(%rsp)
    mov %rdx, INTEGER(2)(%rsp)
    mov %rcx, INTEGER(3)(%rsp)
    mov %r8, INTEGER(4)(%rsp)
    mov %r9, INTEGER(5)(%rsp)
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq %xmm\n, FLOAT(\n)(%rsp)
.endr
    mov %r11, %rdi
    mov %rsp, %rsi
    call weft__call_general
    mov INTEGER(0)(%rsp), %rax
    mov INTEGER(1)(%rsp), %rdx
    movq FLOAT(0)(%rsp), %xmm0
    movq FLOAT(1)(%rsp), %xmm1
    close_frame
    ret
end weft__abi_general

/* %rdi frame, %rsi layout, %rdx target, %rcx context */
function weft__abi_invoke
    open_frame
    push %rdi
    mov %rdx, %r11

    /* Put the context both in the next integer register and after the stack arguments. The target
     * reads whichever of the two its signature implies. */
    mov WEFT__LAYOUT_INTEGER_REGISTERS(%rsi), %eax
    mov %rcx, INTEGER(0)(%rdi, %rax, 8)
    mov WEFT__LAYOUT_STACK_WORDS(%rsi), %eax
    test $1, %al
    jz 1f
    push %rcx /* padding, so that the stack is aligned to 16 bytes at the call */
1:  push %rcx
    test %eax, %eax
    jz 3f
2:  push WEFT__FRAME_STACK(-1)(%rdi, %rax, 8)
    dec %eax
    jnz 2b

3:
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq FLOAT(\n)(%rdi), %xmm\n
.endr
    mov INTEGER(5)(%rdi), %r9
    mov INTEGER(4)(%rdi), %r8
    mov INTEGER(3)(%rdi), %rcx
    mov INTEGER(2)(%rdi), %rdx
    mov INTEGER(1)(%rdi), %rsi
    mov INTEGER(0)(%rdi), %rdi
    call *%r11

    mov -8(%rbp), %rdi
    mov %rax, INTEGER(0)(%rdi)
    mov %rdx, INTEGER(1)(%rdi)
    movq %xmm0, FLOAT(0)(%rdi)
    movq %xmm1, FLOAT(1)(%rdi)
    close_frame
    ret
end weft__abi_invoke

    .section .note.GNU-stack, "", @progbits
