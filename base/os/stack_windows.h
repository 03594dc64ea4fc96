/* What Windows knows about the running stack, for the *_windows files only.
 *
 * A stack is reserved, and only its top is committed. Below that is a guard page, and when code
 * touches that, the system commits it and makes a new one below. For this, and to check the frames
 * that an exception passes, it reads five fields of the thread's environment block. A switch
 * between stacks must therefore exchange them, as SwitchToFiber does. */
#pragma once

#define WEFT__TEB_EXCEPTION_LIST 0x00 /* handlers in this stack's frames, which only Wine uses */
#define WEFT__TEB_STACK_BASE 0x08     /* the top */
#define WEFT__TEB_STACK_LIMIT 0x10    /* the lowest committed byte above the guard page */
#define WEFT__TEB_DEALLOCATION_STACK 0x1478 /* the bottom, beyond which the stack cannot grow */
#define WEFT__TEB_GUARANTEED_BYTES 0x1748   /* how much is left when an overflow is reported */

#ifndef __ASSEMBLER__
#include <windows.h>

static inline char *weft__stack_reservation(void) {
    ULONG_PTR bottom, top;
    GetCurrentThreadStackLimits(&bottom, &top);
    return (char *)bottom;
}

/* The lowest committed byte above the guard page of the stack that has this top. */
static inline char *weft__stack_committed(const char *bottom, const char *top) {
    MEMORY_BASIC_INFORMATION region;
    for (; bottom < top && VirtualQuery(bottom, &region, sizeof region);
         bottom = (char *)region.BaseAddress + region.RegionSize)
        if (region.State == MEM_COMMIT && !(region.Protect & (PAGE_GUARD | PAGE_NOACCESS))) break;
    return (char *)bottom;
}
#endif
