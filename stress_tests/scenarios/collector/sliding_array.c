/* The elements of old arrays are shifted down with weft_gc_copy while other threads collect. That
 * moves the only pointer to a young cell from a dirty card to a clean card. */
#include "stress_tests/support/objects.h"

enum { ARRAYS = 64, SLOTS = 512, PASSES = 4 };

static weft_gc_type array_type;

/* Out of line, so that no register keeps the cell. */
__attribute__((noinline)) static void put_cell(cell **slot, uint64_t number) {
    cell *made = allocated(weft_gc_alloc(sizeof *made));
    made->number = number;
    weft_gc_store(slot, made);
}

static void *slide(void *seed) {
    uint64_t random = (uintptr_t)seed;
    cell **arrays[ARRAYS];
    for (int index = 0; index < ARRAYS; index++)
        arrays[index] = allocated(weft_gc_alloc_typed(array_type, SLOTS * sizeof(cell *)));
    for (int pass = 0; pass < PASSES; pass++) {
        size_t from = SLOTS / 2, distance = 1 + stress_below(&random, SLOTS / 4);
        size_t size = (SLOTS - distance) * sizeof(cell *);
        uint64_t first = stress_random(&random);
        for (int index = 0; index < ARRAYS; index++) {
            put_cell(&arrays[index][from], first + index);
            weft_gc_copy(arrays[index], arrays[index] + distance, size);
        }
        weft_gc_collect_young();
        for (int index = 0; index < ARRAYS; index++)
            stress_check(arrays[index][from - distance]->number == first + index,
                         "a cell was lost as its pointer moved");
    }
    return NULL;
}

static void prepare(void) {
    array_type =
        new_type((weft_gc_type_options){.name = "array", .element = {1, 1}, .barrier = true});
}

static void run(uint64_t seed) { run_on_tasks_and_threads(slide, seed); }

STRESS_SCENARIO(.name = "sliding-array", .prepare = prepare, .round = run,
                .summary = "no stop falls between weft_gc_copy's move and its barrier")
