/* Choosing steps, and judging what their calls give. */
#include "stress_tests/steps/steps.h"

bool steps_use_gpu, steps_skip_io, steps_may_be_refused;

static step *const *const parts[] = {task_steps,   waiting_steps,   system_steps,
                                     object_steps, cfunction_steps, gpu_steps};

static size_t count_parts(void) { return sizeof parts / sizeof *parts - !steps_use_gpu; }

bool steps_prepare(void) {
    system_steps_prepare();
    return granted(weft_thread_attach()) && object_steps_prepare();
}

void steps_take_any(uint64_t seed) {
    step *const *steps = parts[stress_below(&seed, count_parts())];
    if (steps_skip_io && (steps == waiting_steps || steps == system_steps)) return;
    size_t count = 1;
    while (steps[count]) count++;
    step *chosen = steps[stress_below(&seed, count)];
    chosen(stress_random(&seed));
}

void steps_take_each(uint64_t seed) {
    for (size_t part = 0; part < count_parts(); part++)
        for (step *const *each = parts[part]; *each; each++) (*each)(stress_random(&seed));
}

void steps_nest(uint64_t seed) {
    if (stress_below(&seed, 4) == 0) steps_take_any(stress_random(&seed));
}

bool steps_judge(int error, const char *call, const char *file, int line) {
    if (error && !(steps_may_be_refused && error == WEFT_ENOMEM && *weft_last_error()))
        stress_fail(file, line, "%s gave %d: %s", call, error, weft_last_error());
    return !error;
}

void *steps_judge_pointer(void *pointer, const char *call, const char *file, int line) {
    steps_judge(pointer ? 0 : WEFT_ENOMEM, call, file, line);
    return pointer;
}

struct token {
    uint64_t seed;
    size_t count;
    uint64_t *words; /* a data object that only this token refers to */
};

token *token_new(uint64_t seed) {
    size_t count = 1 + seed % (seed % 64 ? 40 : 8000);
    uint64_t *words = obtained(weft_gc_alloc_data(count * sizeof *words));
    token *made = words ? obtained(weft_gc_alloc(sizeof *made)) : NULL;
    if (!made) return NULL;
    for (size_t index = 0; index < count; index++) words[index] = seed + index;
    *made = (token){seed, count, words};
    return made;
}

uint64_t token_check(const token *made) {
    stress_check(made->count > 0 && weft_gc_size(made->words) / sizeof(uint64_t) >= made->count,
                 "a live object was lost");
    for (size_t index = 0; index < made->count; index++)
        stress_check(made->words[index] == made->seed + index, "live data was lost");
    return made->seed;
}

void token_expect(const token *made, uint64_t seed) {
    stress_check(made ? token_check(made) == seed : steps_may_be_refused,
                 "an object is missing, or is another one");
}
