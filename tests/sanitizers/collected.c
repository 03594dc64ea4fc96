/* A host uses an object that has been collected, and AddressSanitizer must show where. Each case
 * has a fresh process. */
#include "tests/gc/garbage.h"
#include "tests/support.h"

static size_t size;
static uintptr_t hidden; /* complemented */
static void *neighbour;

static void make_object(void *unused) {
    (void)unused;
    hidden = ~(uintptr_t)weft_gc_alloc(size);
    neighbour = weft_gc_alloc(size);
}

__attribute__((noinline)) static int use_last_byte(const volatile char *object) {
    return object[size - 1];
}

static int use_after_collection(void) {
    without_trace(make_object, NULL);
    weft_gc_collect_young();
    require(use_last_byte(neighbour) == 0);
    fputs("the neighbour is usable\n", stderr);
    return use_last_byte((char *)~hidden);
}

static void its_use_is_reported(void **state) {
    size = (size_t)*state;
    outcome result = run_apart(use_after_collection);
    const char *report = strstr(result.errors, "the neighbour is usable");
    if (!report || !strstr(report, "use-after-poison") || !strstr(report, "use_last_byte"))
        fail_msg("status %#x: %s", result.status, result.errors);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"the use of a small object is reported", its_use_is_reported, .initial_state = (void *)48},
        {"and of a large one's end", its_use_is_reported, .initial_state = (void *)200000},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
