/* Frame rules from the unwind data of x86-64 Windows, as in Microsoft's "x64 exception handling".
 * RtlVirtualUnwind is not used, since it takes a lock and faults on a stack that has changed.
 *
 * A module has a sorted table of its functions. Each points to codes that describe its prologue,
 * last instruction first. Epilogues have no description, so a sample in one may give a wrong
 * caller. */
#include "base/os/module_windows.h"
#include "base/unwind/rule.h"

typedef struct unwind_header {
    uint8_t version : 3, flags : 5;
    uint8_t prologue_size, slots;
    uint8_t frame_register : 4, frame_offset : 4;
} unwind_header;

typedef struct unwind_code {
    uint8_t prologue_offset; /* of the end of the instruction */
    uint8_t operation : 4, info : 4;
} unwind_code;

enum {
    UWOP_PUSH_NONVOL,
    UWOP_ALLOC_LARGE,
    UWOP_ALLOC_SMALL,
    UWOP_SET_FPREG,
    UWOP_SAVE_NONVOL,
    UWOP_SAVE_NONVOL_FAR,
    UWOP_EPILOG,
    UWOP_SAVE_XMM128 = 8,
    UWOP_SAVE_XMM128_FAR,
    UWOP_PUSH_MACHFRAME,
};

enum { RBP = 5, WORD_SIZE = 8, LONGEST_CHAIN = 8 };

/* The state of undoing a prologue. Offsets are from the register that `base` names. */
typedef struct undoing {
    weft__location_base base;
    int32_t sp;
    weft__saved_registers saved;
    bool has_machine_frame;
} undoing;

