/* Switching stacks on Windows. From its saved pointer upwards, a suspended stack holds a saved_frame
 * (stack_memory_windows.c): the two floating-point control words, the five fields of
 * base/os/stack_windows.h, xmm6 to xmm15, a zero, r15, r14, r13, r12, rsi, rdi, rbx, rbp, and where to
 * go on. The file claims no shadow-stack support. */
#include "atomics/assembly_windows.inc"
#include "base/os/stack_windows.h"
    .text

    .set BASE, 8
    .set LIMIT, 16
    .set DEALLOCATION, 24
    .set GUARANTEED, 32
    .set HANDLERS, 40
    .set VECTORS, 48
    .set PUSHED, VECTORS + 160 + 8

.macro save_all
    save %rbp, %rbx, %rdi, %rsi, %r12, %r13, %r14, %r15
    allocate PUSHED
    save_vectors VECTORS
    .seh_endprologue
    movq $0, PUSHED - 8(%rsp) /* the scan must find no stale word here */
    mov %gs:WEFT__TEB_EXCEPTION_LIST, %r8
    mov %r8, HANDLERS(%rsp)
    mov %gs:WEFT__TEB_STACK_BASE, %r8
    mov %gs:WEFT__TEB_STACK_LIMIT, %r9
    mov %gs:WEFT__TEB_DEALLOCATION_STACK, %r10
    mov %gs:WEFT__TEB_GUARANTEED_BYTES, %r11d
    mov %r8, BASE(%rsp)
    mov %r9, LIMIT(%rsp)
    mov %r10, DEALLOCATION(%rsp)
    mov %r11, GUARANTEED(%rsp)
.endm

.macro load_all
    mov HANDLERS(%rsp), %r8
    mov %r8, %gs:WEFT__TEB_EXCEPTION_LIST
    mov BASE(%rsp), %r8
    mov LIMIT(%rsp), %r9
    mov DEALLOCATION(%rsp), %r10
    mov GUARANTEED(%rsp), %r11d
    mov %r8, %gs:WEFT__TEB_STACK_BASE
    mov %r9, %gs:WEFT__TEB_STACK_LIMIT
    mov %r10, %gs:WEFT__TEB_DEALLOCATION_STACK
    mov %r11d, %gs:WEFT__TEB_GUARANTEED_BYTES
.irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps VECTORS + 16 * (\n - 6)(%rsp), %xmm\n
.endr
    add $PUSHED, %rsp
.irp register, %r15, %r14, %r13, %r12, %rsi, %rdi, %rbx, %rbp
    pop \register
.endr
    ret
.endm

/* void weft__switch(void **from, void *to) */
function weft__switch
    save_all
    movq $0, (%rsp)
    stmxcsr (%rsp)
    fnstcw 4(%rsp)
    mov (%rsp), %eax
    movzwl 4(%rsp), %r8d
    mov %rsp, (%rcx)
    mov %rdx, %rsp
    /* Loading a control word is slow, and only its mode bits matter. */
    xor (%rsp), %eax
    test $0xffc0, %eax
    jz 1f
    ldmxcsr (%rsp)
1:  cmp 4(%rsp), %r8w
    je 2f
    fldcw 4(%rsp)
2:  load_all
    .seh_endproc

/* void weft__switch_within(void **from, void *to): the same, but the modes stay as they are, and the
 * suspended stack gets the default ones. */
function weft__switch_within
    save_all
    mov $0x037f00001f80, %rax
    mov %rax, (%rsp)
    mov %rsp, (%rcx)
    mov %rdx, %rsp
    load_all
    .seh_endproc

/* The outermost frame, which calls the function in rbx. Above its 32 bytes is a return address of 0,
 * at which the system's unwinder stops. Weft's own knows it by the first instruction. */
function weft__switch_start
    .seh_handler weft__outermost_personality, @except, @unwind
    .seh_stackalloc 32
    .seh_endprologue
    ud2
    .globl weft__switch_first_instruction
weft__switch_first_instruction:
    call *%rbx
    ud2
    .seh_endproc
