/* Reading .eh_frame: see "Call Frame Information" in DWARF 4, and "Exception Frames" in the Linux
 * Standard Base. libgcc's unwinder cannot serve a dump. It faults or aborts on a stack that changes
 * under it, and may wait for a lock that a stopped thread holds. */
#include "base/unwind/dwarf.h"
#include "base/unwind/frame.h"
#include <dlfcn.h>

/* DW_CFA_ instructions. The last three carry an operand in their low six bits. */
enum {
    NOTHING = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    SAVED_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    IN_REGISTER = 0x09,
    REMEMBER = 0x0a,
    RECALL = 0x0b,
    TOP = 0x0c,
    TOP_REGISTER = 0x0d,
    TOP_OFFSET = 0x0e,
    TOP_EXPRESSION = 0x0f,
    SAVED_EXPRESSION = 0x10,
    SAVED_SIGNED = 0x11,
    LINK_IS_SIGNED = 0x2d,
    ARGUMENTS_SIZE = 0x2e,
    ADVANCE = 0x40,
    SAVED = 0x80,
    RESTORE = 0xc0,
};

enum { LOAD = 0x06, FIRST_REGISTER = 0x70 }; /* DW_OP_deref and DW_OP_breg0 */
enum { MOST_REMEMBERED = 4, LONGEST_ENTRY = 1 << 20 };

typedef struct reader {
    weft__probe *probe;
    uintptr_t at, end;
    bool failed;

    /* From the entry that several functions have in common. */
    uint64_t code_unit, link_register;
    int64_t data_unit;
    size_t address_size;
    bool has_extras;

    uintptr_t reached; /* the code that the rule is for */
    weft__frame_rule rule, initial, remembered[MOST_REMEMBERED];
    unsigned depth;
} reader;

static uint64_t read_fixed(reader *in, size_t size) {
    uint64_t value = 0;
    if (!in->failed) in->failed = !weft__probe_read(in->probe, in->at, &value, size);
    in->at += size;
    return value;
}

