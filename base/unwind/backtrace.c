/* Steps from each frame to its caller, by the unwind tables where they cover the pc, and otherwise
 * by the frame pointer, as in code from a JIT. */
#include "base/unwind/backtrace.h"

/* A value further than this above the stack pointer is not taken for a frame pointer. */
enum { LARGEST_FRAME = 1 << 20 };

/* The word at the address, or 0 if it is unreadable. */
static uintptr_t load(weft__probe *probe, uintptr_t address) {
    uintptr_t word;
    return weft__probe_read(probe, address, &word, sizeof word) ? word : 0;
}

/* An address within the call instruction that has this return address, or 0 for 0. */
static uintptr_t call_before(uintptr_t lr) { return lr ? weft__frame_strip(lr) - 1 : 0; }

weft__frame weft__frame_calling(weft__probe *probe, uintptr_t fp) {
    uintptr_t saved_lr = fp + sizeof fp, above_record = saved_lr + sizeof saved_lr;
    return (weft__frame){call_before(load(probe, saved_lr)),
                         weft__frames.record_is_on_top ? above_record : 0, load(probe, fp)};
}

weft__frame weft__frame_before_call(weft__probe *probe, weft__frame callee) {
    if (!weft__frames.record_is_on_top)
        return (weft__frame){call_before(callee.lr), callee.sp, callee.fp};
    return (weft__frame){call_before(load(probe, callee.sp)), callee.sp + sizeof(uintptr_t),
                         callee.fp};
}

/* NULL if no unwind table covers pc. */
static const weft__frame_rule *rule_for(weft__probe *probe, weft__cached_rule *cached,
                                        uintptr_t pc) {
    if (cached->pc != pc) cached->exists = weft__frame_rule_find(probe, pc, &cached->rule);
    cached->pc = pc;
    return cached->exists ? &cached->rule : NULL;
}

/* The address that the location stands for in this frame, or 0 if it is unknown. */
static uintptr_t locate(weft__location location, const weft__frame *frame, uintptr_t cfa) {
    uintptr_t base = location.base == WEFT__FROM_SP    ? frame->sp
                     : location.base == WEFT__FROM_FP  ? frame->fp
                     : location.base == WEFT__FROM_CFA ? cfa
                                                       : 0;
    return base ? base + location.offset : 0;
}

static uintptr_t find_cfa(weft__probe *probe, const weft__frame *frame,
                          const weft__frame_rule *rule) {
    /* The stack pointer is unknown after a step by frame pointer. Assume that fp points at the
     * place where this frame saved its caller's fp. */
    if (!frame->sp && frame->fp && rule->fp.base == WEFT__FROM_CFA)
        return frame->fp - rule->fp.offset;
    uintptr_t cfa = locate(rule->cfa, frame, 0);
    return rule->cfa_is_saved ? load(probe, cfa) : cfa;
}

/* rule may be NULL. The result's pc is 0 if the caller was not found. */
static weft__frame caller_of(weft__probe *probe, weft__frame frame, const weft__frame_rule *rule) {
    if (!rule) {
        bool has_fp = frame.fp && (!frame.sp || frame.fp - frame.sp < LARGEST_FRAME);
        return has_fp ? weft__frame_calling(probe, frame.fp) : (weft__frame){0};
    }
    uintptr_t cfa = find_cfa(probe, &frame, rule), fp = frame.fp, lr = frame.lr;
    if (rule->fp.base != WEFT__UNCHANGED) fp = load(probe, locate(rule->fp, &frame, cfa));
    if (rule->lr.base != WEFT__UNCHANGED) lr = load(probe, locate(rule->lr, &frame, cfa));
    return (weft__frame){rule->is_signal ? lr : call_before(lr), cfa, fp};
}

void weft__backtrace_add(weft__backtrace *backtrace, uintptr_t code) {
    if (backtrace->count < WEFT__MOST_FRAMES)
        backtrace->code[backtrace->count++] = code;
    else
        backtrace->code[WEFT__MOST_FRAMES - 1] = WEFT__FRAMES_UNSEEN;
}

static bool walk(weft__backtrace *backtrace, weft__probe *probe, weft__cached_rule *cache,
                 size_t cache_size, weft__frame frame, uintptr_t limit) {
    while (frame.pc > WEFT__FRAMES_OF_RESUMER) {
        bool is_full = backtrace->count == WEFT__MOST_FRAMES;
        if (frame.sp > limit) return true;
        weft__backtrace_add(backtrace, frame.pc);
        const weft__frame_rule *rule = rule_for(probe, &cache[frame.pc % cache_size], frame.pc);
        if (is_full || (rule && rule->lr.base == WEFT__UNDEFINED)) return true;
        frame = caller_of(probe, frame, rule);
    }
    weft__backtrace_add(backtrace, WEFT__FRAMES_UNSEEN);
    return false;
}