static bool find_function(weft__probe *probe, uintptr_t base, IMAGE_DATA_DIRECTORY table,
                          DWORD offset, RUNTIME_FUNCTION *found) {
    for (size_t low = 0, high = table.Size / sizeof *found; low < high;) {
        size_t middle = (low + high) / 2;
        if (!weft__probe_read(probe, base + table.VirtualAddress + middle * sizeof *found, found,
                              sizeof *found))
            return false;
        if (offset < found->BeginAddress)
            high = middle;
        else if (offset >= found->EndAddress)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

/* How many of the following slots hold the code's operand. */
static int operand_slots(unwind_code code) {
    switch (code.operation) {
    case UWOP_ALLOC_LARGE: return code.info ? 2 : 1;
    case UWOP_SAVE_NONVOL:
    case UWOP_SAVE_XMM128: return 1;
    case UWOP_SAVE_NONVOL_FAR:
    case UWOP_SAVE_XMM128_FAR: return 2;
    default: return 0;
    }
}

static void note_saved(undoing *self, unsigned number, int32_t offset) {
    self->saved.set |= 1U << number;
    self->saved.offsets[number] = offset;
}

/* `frame` is the offset that the SAVE codes count from. */
static void undo(undoing *self, unwind_code code, int32_t operand, int32_t frame) {
    switch (code.operation) {
    case UWOP_PUSH_NONVOL:
        note_saved(self, code.info, self->sp);
        self->sp += WORD_SIZE;
        break;
    case UWOP_ALLOC_LARGE: self->sp += code.info ? operand : WORD_SIZE * operand; break;
    case UWOP_ALLOC_SMALL: self->sp += WORD_SIZE * (code.info + 1); break;
    case UWOP_SET_FPREG: self->sp = frame; break;
    case UWOP_SAVE_NONVOL: note_saved(self, code.info, frame + WORD_SIZE * operand); break;
    case UWOP_SAVE_NONVOL_FAR: note_saved(self, code.info, frame + operand); break;
    case UWOP_PUSH_MACHFRAME:
        self->sp += code.info ? WORD_SIZE : 0; /* an error code */
        self->has_machine_frame = true;
        break;
    default: break;
    }
}

/* Undoes the instructions within the first `done` bytes of the prologue whose description is at
 * `address`. Returns the address after the codes, or 0 if they are unreadable. */
static uintptr_t undo_prologue(undoing *self, weft__probe *probe, uintptr_t address, DWORD done,
                               unwind_header *header) {
    unwind_code codes[UINT8_MAX + 2];
    if (!weft__probe_read(probe, address, header, sizeof *header) ||
        !weft__probe_read(probe, address + sizeof *header, codes, header->slots * sizeof *codes))
        return 0;
    int32_t frame = self->sp;
    for (int at = 0; at < header->slots; at += 1 + operand_slots(codes[at])) {
        if (codes[at].operation != UWOP_SET_FPREG || codes[at].prologue_offset > done) continue;
        self->base = header->frame_register == RBP ? WEFT__FROM_FP : WEFT__UNTRACKED;
        frame = -16 * header->frame_offset;
    }
    for (int at = 0; at < header->slots; at += 1 + operand_slots(codes[at])) {
        int32_t operand = 0;
        memcpy(&operand, &codes[at + 1], operand_slots(codes[at]) * sizeof *codes);
        if (codes[at].prologue_offset <= done) undo(self, codes[at], operand, frame);
    }
    return address + sizeof *header + (header->slots + 1) / 2 * 2 * sizeof *codes;
}

static uintptr_t thread_start;

__attribute__((constructor(101))) static void find_thread_start(void) {
    thread_start = (uintptr_t)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlUserThreadStart");
}

/* A pooled stack's outermost frame is of a function that begins with ud2, and so cannot have been
 * called. */
static bool is_outermost(weft__probe *probe, uintptr_t function) {
    enum { UD2 = 0x0b0f };
    uint16_t first;
    return function == thread_start ||
           (weft__probe_read(probe, function, &first, sizeof first) && first == UD2);
}

/* Sets *function to the start of the function, or to 0 for a leaf, which needs no unwind data. */
static bool undo_function(undoing *self, weft__probe *probe, uintptr_t pc, uintptr_t *function) {
    const weft__image *image = weft__module_at((const void *)pc);
    uintptr_t base = image ? (uintptr_t)image->base : 0;
    IMAGE_NT_HEADERS headers;
    if (!weft__image_read_headers(probe, base, &headers)) return false;
    *self = (undoing){WEFT__FROM_SP};
    *function = 0;
    RUNTIME_FUNCTION entry;
    if (!find_function(probe, base,
                       headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXCEPTION],
                       (DWORD)(pc - base), &entry))
        return true;
    *function = base + entry.BeginAddress;
    DWORD done = (DWORD)(pc - *function);
    for (int links = 0; links < LONGEST_CHAIN; links++, done = UINT32_MAX) {
        unwind_header header;
        uintptr_t after = undo_prologue(self, probe, base + entry.UnwindData, done, &header);
        if (after && !(header.flags & UNW_FLAG_CHAININFO)) return true;
        if (!after || !weft__probe_read(probe, after, &entry, sizeof entry)) break;
    }
    return false;
}

/* A machine frame has the interrupted pc, and the interrupted stack pointer three words above. */
bool weft__frame_rule_find(weft__probe *probe, uintptr_t pc, weft__frame_rule *rule) {
    undoing self;
    uintptr_t function;
    if (!undo_function(&self, probe, pc, &function)) return false;
    *rule = (weft__frame_rule){
        .cfa = {self.base, self.sp + (self.has_machine_frame ? 3 : 1) * WORD_SIZE},
        .cfa_is_saved = self.has_machine_frame,
        .is_signal = self.has_machine_frame,
        .lr = {function && is_outermost(probe, function) ? WEFT__UNDEFINED : self.base, self.sp}};
    if (self.saved.set & 1U << RBP) rule->fp = (weft__location){self.base, self.saved.offsets[RBP]};
    return true;
}

weft__saved_registers weft__saved_registers_find(weft__probe *probe, uintptr_t pc) {
    undoing self;
    if (!undo_function(&self, probe, pc, &(uintptr_t){0})) return (weft__saved_registers){0};
    for (uint32_t left = self.saved.set; left; left &= left - 1)
        self.saved.offsets[__builtin_ctz(left)] -= self.sp + WORD_SIZE;
    return self.saved;
}
