/* When collections come in a program that runs for long. Each case has a process of its own. */
#include "tests/gc/probes.h"

static const int64_t MIB = 1 << 20;

static bool make_garbage(int64_t bytes) {
    for (int64_t count = 0; count < bytes / 4096; count++)
        if (!weft_gc_alloc_data(4096)) return false;
    return true;
}

static void *cache;

static void fill_cache(void *unused) {
    (void)unused;
    cache = weft_gc_alloc_data(64 * MIB);
}

/* Nothing survives the young collections, so no growth would ever call for a full one. */
static int a_dropped_cache_is_found_while_the_program_allocates(void) {
    require(weft_configure("gc_poison", "off") == 0);
    without_trace(fill_cache, NULL);
    weft_gc_collect();
    int64_t full = stat_of("gc.full_collections");
    require(cache && stat_of("gc.heap_bytes") >= 64 * MIB);
    cache = NULL;
    for (int turn = 0; turn < 64 && stat_of("gc.full_collections") == full; turn++)
        require(make_garbage(64 * MIB));
    /* A sanitizer adds megabytes of static data, and pacing answers those with a larger heap. */
    int64_t paced = 10 * stat_of("gc.root_bytes");
    require(stat_of("gc.live_bytes") < 16 * MIB && stat_of("gc.heap_bytes") < 64 * MIB + paced);
    return 0;
}

/* Makes each pause take as long as the program has run since the last. */
static void delay(weft_gc_tracer *tracer, void *ended) {
    (void)tracer;
    uint64_t until = 2 * weft_now() - *(uint64_t *)ended;
    while (weft_now() < until) continue;
    *(uint64_t *)ended = weft_now();
}

/* Cheap collections with no survivors would come every 2 MiB. */
static int costly_collections_come_less_often(void) {
    static uint64_t ended;
    static const weft_gc_hooks hooks = {sizeof hooks, .roots = delay, .arg = &ended};
    ended = weft_now();
    require(weft_gc_add_hooks(&hooks) == 0 && make_garbage(64 * MIB));
    int64_t before = stat_of("gc.collections");
    require(make_garbage(128 * MIB));
    require(stat_of("gc.collections") - before <= 20);
    return 0;
}

typedef struct cell {
    struct cell *next;
} cell;

static cell *leaked;

static bool allocate_cell(bool leaks) {
    cell *added = weft_gc_alloc(1024);
    if (added && leaks) {
        added->next = leaked;
        leaked = added;
    }
    return added;
}

static void leak_until_refused(void *was_thrashing) {
    for (int count = 0; count < 8 * 1024 / 100 * 99; count++) allocate_cell(true);
    for (int count = 0; allocate_cell(count % 200 == 0);) count++;
    *(bool *)was_thrashing = strstr(weft_last_error(), "less than 2%");
    while (leaked) {
        cell *next = leaked->next;
        leaked->next = NULL;
        leaked = next;
    }
}

static int a_heap_that_is_all_but_full_gives_null_and_recovers(void) {
    require(weft_configure("heap_limit", "8M") == 0);
    bool was_thrashing = false;
    without_trace(leak_until_refused, &was_thrashing);
    require(was_thrashing && stat_of("gc.full_collections") < 20);
    require(make_garbage(64 * MIB));
    return 0;
}

static int a_heap_with_a_little_more_room_goes_on(void) {
    require(weft_configure("heap_limit", "8M") == 0);
    for (int count = 0; count < 8 * 1024 / 100 * 96; count++) require(allocate_cell(true));
    for (int count = 0; count < 8 * 1024; count++) require(allocate_cell(false));
    require(stat_of("gc.full_collections") > 16);
    return 0;
}

/* Survivors end up on every page, so all the room is in partly filled pages. */
static int a_cache_with_room_between_its_entries_goes_on(void) {
    enum { ENTRIES = 400 << 10, ENTRY = 1024 };
    require(weft_configure("heap_limit", "512M") == 0 && weft_configure("gc_poison", "off") == 0 &&
            weft_configure("gc_verify", "off") == 0);
    weft_gc_type table_type = new_type((weft_gc_type_options){.element = {1, 1}, .barrier = true});
    void **table = weft_gc_alloc_typed(table_type, ENTRIES * sizeof(void *));
    require(table);
    unsigned seed = 1;
    for (int count = 0; count < ENTRIES || stat_of("gc.full_collections") < 24; count++) {
        void *entry = weft_gc_alloc_data(ENTRY);
        require(entry);
        if (count < ENTRIES || count % 5 == 0)
            weft_gc_store(&table[count < ENTRIES ? count : rand_r(&seed) % ENTRIES], entry);
    }
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(a_dropped_cache_is_found_while_the_program_allocates),
        test_apart(costly_collections_come_less_often),
        test_apart(a_heap_that_is_all_but_full_gives_null_and_recovers),
        test_apart(a_heap_with_a_little_more_room_goes_on),
        test_apart(a_cache_with_room_between_its_entries_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
