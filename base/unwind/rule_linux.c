/* Reads .eh_frame: see "Call Frame Information" in DWARF 4, and "Exception Frames" in the Linux
 * Standard Base. A binary search of .eh_frame_hdr finds the function's FDE (frame description
 * entry). The instructions of its CIE (common information entry) and then its own are interpreted
 * up to the wanted pc, tracking only the CFA, the frame pointer and the return address.
 *
 * libgcc's unwinder cannot serve a dump or a crash report. It faults or aborts on a stack that
 * changes under it, and may wait for a lock that a stopped thread holds. */
#include "base/os/module_linux.h"
#include "base/unwind/frame.h"
#include "base/unwind/rule.h"

/* DW_CFA_ instructions. The last three carry an operand in their low six bits. */
enum {
    DW_CFA_nop = 0x00,
    DW_CFA_advance_loc1 = 0x02,
    DW_CFA_advance_loc2 = 0x03,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_offset_extended = 0x05,
    DW_CFA_restore_extended = 0x06,
    DW_CFA_undefined = 0x07,
    DW_CFA_same_value = 0x08,
    DW_CFA_register = 0x09,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_def_cfa_expression = 0x0f,
    DW_CFA_expression = 0x10,
    DW_CFA_offset_extended_sf = 0x11,
    DW_CFA_AARCH64_negate_ra_state = 0x2d,
    DW_CFA_GNU_args_size = 0x2e,
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
};

enum { DW_OP_deref = 0x06, DW_OP_breg0 = 0x70 };
enum { STATE_STACK_SIZE = 4, LONGEST_ENTRY = 1 << 20 };

typedef struct reader {
    weft__probe *probe;
    uintptr_t at, end;
    bool failed;

    /* From the CIE. */
    uint64_t code_alignment, link_register;
    int64_t data_alignment;
    size_t address_size;
    bool has_augmentation_data;

    uintptr_t location_pc; /* the address that `rule` describes so far */
    weft__frame_rule rule, initial, remembered[STATE_STACK_SIZE];
    unsigned depth;
    weft__saved_registers *saved; /* or NULL */
} reader;

static uint64_t read_fixed(reader *in, size_t size) {
    uint64_t value = 0;
    if (!in->failed) in->failed = !weft__probe_read(in->probe, in->at, &value, size);
    in->at += size;
    return value;
}

static uint64_t read_leb128(reader *in, bool is_signed) {
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = read_fixed(in, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 64);
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_uleb128(reader *in) { return read_leb128(in, false); }

/* The size of an address in one of the DW_EH_PE_ encodings that linkers use. */
static size_t size_of(uint64_t encoding) { return (encoding & 7) == 3 ? 4 : 8; }

static void begin_entry(reader *in, uintptr_t entry) {
    in->at = entry;
    uint64_t size = read_fixed(in, 4);
    in->end = in->at + size;
    in->failed |= size > LONGEST_ENTRY;
}

static weft__location_base location_base_of(uint64_t number) {
    if (number == weft__frames.sp_register) return WEFT__FROM_SP;
    return number == weft__frames.fp_register ? WEFT__FROM_FP : WEFT__UNTRACKED;
}

/* Understands only a register plus an offset, optionally dereferenced, which sets *loads. Signal
 * frames and realigned frames need no more. */
static weft__location read_expression(reader *in, bool *loads) {
    uint64_t size = read_uleb128(in);
    uintptr_t end = in->at + size % LONGEST_ENTRY;
    uint64_t number = read_fixed(in, 1) - DW_OP_breg0;
    weft__location location = {location_base_of(number), (int32_t)read_leb128(in, true)};
    *loads = in->at + 1 == end && read_fixed(in, 1) == DW_OP_deref;
    if (in->at != end) location.base = WEFT__UNTRACKED;
    in->at = end;
    return location;
}

static void set(reader *in, uint64_t number, weft__location location) {
    if (number == weft__frames.fp_register) in->rule.fp = location;
    if (number == in->link_register) in->rule.lr = location;
}

static void set_saved(reader *in, uint64_t number, bool is_signed) {
    uint64_t offset = read_leb128(in, is_signed) * (uint64_t)in->data_alignment;
    set(in, number, (weft__location){WEFT__FROM_CFA, (int32_t)offset});
    if (!in->saved || number >= 32 || number == in->link_register) return;
    in->saved->set |= UINT32_C(1) << number;
    in->saved->offsets[number] = (int32_t)offset;
}

static void set_computed(reader *in, uint64_t number) {
    bool loads;
    weft__location location = read_expression(in, &loads);
    set(in, number, loads ? (weft__location){WEFT__UNTRACKED} : location);
}

static void restore(reader *in, uint64_t number) {
    set(in, number, number == in->link_register ? in->initial.lr : in->initial.fp);
}

static void execute(reader *in) {
    weft__frame_rule *rule = &in->rule;
    uint64_t byte = read_fixed(in, 1), operand = byte % DW_CFA_advance_loc;
    switch (byte < DW_CFA_advance_loc ? byte : byte - operand) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: break;
    case DW_CFA_GNU_args_size: read_uleb128(in); break;
    case DW_CFA_advance_loc: in->location_pc += operand * in->code_alignment; break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        in->location_pc += read_fixed(in, 1U << (byte - DW_CFA_advance_loc1)) * in->code_alignment;
        break;
    case DW_CFA_offset: set_saved(in, operand, false); break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_saved(in, read_uleb128(in), byte == DW_CFA_offset_extended_sf);
        break;
    case DW_CFA_expression: set_computed(in, read_uleb128(in)); break;
    case DW_CFA_restore: restore(in, operand); break;
    case DW_CFA_restore_extended: restore(in, read_uleb128(in)); break;
    case DW_CFA_undefined: set(in, read_uleb128(in), (weft__location){WEFT__UNDEFINED}); break;
    case DW_CFA_same_value: set(in, read_uleb128(in), (weft__location){WEFT__UNCHANGED}); break;
    case DW_CFA_register:
        set(in, read_uleb128(in), (weft__location){WEFT__UNTRACKED});
        read_uleb128(in);
        break;
    case DW_CFA_remember_state: in->remembered[in->depth++ % STATE_STACK_SIZE] = *rule; break;
    case DW_CFA_restore_state: *rule = in->remembered[--in->depth % STATE_STACK_SIZE]; break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_register:
        rule->cfa.base = location_base_of(read_uleb128(in));
        rule->cfa_is_saved = false;
        if (byte == DW_CFA_def_cfa) rule->cfa.offset = (int32_t)read_uleb128(in);
        break;
    case DW_CFA_def_cfa_offset: rule->cfa.offset = (int32_t)read_uleb128(in); break;
    case DW_CFA_def_cfa_expression: rule->cfa = read_expression(in, &rule->cfa_is_saved); break;
    default: in->failed = true;
    }
    in->failed |= in->depth > STATE_STACK_SIZE;
}

