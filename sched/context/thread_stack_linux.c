/* Threads' own stacks on Linux. */
#include "base/os/libc_linux.h"
#include "base/os/pages_linux.h"
#include "base/os/thread.h"
#include "sched/context/thread_stack.h"
#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

/* The kernel maps nothing else this near the top of the main thread's stack, whatever the limit. */
enum { ALWAYS_STACK = 8 << 20 };

enum { SIZE_IF_UNLIMITED = 1 << 30 };

static char *page_of(const char *address) {
    return (char *)((uintptr_t)address & -weft__page_size());
}

static size_t size_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    return limit.rlim_cur;
}

/* For the main thread, glibc reads /proc/self/maps, which fails if /proc is not mounted or no
 * descriptor is free, and musl does not know the limit. The bounds are then computed from
 * RLIMIT_STACK, which counts from the top of the environment, where the program's name is stored.
 */
static int find_bounds(char **low, char **high) {
    WEFT__DEFER_PTHREAD_CANCEL;
    pthread_attr_t attributes;
    int error = pthread_getattr_np(pthread_self(), &attributes);
    if (!error) {
        size_t size;
        pthread_attr_getstack(&attributes, (void **)low, &size);
        pthread_attr_destroy(&attributes);
        *high = *low + size;
    }
    if (error ? error != ENOMEM && gettid() == getpid() : !weft__libc_knows_stack_limit(*high)) {
        char *top = page_of((char *)getauxval(AT_EXECFN)) + 2 * weft__page_size();
        size_t limit = size_limit();
        *low = page_of(top - (limit == RLIM_INFINITY ? SIZE_IF_UNLIMITED : limit));
        *high = page_of(weft__libc_stack_end()) + weft__page_size();
        error = 0;
    }
    return error;
}

/* The bounds are cached because finding them is slow, and a managed cfunction attaches an unknown
 * thread at every call. */
static _Thread_local struct {
    char *low, *high;
    size_t size_limit; /* when they were found */
    bool grows;
} known;

static int find_and_keep_bounds(void) {
    known.size_limit = size_limit();
    return find_bounds(&known.low, &known.high);
}

/* Under an emulator such as QEMU, the main thread's whole stack is mapped from the start and never
 * grows. */
static int examine_stack(void) {
    int error = find_and_keep_bounds();
    known.grows = !error && weft__libc_stack_end() >= known.low &&
                  weft__libc_stack_end() < known.high &&
                  !weft__pages_are_mapped(known.low, known.high - known.low);
    return error;
}

int weft__thread_stack_adopt(weft__stack *own) {
    int error = known.high ? 0 : examine_stack();
    if (error) return error;
    *own = (weft__stack){.low = known.low, .high = known.high};
    own->grows = known.grows;
    if (own->grows && own->high - own->low > ALWAYS_STACK) own->low = own->high - ALWAYS_STACK;
    if (weft__has_tsan()) own->fiber = __tsan_get_current_fiber();
    return 0;
}

/* The kernel keeps an unmapped gap below a stack that grows. So an address is on that stack if
 * every page from it to the top is mapped. */
bool weft__stack_reaches(const weft__stack *stack, const char *address) {
    if (weft__stack_contains(stack, address)) return true;
    return stack->grows && address < stack->low &&
           weft__pages_are_mapped(page_of(address), stack->high - page_of(address));
}

bool weft__stack_extend(weft__stack *stack, const char *address) {
    bool reaches = weft__stack_reaches(stack, address);
    if (reaches && address < stack->low) stack->low = page_of(address);
    return reaches;
}

const char *weft__stack_lowest_used(const weft__stack *stack) {
    size_t page = weft__page_size();
    char *low = page_of(stack->high);
    while ((stack->grows || low - page >= stack->low) && weft__pages_are_mapped(low - page, page))
        low -= page;
    return low;
}

__attribute__((noinline)) char *weft__stack_limit(const weft__stack *stack) {
    if (!stack->grows) return stack->low;
    if (size_limit() != known.size_limit) find_and_keep_bounds();
    return known.low;
}
