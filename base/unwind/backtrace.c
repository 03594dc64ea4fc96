/* From a frame to its caller: by the compiler's tables, or by the frame pointer where a JIT has
 * made none. */
#include "base/unwind/backtrace.h"

enum { LARGEST_FRAME = 1 << 20 }; /* beyond which a register is not taken for a frame pointer */

/* 0 if it cannot be read. */
static uintptr_t load(weft__probe *probe, uintptr_t address) {
    uintptr_t word;
    return weft__probe_read(probe, address, &word, sizeof word) ? word : 0;
}

static uintptr_t call_before(uintptr_t link) { return link ? weft__frame_strip(link) - 1 : 0; }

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

/* 0 if it is not known. */
static uintptr_t locate(weft__location place, const weft__frame *frame, uintptr_t cfa) {
    uintptr_t anchor = place.anchor == WEFT__FROM_STACK  ? frame->sp
                       : place.anchor == WEFT__FROM_BASE ? frame->fp
                       : place.anchor == WEFT__FROM_CFA  ? cfa
                                                         : 0;
    return anchor ? anchor + place.offset : 0;
}

static uintptr_t find_cfa(weft__probe *probe, const weft__frame *frame,
                          const weft__frame_rule *rule) {
    /* A frame that was reached by a frame pointer has one too, which points at its caller's. */
    if (!frame->sp && frame->fp && rule->base.anchor == WEFT__FROM_CFA)
        return frame->fp - rule->base.offset;
    uintptr_t cfa = locate(rule->cfa, frame, 0);
    return rule->cfa_is_saved ? load(probe, cfa) : cfa;
}

/* Its code is 0 if it was not found. */
static weft__frame caller_of(weft__probe *probe, weft__frame frame, const weft__frame_rule *rule) {
    if (!rule) {
        bool has_base = frame.fp && (!frame.sp || frame.fp - frame.sp < LARGEST_FRAME);
        return has_base ? weft__frame_calling(probe, frame.fp) : (weft__frame){0};
    }
    uintptr_t cfa = find_cfa(probe, &frame, rule), base = frame.fp, link = frame.lr;
    if (rule->base.anchor != WEFT__UNCHANGED) base = load(probe, locate(rule->base, &frame, cfa));
    if (rule->link.anchor != WEFT__UNCHANGED) link = load(probe, locate(rule->link, &frame, cfa));
    return (weft__frame){rule->is_signal ? link : call_before(link), cfa, base};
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
        if (is_full || (rule && rule->link.anchor == WEFT__UNDEFINED)) return true;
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