bool weft__backtrace_walk(weft__backtrace *backtrace, weft__walker *walker, weft__frame frame,
                          uintptr_t limit) {
    return walk(backtrace, &walker->probe, walker->cache, WEFT__CACHED_RULES, frame, limit);
}

void weft__backtrace_walk_uncached(weft__backtrace *backtrace, weft__probe *probe,
                                   weft__frame frame) {
    walk(backtrace, probe, &(weft__cached_rule){0}, 1, frame, UINTPTR_MAX);
}

/* A frame pointer is never followed, because code on another stack may have inherited it. The
 * tables can be trusted, because code that has a frame on the stack is still loaded. */
bool weft__stack_is_one_chain(weft__stack_checker *checker, uintptr_t low, uintptr_t high,
                              uintptr_t fp, uintptr_t sp) {
    enum { MOST_STEPS = 4096, LARGEST_OUTERMOST_FRAME = 48 };
    const size_t cache_size = sizeof checker->cache / sizeof *checker->cache;
    weft__probe_open_trusted(&checker->stack, low, high);
    weft__probe_open_trusted(&checker->tables, 1, UINTPTR_MAX);
    weft__frame frame = weft__frame_calling(&checker->stack, fp);
    frame.sp = sp;
    for (int steps = 0; steps < MOST_STEPS && frame.pc; steps++) {
        const weft__frame_rule *rule =
            rule_for(&checker->tables, &checker->cache[frame.pc % cache_size], frame.pc);
        if (!rule) return false;
        if (rule->lr.base == WEFT__UNDEFINED) return high - frame.sp <= LARGEST_OUTERMOST_FRAME;
        weft__frame caller = caller_of(&checker->stack, frame, rule);
        if (caller.sp <= frame.sp) return false;
        frame = caller;
    }
    return false;
}

/* ---- Searching a stack. ---- */

void weft__stack_search_begin(weft__stack_search *search, uintptr_t low, uintptr_t high,
                              weft__frame first) {
    weft__probe_open_trusted(&search->reader.stack, low, high);
    weft__probe_open_trusted(&search->reader.tables, 1, UINTPTR_MAX);
    search->first = search->latest = first;
}

/* The result's pc is 0 at the stack's end, and wherever a step would not lead upwards. */
static weft__frame step(weft__stack_checker *reader, weft__frame frame) {
    const size_t cache_size = sizeof reader->cache / sizeof *reader->cache;
    const weft__frame_rule *rule =
        rule_for(&reader->tables, &reader->cache[frame.pc % cache_size], frame.pc);
    if (rule && rule->lr.base == WEFT__UNDEFINED) return (weft__frame){0};
    weft__frame caller = caller_of(&reader->stack, frame, rule);
    bool rises = caller.sp > frame.sp || caller.fp > frame.fp || frame.lr;
    return rises ? caller : (weft__frame){0};
}

/* The bit of the register that the function at pc has saved at this offset from its CFA, or 0. */
static uint32_t register_at(weft__probe *tables, uintptr_t pc, intptr_t offset) {
    weft__saved_registers saved = weft__saved_registers_find(tables, pc);
    for (uint32_t left = saved.set; left; left &= left - 1)
        if (saved.offsets[__builtin_ctz(left)] == offset) return left & -left;
    return 0;
}

/* A function must save a callee-saved register before it uses it. So the value in a saved register
 * is that of the nearest caller that has saved the same one. */
uintptr_t weft__stack_search_owner(weft__stack_search *search, uintptr_t address,
                                   bool (*is_skipped)(uintptr_t pc)) {
    weft__stack_checker *reader = &search->reader;
    weft__frame frame = address < search->latest.sp ? search->first : search->latest, caller = {0};
    while (frame.pc && (caller = step(reader, frame)).pc && caller.sp <= address) frame = caller;
    search->latest = frame;
    uint32_t saved =
        caller.pc ? register_at(&reader->tables, frame.pc, (intptr_t)(address - caller.sp)) : 0;
    if (saved) frame = caller;
    while (saved && frame.pc &&
           !(weft__saved_registers_find(&reader->tables, frame.pc).set & saved))
        frame = step(reader, frame);
    while (frame.pc && is_skipped(frame.pc)) frame = step(reader, frame);
    return frame.pc;
}
