/* The list of loaded objects, as glibc shows it to debuggers. */
#include "base/loader.h"
#include <dlfcn.h>
#include <string.h>

bool weft__loader_needs(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *prefix) {
    uintptr_t strings = 0;
    for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    if (!strings) return false;
    /* The loader adds the bias to this address only where the section is writable. */
    if (strings < bias) strings += bias;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED) continue;
        const char *needed = weft__loader_file_name((const char *)strings + entry->d_un.d_val);
        if (strncmp(needed, prefix, strlen(prefix)) == 0) return true;
    }
    return false;
}

const char *weft__loader_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The earliest object that needs this one, or NULL if this one was loaded for its own sake. */
static const struct link_map *loaded_for(const struct link_map *object) {
    const struct link_map *found = NULL;
    const char *name = weft__loader_file_name(object->l_name);
    for (const struct link_map *each = object->l_prev; each; each = each->l_prev)
        if (weft__loader_needs(each->l_addr, each->l_ld, name)) found = each;
    return found;
}

/* The program and Weft's own object are never unloaded, and so neither is what they need. */
struct link_map *const *weft__loader_list_end(void) {
    struct dl_find_object own;
    if (_dl_find_object((void *)loaded_for, &own) != 0) return NULL;
    const struct link_map *last = own.dlfo_link_map;
    while (last->l_next) last = last->l_next;
    for (const struct link_map *each = last; each; each = loaded_for(each))
        if (each == own.dlfo_link_map || !each->l_prev) return &last->l_next;
    return NULL;
}
