/* glibc's _dl_find_object, for Debian's musl-gcc, whose unwinder calls it. Alpine's does not. */
#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* As glibc lays it out on x86-64. */
typedef struct found_object {
    uint64_t flags;
    void *begin, *end, *map;
    uintptr_t unwind_index;
} found_object;

static int look_in(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    found_object *found = arg;
    bool contains = false;
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++) {
        uintptr_t begin = object->dlpi_addr + each->p_vaddr;
        contains |= each->p_type == PT_LOAD && (uintptr_t)found->begin - begin < each->p_memsz;
        if (each->p_type == PT_GNU_EH_FRAME) found->unwind_index = begin;
    }
    return contains;
}

__attribute__((weak, visibility("hidden"))) int _dl_find_object(void *address,
                                                                found_object *found) {
    *found = (found_object){.begin = address};
    return dl_iterate_phdr(look_in, found) ? 0 : -1;
}
