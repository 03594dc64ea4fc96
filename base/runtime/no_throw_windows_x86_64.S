/* weft__call_no_throw on Windows: a frame whose handler, in no_throw_windows.c, reports any exception
 * that reaches it. */
#include "atomics/assembly_windows.inc"
    .text

/* void weft__call_no_throw(void (*fn)(void *), void *arg, const char *what) */
function weft__call_no_throw
    .seh_handler weft__no_throw_personality, @except
    allocate 40
    .seh_endprologue
    mov %r8, 32(%rsp)
    mov %rcx, %rax
    mov %rdx, %rcx
    call *%rax
    nop /* an unwinder calls no handler for a return address in the epilogue */
    add $40, %rsp
    ret
    .seh_endproc
