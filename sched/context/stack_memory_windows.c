/* stack_memory.h on Windows. Each stack is a reservation of its own, since part of one cannot be
 * released. It starts with only its top committed, and the system grows it as it does a thread's.
 *
 * The system is told that the stack may grow into the top of its guard, but must keep most of that
 * for the handler of an overflow. So it reports one at about `low`. */
#include "base/os/pages.h"
#include "base/os/stack_windows.h"
#include "sched/context/stack_memory.h"

enum { PAGE = 4096, FIRST_COMMIT = 2 * PAGE };
enum { FOR_HANDLER = WEFT__NARROW_GUARD - 2 * PAGE };

/* What a switch saves. */
typedef struct saved_frame {
    uint32_t float_modes[2];
    char *base, *limit, *deallocation;
    uint64_t guaranteed_bytes, exception_list;
    uint64_t vectors[20], padding;
    uintptr_t r15, r14, r13, r12, rsi, rdi, rbx, rbp, return_address;
} saved_frame;

const weft__saved_layout weft__switch_layout = {sizeof(saved_frame), offsetof(saved_frame, rbp)};

void weft__switch_first_instruction(void);

static char *reservation_of(const weft__stack *stack) {
    return stack->low - weft__stack_guard_size(stack->size_class);
}

static char *bottom_of(const weft__stack *stack) { return stack->low - WEFT__NARROW_GUARD; }

static bool map_one(weft__stack *stack) {
    size_t guard = weft__stack_guard_size(stack->size_class);
    size_t size = guard + weft__stack_class_size(stack->size_class);
    char *begin = weft__pages_reserve(size);
    if (!begin) return false;
    stack->low = begin + guard;
    stack->high = begin + size;
    char *guard_page = stack->high - FIRST_COMMIT - PAGE;
    if (weft__pages_commit(guard_page, PAGE + FIRST_COMMIT) &&
        VirtualProtect(guard_page, PAGE, PAGE_READWRITE | PAGE_GUARD, &(DWORD){0}))
        return true;
    weft__pages_unreserve(begin, size);
    return false;
}

size_t weft__stacks_map(weft__stack *stacks, size_t count, bool *gaps_are_free) {
    *gaps_are_free = true;
    size_t mapped = 0;
    while (mapped < count && map_one(&stacks[mapped])) mapped++;
    return mapped;
}

bool weft__stacks_release(const weft__stack *stacks, size_t count, bool gaps_are_free) {
    (void)gaps_are_free;
    for (const weft__stack *each = stacks; each < stacks + count; each++)
        weft__pages_unreserve(reservation_of(each), (size_t)(each->high - reservation_of(each)));
    return true;
}

void weft__stacks_drop_spare(void) {}

/* Makes the page below `limit` the guard page, and decommits the rest. That page is committed
 * already, so this needs no memory. */
static void shrink(const weft__stack *stack, char *limit) {
    char *guard_page = limit - PAGE;
    VirtualProtect(guard_page, PAGE, PAGE_READWRITE | PAGE_GUARD, &(DWORD){0});
    VirtualFree(bottom_of(stack), (size_t)(guard_page - bottom_of(stack)), MEM_DECOMMIT);
}

void weft__stacks_discard(const weft__stack *const *stacks, size_t count) {
    for (size_t index = 0; index < count; index++) {
        const weft__stack *stack = stacks[index];
        saved_frame *frame = stack->pointer;
        char *limit = frame ? (char *)((uintptr_t)frame & -PAGE) : stack->high - FIRST_COMMIT;
        if (frame && frame->limit >= limit) continue;
        shrink(stack, limit);
        if (frame) frame->limit = limit;
    }
}

/* Above the frame lie the outermost function's 32 bytes, its return address and padding. */
void *weft__stack_prepare(const weft__stack *stack, void (*entry)(void)) {
    enum { OUTERMOST = 48 };
    saved_frame *frame = (saved_frame *)memset(stack->high - OUTERMOST, 0, OUTERMOST) - 1;
    uint32_t modes = weft__cpu_float_modes();
    *frame = (saved_frame){.float_modes = {modes & 0xffff, modes >> 16},
                           .base = stack->high,
                           .limit = weft__stack_committed(bottom_of(stack), stack->high),
                           .deallocation = bottom_of(stack),
                           .guaranteed_bytes = FOR_HANDLER,
                           .exception_list = UINT64_MAX, /* an empty one */
                           .rbx = (uintptr_t)entry,
                           .return_address = (uintptr_t)weft__switch_first_instruction};
    return frame;
}

const char weft__stack_shortage[] = "the system or the job is out of memory to commit";
