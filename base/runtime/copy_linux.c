/* Copies find each other by an ELF note, since a static one may export no symbol. All of this is
 * settled as the copy is loaded. */
#include "base/os/module.h"
#include "base/runtime/copy.h"
#include "base/runtime/subsystem.h"
#include <errno.h>
#include <string.h>
#include <weft/error.h>

/* The lengths of its name and its contents, its type, and its name. */
__asm__(".pushsection .note.weft, \"a\", %note\n"
        ".balign 4\n"
        ".long 5, 0, 1\n"
        ".asciz \"Weft\"\n"
        ".balign 4\n"
        ".popsection");

static const char NAME[] = "Weft";

/* The files that hold the first copy and this one. The executable's name is empty. */
static const char *first, *own;

static bool has_note(const char *at, size_t size, size_t alignment) {
    for (const char *end = at + size; at + sizeof(ElfW(Nhdr)) <= end;) {
        const ElfW(Nhdr) *note = (const void *)at;
        if (note->n_namesz == sizeof NAME && memcmp(note + 1, NAME, sizeof NAME) == 0) return true;
        at += (sizeof *note + note->n_namesz + alignment - 1) & -alignment;
        at += (note->n_descsz + alignment - 1) & -alignment;
    }
    return false;
}

static int look_at(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        uintptr_t begin = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)NAME - begin < segment->p_memsz)
            own = object->dlpi_name;
        if (segment->p_type == PT_NOTE && !first &&
            has_note((const char *)begin, segment->p_memsz, segment->p_align == 8 ? 8 : 4))
            first = object->dlpi_name;
    }
    return own != NULL;
}

/* Threads, signal handlers and destructors of thread-locals lead into this code for good. So a
 * library that has the static Weft inside it stays loaded, as the shared one does. */
WEFT__REGISTER static void find_copies(void) {
    dl_iterate_phdr(look_at, NULL);
    weft__loader_keep(NAME);
}

static const char *shown(const char *file) { return *file ? file : program_invocation_name; }

int weft__copy_check(void) {
    if (!first || !own || first == own) return 0;
    return weft_fail(WEFT_EBUSY,
                     "%s has a second copy of Weft, beside the one in %s; link both with the "
                     "shared library",
                     shown(own), shown(first));
}
