/* Windows's CONTEXT on x86-64. */
#include "base/os/registers.h"
#include <windows.h>

weft__frame weft__frame_interrupted(const void *context) {
    const CONTEXT *registers = context;
    return (weft__frame){registers->Rip, registers->Rsp, registers->Rbp};
}

/* This convention has no red zone. */
char *weft__interrupted_stack(const void *context) { return (char *)((CONTEXT *)context)->Rsp; }

/* The pc of a thread that is in the kernel follows its `syscall` instruction, which is in ntdll. */
bool weft__interrupted_at_system_call(const void *context) {
    const unsigned char *next = (const unsigned char *)((CONTEXT *)context)->Rip;
    return next[-2] == 0x0f && next[-1] == 0x05;
}
