/* More of modules, for Linux's files only. A module's `record` is a struct dl_phdr_info, and the
 * result of weft__module_at is a struct link_map. */
#pragma once
#include "base/os/module.h"
#include <link.h>

/* The address of the .eh_frame_hdr section of the module that contains the address, or 0. Given 0,
 * base/unwind/ follows frame pointers. */
uintptr_t weft__module_unwind_index(uintptr_t address);

/* The same for a module that is being visited. */
uintptr_t weft__elf_unwind_index(const weft__module *module);

/* Whether the object with that dynamic section needs a library whose file name has the prefix. */
bool weft__elf_needs(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *prefix);
