/* The stubs and the entry on Windows (abi.h). %r11 carries the slot, because no call passes an argument
 * in it. A stub changes neither the stack nor a preserved register, and such code needs no unwind
 * data. */
#include "atomics/assembly_windows.inc"
#include "trampolines/offsets.h"

#define INTEGER WEFT__FRAME_INTEGER
#define FLOAT WEFT__FRAME_FLOAT
#define STACK WEFT__FRAME_STACK
#define HOME 32 /* what a caller leaves for four arguments */

.macro stub context
0:  lea 0b + WEFT__BLOCK_SIZE(%rip), %r11
.ifnb \context
    mov WEFT__SLOT_CONTEXT(%r11), %\context
.endif
    jmp *WEFT__SLOT_ENTRY(%r11)
    .org 0b + WEFT__SLOT_SIZE, 0xcc /* int3 */
.endm

/* Pools 4 and 5 are not used. */
    .section .rdata, "dr"
    .globl weft__abi_stubs
    .p2align 4
weft__abi_stubs:
.irp register, rcx, rdx, r8, r9
    stub \register
.endr
.rept 3
    stub
.endr

    .text
function weft__abi_general
    save %rbp
    allocate (WEFT__FRAME_SIZE+HOME)
    .seh_endprologue
    mov %rcx, HOME + INTEGER(0)(%rsp)
    mov %rcx, HOME + STACK(0)(%rsp)
    mov %rdx, HOME + STACK(1)(%rsp)
    mov %r8, HOME + STACK(2)(%rsp)
    mov %r9, HOME + STACK(3)(%rsp)
.irp n, 0, 1, 2, 3
    movq %xmm\n, HOME + FLOAT(\n)(%rsp)
.endr
    mov %r11, %rcx
    lea HOME(%rsp), %rdx
    call weft__call_general
    mov HOME + INTEGER(0)(%rsp), %rax
    movq HOME + FLOAT(0)(%rsp), %xmm0
    add $WEFT__FRAME_SIZE + HOME, %rsp
    pop %rbp
    ret
    .seh_endproc

/* %rcx frame, %rdx layout, %r8 target, %r9 context */
function weft__abi_invoke
    save %rbp, %rbx, %rsi
    mov %rsp, %rbp
    .seh_setframe %rbp, 0
    .seh_endprologue
    mov %rcx, %rbx

    /* Push the context and then each position, on enough padding that there are at least four words
     * and the stack is aligned to 16 bytes at the call. Pushing touches each page in turn. */
    mov WEFT__LAYOUT_STACK_WORDS(%rdx), %eax
    sub $HOME, %rsp
    test $1, %al
    jnz 1f
    push %r9
1:  push %r9
    test %eax, %eax
    jz 3f
2:  push STACK(-1)(%rbx, %rax, 8)
    dec %eax
    jnz 2b

3:  mov %r8, %r11
.irp n, 0, 1, 2, 3
    movq FLOAT(\n)(%rbx), %xmm\n
.endr
    mov (%rsp), %rcx
    mov 8(%rsp), %rdx
    mov 16(%rsp), %r8
    mov 24(%rsp), %r9
    call *%r11

    mov %rax, INTEGER(0)(%rbx)
    movq %xmm0, FLOAT(0)(%rbx)
    lea (%rbp), %rsp
    pop %rsi
    pop %rbx
    pop %rbp
    ret
    .seh_endproc