static uint64_t read_number(reader *in, bool is_signed) {
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = read_fixed(in, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 64);
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_unsigned(reader *in) { return read_number(in, false); }

/* Of an address in one of the DW_EH_PE_ forms that linkers make. */
static size_t size_of(uint64_t encoding) { return (encoding & 7) == 3 ? 4 : 8; }

static void begin_entry(reader *in, uintptr_t entry) {
    in->at = entry;
    uint64_t size = read_fixed(in, 4);
    in->end = in->at + size;
    in->failed |= size > LONGEST_ENTRY;
}

static weft__anchor anchor_of(uint64_t number) {
    if (number == weft__frames.stack_register) return WEFT__FROM_STACK;
    return number == weft__frames.base_register ? WEFT__FROM_BASE : WEFT__OBSCURE;
}

/* Signal frames and realigned ones need only a register plus an offset, and perhaps a load. */
static weft__place read_expression(reader *in, bool *loads) {
    uint64_t size = read_unsigned(in);
    uintptr_t end = in->at + size % LONGEST_ENTRY;
    uint64_t number = read_fixed(in, 1) - FIRST_REGISTER;
    weft__place place = {anchor_of(number), (int32_t)read_number(in, true)};
    *loads = in->at + 1 == end && read_fixed(in, 1) == LOAD;
    if (in->at != end) place.anchor = WEFT__OBSCURE;
    in->at = end;
    return place;
}

static void set(reader *in, uint64_t number, weft__place place) {
    if (number == weft__frames.base_register) in->rule.base = place;
    if (number == in->link_register) in->rule.link = place;
}

static void set_saved(reader *in, uint64_t number, bool is_signed) {
    uint64_t offset = read_number(in, is_signed) * (uint64_t)in->data_unit;
    set(in, number, (weft__place){WEFT__FROM_TOP, (int32_t)offset});
}

static void set_computed(reader *in, uint64_t number) {
    bool loads;
    weft__place place = read_expression(in, &loads);
    set(in, number, loads ? (weft__place){WEFT__OBSCURE} : place);
}

static void restore(reader *in, uint64_t number) {
    set(in, number, number == in->link_register ? in->initial.link : in->initial.base);
}

static void obey(reader *in) {
    weft__frame_rule *rule = &in->rule;
    uint64_t byte = read_fixed(in, 1), operand = byte % ADVANCE;
    switch (byte < ADVANCE ? byte : byte - operand) {
    case NOTHING:
    case LINK_IS_SIGNED: break;
    case ARGUMENTS_SIZE: read_unsigned(in); break;
    case ADVANCE: in->reached += operand * in->code_unit; break;
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4: in->reached += read_fixed(in, 1U << (byte - ADVANCE_1)) * in->code_unit; break;
    case SAVED: set_saved(in, operand, false); break;
    case SAVED_EXTENDED:
    case SAVED_SIGNED: set_saved(in, read_unsigned(in), byte == SAVED_SIGNED); break;
    case SAVED_EXPRESSION: set_computed(in, read_unsigned(in)); break;
    case RESTORE: restore(in, operand); break;
    case RESTORE_EXTENDED: restore(in, read_unsigned(in)); break;
    case UNDEFINED: set(in, read_unsigned(in), (weft__place){WEFT__UNDEFINED}); break;
    case SAME_VALUE: set(in, read_unsigned(in), (weft__place){WEFT__UNCHANGED}); break;
    case IN_REGISTER:
        set(in, read_unsigned(in), (weft__place){WEFT__OBSCURE});
        read_unsigned(in);
        break;
    case REMEMBER: in->remembered[in->depth++ % MOST_REMEMBERED] = *rule; break;
    case RECALL: *rule = in->remembered[--in->depth % MOST_REMEMBERED]; break;
    case TOP:
    case TOP_REGISTER:
        rule->top.anchor = anchor_of(read_unsigned(in));
        rule->top_is_saved = false;
        if (byte == TOP) rule->top.offset = (int32_t)read_unsigned(in);
        break;
    case TOP_OFFSET: rule->top.offset = (int32_t)read_unsigned(in); break;
    case TOP_EXPRESSION: rule->top = read_expression(in, &rule->top_is_saved); break;
    default: in->failed = true;
    }
    in->failed |= in->depth > MOST_REMEMBERED;
}

static void obey_until(reader *in, uintptr_t code) {
    while (!in->failed && in->at < in->end && in->reached <= code) obey(in);
}

/* Letters say which extras it has. */
static void read_common(reader *in, uintptr_t entry) {
    begin_entry(in, entry);
    in->at += 5; /* its kind and version */
    char letters[8];
    size_t count = 0;
    while (count < sizeof letters && (letters[count] = (char)read_fixed(in, 1))) count++;
    in->code_unit = read_unsigned(in);
    in->data_unit = (int64_t)read_number(in, true);
    in->link_register = read_fixed(in, 1);
    in->address_size = sizeof(uintptr_t);
    for (size_t at = 0; at < count; at++) {
        switch (letters[at]) {
        case 'z': in->has_extras = true, read_unsigned(in); break;
        case 'R': in->address_size = size_of(read_fixed(in, 1)); break;
        case 'P': read_fixed(in, size_of(read_fixed(in, 1))); break;
        case 'L': in->at++; break;
        case 'S': in->rule.is_signal = true; break;
        default: break;
        }
    }
    obey_until(in, UINTPTR_MAX);
    in->initial = in->rule;
}

/* The entry of the last function that begins at or before the code, or 0. */
static uintptr_t search(reader *in, uintptr_t code, uintptr_t *function) {
    enum { USUAL_FORM = 0x3b031b01 }; /* version 1, and every number in four bytes */
    struct dl_find_object object;
    if (_dl_find_object((void *)code, &object) != 0) return 0;
    uintptr_t index = in->at = (uintptr_t)object.dlfo_eh_frame, entry = 0;
    if (read_fixed(in, 4) != USUAL_FORM) return 0;
    in->at += 4;
    uint64_t low = 0, high = read_fixed(in, 4);
    for (uintptr_t rows = in->at; low < high;) {
        uint64_t middle = (low + high) / 2;
        in->at = rows + middle * 8;
        uintptr_t begin = index + (int32_t)read_fixed(in, 4);
        if (begin > code) {
            high = middle;
        } else {
            low = middle + 1;
            *function = begin;
            entry = index + (int32_t)read_fixed(in, 4);
        }
    }
    return entry;
}

bool weft__frame_rule_find(weft__probe *probe, uintptr_t code, weft__frame_rule *rule) {
    reader in = {probe};
    uintptr_t function = 0, entry = search(&in, code, &function);
    if (!entry) return false;
    in.at = entry + 4;
    read_common(&in, entry + 4 - read_fixed(&in, 4));

    begin_entry(&in, entry);
    in.at += 4 + in.address_size;
    if (code - function >= read_fixed(&in, in.address_size)) return false;
    uint64_t extras = in.has_extras ? read_unsigned(&in) : 0;
    in.at += extras % LONGEST_ENTRY;
    in.reached = function;
    obey_until(&in, code);
    *rule = in.rule;
    return !in.failed;
}
