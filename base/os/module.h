/* What the dynamic loader has loaded, and which library needs which. */
#pragma once
#include <link.h>
#include <stdbool.h>

/* Calls fn while no library can be listed or unmapped. fn may call weft__loader_visit. */
void weft__loader_hold(void (*fn)(void *arg), void *arg);

/* dl_iterate_phdr, which also works in a child that was forked while another thread had the
 * loader's lock. The program comes first. */
typedef int weft__loader_visitor(struct dl_phdr_info *object, size_t size, void *arg);
int weft__loader_visit(weft__loader_visitor *visit, void *arg);

/* Has the library that contains the address stay loaded after dlclose. The caller holds no lock,
 * since this waits for any other thread's dlopen. */
void weft__loader_keep(const void *address);

/* Whether the object with that load bias and dynamic section needs a library whose file name
 * begins with the prefix. */
bool weft__loader_needs(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *prefix);

/* The part of a path after its last slash. */
const char *weft__loader_file_name(const char *path);

/* For a constructor. The loader appends each new library to a list. This is the link at the present
 * end of that list, which may be read at any time with no lock, and is NULL for as long as nothing
 * more is loaded. The result is NULL if dlclose could free the link. */
struct link_map *const *weft__loader_list_end(void);

/* For a visitor. The address of a function that the object exports, if the loader has finished
 * relocating the object; otherwise NULL. Unlike dlsym, it never waits for another thread's dlopen.
 */
void *weft__loader_function(const struct dl_phdr_info *object, const char *name);
