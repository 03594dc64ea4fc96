/* What the dynamic loader has loaded, and which library needs which. */
#pragma once
#include <link.h>
#include <stdbool.h>

/* Whether the object with that load bias and dynamic section needs a library whose file name
 * begins with the prefix. */
bool weft__loader_needs(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *prefix);

/* The part of a path after its last slash. */
const char *weft__loader_file_name(const char *path);

/* For a constructor. The loader appends each new library to a list. This is the link at the present
 * end of that list, which may be read at any time with no lock, and is NULL for as long as nothing
 * more is loaded. The result is NULL if dlclose could free the link. */
struct link_map *const *weft__loader_list_end(void);
