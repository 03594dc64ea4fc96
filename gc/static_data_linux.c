/* Static data in ELF objects. */
#include "base/os/module.h"
#include "gc/mark.h"
#include "gc/static_data.h"

enum { NONE, LINKED, ALL };

static const weft__setting_word choices[] = {{"linked", LINKED}, {"all", ALL}, {"none", NONE}, {0}};
weft__setting weft__static_roots = {"static_roots", WEFT__SETTING_CHOICE, .words = choices,
                                    .live = true, .value = LINKED};

/* Either against the shared library, or with the static one inside it. */
static bool links_weft(const struct dl_phdr_info *object) {
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        uintptr_t begin = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)choices - begin < segment->p_memsz)
            return true;
        if (segment->p_type == PT_DYNAMIC &&
            weft__loader_needs(object->dlpi_addr, (const ElfW(Dyn) *)begin, "libweft.so"))
            return true;
    }
    return false;
}

/* The loader makes the start of the writable data read-only before any code can store a pointer. */
static const char *end_of_constants(const struct dl_phdr_info *object, const char *begin) {
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        if (segment->p_type == PT_GNU_RELRO &&
            object->dlpi_addr + segment->p_vaddr == (uintptr_t)begin)
            return begin + segment->p_memsz;
    }
    return begin;
}

static int mark_object(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    bool *is_executable = arg; /* it comes first */
    bool wanted = *is_executable || weft__static_roots.value == ALL || links_weft(object);
    *is_executable = false;
    for (int index = 0; wanted && index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        const char *begin = (const char *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        const char *end = begin + segment->p_memsz, *variables = end_of_constants(object, begin);
        if (variables < end) weft__mark_range(variables, end);
    }
    return 0;
}

void weft__static_data_mark(void) {
    if (weft__static_roots.value != NONE) weft__loader_visit(mark_object, &(bool){true});
}
