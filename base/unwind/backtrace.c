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

weft__frame weft__frame_calling(weft__probe *probe, uintptr_t base) {
    uintptr_t link = base + sizeof base, above = link + sizeof link;
    return (weft__frame){call_before(load(probe, link)), weft__frames.record_is_on_top ? above : 0,
                         load(probe, base)};
}

weft__frame weft__frame_before_call(weft__probe *probe, weft__frame callee) {
    if (!weft__frames.record_is_on_top)
        return (weft__frame){call_before(callee.lr), callee.sp, callee.fp};
    return (weft__frame){call_before(load(probe, callee.sp)), callee.sp + sizeof(uintptr_t),
                         callee.fp};
}

static const weft__frame_rule *rule_for(weft__walker *walker, uintptr_t code) {
    struct weft__kept_rule *kept = &walker->rules[code % WEFT__RULES_KEPT];
    if (kept->code != code) kept->exists = weft__frame_rule_find(&walker->probe, code, &kept->rule);
    kept->code = code;
    return kept->exists ? &kept->rule : NULL;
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

bool weft__backtrace_walk(weft__backtrace *backtrace, weft__walker *walker, weft__frame frame,
                          uintptr_t limit) {
    while (frame.pc > WEFT__FRAMES_OF_RESUMER) {
        bool is_full = backtrace->count == WEFT__MOST_FRAMES;
        if (frame.sp > limit) return true;
        weft__backtrace_add(backtrace, frame.pc);
        const weft__frame_rule *rule = rule_for(walker, frame.pc);
        if (is_full || (rule && rule->link.anchor == WEFT__UNDEFINED)) return true;
        frame = caller_of(&walker->probe, frame, rule);
    }
    weft__backtrace_add(backtrace, WEFT__FRAMES_UNSEEN);
    return false;
}