static void execute_until(reader *in, uintptr_t pc) {
    while (!in->failed && in->at < in->end && in->location_pc <= pc) execute(in);
}

/* The letters of the augmentation string say which optional fields the CIE has. */
static void read_cie(reader *in, uintptr_t entry) {
    begin_entry(in, entry);
    in->at += 5; /* the CIE id and the version */
    char augmentation[8];
    size_t count = 0;
    while (count < sizeof augmentation && (augmentation[count] = (char)read_fixed(in, 1))) count++;
    in->code_alignment = read_uleb128(in);
    in->data_alignment = (int64_t)read_leb128(in, true);
    in->link_register = read_fixed(in, 1);
    in->address_size = sizeof(uintptr_t);
    for (size_t at = 0; at < count; at++) {
        switch (augmentation[at]) {
        case 'z': in->has_augmentation_data = true, read_uleb128(in); break;
        case 'R': in->address_size = size_of(read_fixed(in, 1)); break;
        case 'P': read_fixed(in, size_of(read_fixed(in, 1))); break;
        case 'L': in->at++; break;
        case 'S': in->rule.is_signal = true; break;
        default: break;
        }
    }
    execute_until(in, UINTPTR_MAX);
    in->initial = in->rule;
}

/* The FDE of the last function that begins at or before pc, or 0. Sets *function to its start. */
static uintptr_t find_fde(reader *in, uintptr_t pc, uintptr_t *function) {
    enum { USUAL_HEADER = 0x3b031b01 }; /* version 1, with four-byte fields */
    uintptr_t index = in->at = weft__module_unwind_index(pc), entry = 0;
    if (read_fixed(in, 4) != USUAL_HEADER) return 0;
    in->at += 4;
    uint64_t low = 0, high = read_fixed(in, 4);
    for (uintptr_t rows = in->at; low < high;) {
        uint64_t middle = (low + high) / 2;
        in->at = rows + middle * 8;
        uintptr_t begin = index + (int32_t)read_fixed(in, 4);
        if (begin > pc) {
            high = middle;
        } else {
            low = middle + 1;
            *function = begin;
            entry = index + (int32_t)read_fixed(in, 4);
        }
    }
    return entry;
}

static bool interpret(reader *in, uintptr_t pc) {
    uintptr_t function = 0, entry = find_fde(in, pc, &function);
    if (!entry) return false;
    in->at = entry + 4;
    read_cie(in, entry + 4 - read_fixed(in, 4));

    begin_entry(in, entry);
    in->at += 4 + in->address_size;
    if (pc - function >= read_fixed(in, in->address_size)) return false;
    uint64_t augmentation_size = in->has_augmentation_data ? read_uleb128(in) : 0;
    in->at += augmentation_size % LONGEST_ENTRY;
    in->location_pc = function;
    execute_until(in, pc);
    return !in->failed;
}

bool weft__frame_rule_find(weft__probe *probe, uintptr_t pc, weft__frame_rule *rule) {
    reader in = {probe};
    bool found = interpret(&in, pc);
    *rule = in.rule;
    return found;
}

weft__saved_registers weft__saved_registers_find(weft__probe *probe, uintptr_t pc) {
    weft__saved_registers saved = {0};
    interpret(&(reader){probe, .saved = &saved}, pc);
    return saved;
}
