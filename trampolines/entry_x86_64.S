/* The stub and the entries on x86-64 (abi.h). %r11 carries the slot: no call passes anything in
 * it. Arguments and results are copied whole, so narrow ones stay extended as their sender left
 * them. */
#include "trampolines/offsets.h"
#include <cet.h>

/* A weft__frame. The seventh integer takes the context when no register is left for it. Results
 * replace the first two integers and floats. */
#define INTEGER(n) (8 * (n))
#define FLOAT(n) (64 + 8 * (n))
#define FRAME_SIZE 128
#define STACK_ARGUMENTS (FRAME_SIZE + 16) /* past the entry's %rbp and the return address */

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

    .section .rodata
symbol weft__abi_stub, object
0:  endbr64
    lea 0b + WEFT__BLOCK_SIZE(%rip), %r11
    jmp *WEFT__SLOT_ENTRY(%r11)
    .org 0b + WEFT__SLOT_SIZE, 0xcc /* int3 */
    .size weft__abi_stub, WEFT__SLOT_SIZE

    .text
.irp register, rdi, rsi, rdx, rcx, r8, r9
function weft__abi_direct_\register
    mov WEFT__SLOT_CONTEXT(%r11), %\register
    jmp *WEFT__SLOT_TARGET(%r11)
end weft__abi_direct_\register
.endr

    .section .data.rel.ro, "aw"
symbol weft__abi_direct, object
.irp register, rdi, rsi, rdx, rcx, r8, r9
    .quad weft__abi_direct_\register
.endr
    .size weft__abi_direct, . - weft__abi_direct

.macro general name, floats
function \name
    open_frame
    sub $FRAME_SIZE, %rsp
    mov %rdi, INTEGER(0)(%rsp)
    mov %rsi, INTEGER(1)(%rsp)
    mov %rdx, INTEGER(2)(%rsp)
    mov %rcx, INTEGER(3)(%rsp)
    mov %r8, INTEGER(4)(%rsp)
    mov %r9, INTEGER(5)(%rsp)
.if \floats
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq %xmm\n, FLOAT(\n)(%rsp)
.endr
.endif
    mov %r11, %rdi
    mov %rsp, %rsi
    call weft__cfunction_dispatch
    mov INTEGER(0)(%rsp), %rax
    mov INTEGER(1)(%rsp), %rdx
    movq FLOAT(0)(%rsp), %xmm0
    movq FLOAT(1)(%rsp), %xmm1
    close_frame
    ret
end \name
.endm

    .text
general weft__abi_general, 1
general weft__abi_general_without_floats, 0

/* %rdi frame, %rsi layout, %rdx target, %rcx context */
function weft__abi_invoke
    open_frame
    push %rdi
    mov %rdx, %r11

    /* The context goes both in the next register and after the stack's arguments. The target
     * looks in one place only. */
    mov WEFT__LAYOUT_INTEGER_REGISTERS(%rsi), %eax
    mov %rcx, INTEGER(0)(%rdi, %rax, 8)
    mov WEFT__LAYOUT_STACK_WORDS(%rsi), %eax
    test $1, %al
    jz 1f
    push %rcx /* padding, so that the stack is aligned to 16 bytes at the call */
1:  push %rcx
    test %eax, %eax
    jz 3f
2:  push STACK_ARGUMENTS - 8(%rdi, %rax, 8)
    dec %eax
    jnz 2b

3:  cmpb $0, WEFT__LAYOUT_HAS_FLOATS(%rsi)
    je 4f
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq FLOAT(\n)(%rdi), %xmm\n
.endr
4:  mov INTEGER(5)(%rdi), %r9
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
