/* The list of modules that musl's dynamic loader keeps.
 *
 * musl never unloads a module, so there is nothing for weft__modules_hold to hold. But its
 * dl_iterate_phdr waits for any dlopen, whose thread a pause may have stopped. So visits follow the
 * list without a lock. That is safe for every module whose dlopen has succeeded. A dlopen that is
 * under way lists its modules at the end, and takes them back if it fails. */
#include "base/os/module_linux.h"
#include "base/os/pages_linux.h"
#include <dlfcn.h>
#include <stdatomic.h>

/* The first `settled` modules are loaded for good, and were all that there were while the loader's
 * count of successful dlopens was `settled_at`. */
static _Atomic size_t settled;
static _Atomic uint64_t settled_at;

static const struct link_map *_Atomic first;

static int copy_first(struct dl_phdr_info *object, size_t size, void *copy) {
    (void)size;
    *(struct dl_phdr_info *)copy = *object;
    return 1;
}

/* dl_iterate_phdr takes no lock for the first module. */
static struct dl_phdr_info describe_program(void) {
    struct dl_phdr_info program;
    dl_iterate_phdr(copy_first, &program);
    program.dlpi_name = "";
    return program;
}

static int count_one(struct dl_phdr_info *object, size_t size, void *count) {
    (void)object, (void)size;
    ++*(size_t *)count;
    return 0;
}

static void count_settled(void) {
    uint64_t loads = describe_program().dlpi_adds;
    if (settled > 0 && loads == settled_at) return;
    size_t count = 0;
    dl_iterate_phdr(count_one, &count);
    for (size_t seen = settled; seen < count;) atomic_compare_exchange_weak(&settled, &seen, count);
    settled_at = loads;
}

/* A static program has no list, and gets one of its own. */
__attribute__((constructor(101))) static void find_list(void) {
    static struct link_map alone = {.l_name = ""};
    if (first) return;
    struct link_map *listed = &alone;
    void *program = dlopen(NULL, RTLD_LAZY);
    if (program)
        dlinfo(program, RTLD_DI_LINKMAP, &listed);
    else
        dlerror();
    alone.l_addr = describe_program().dlpi_addr;
    count_settled();
    first = listed;
}

static bool is_mapped(const void *address) {
    return weft__pages_are_mapped((void *)((uintptr_t)address & -weft__page_size()), 1);
}

/* Returns the module at which `visit` returned true, or NULL. Modules after the settled ones count
 * only if a dlopen has succeeded since, and so may have run their code. */
static const struct link_map *search(bool (*visit)(const weft__module *, void *), void *arg) {
    find_list(); /* another constructor may come first */
    struct dl_phdr_info object = describe_program();
    bool has_grown = object.dlpi_adds != settled_at;
    size_t sure = settled, index = 0;
    for (const struct link_map *map = first; map; map = map->l_next, index++) {
        if (index >= sure && !(has_grown && is_mapped(map) && is_mapped((void *)map->l_addr)))
            break;
        if (index > 0) {
            const ElfW(Ehdr) *header = (const void *)map->l_addr;
            object = (struct dl_phdr_info){map->l_addr, map->l_name,
                                           (const void *)(map->l_addr + header->e_phoff),
                                           header->e_phnum, object.dlpi_adds};
        }
        if (visit(&(weft__module){object.dlpi_name, object.dlpi_adds + 1, &object}, arg))
            return map;
    }
    return NULL;
}

bool weft__modules_visit(bool (*visit)(const weft__module *module, void *arg), void *arg) {
    return search(visit, arg);
}

void weft__modules_hold(void (*fn)(void *arg), void *arg) {
    count_settled();
    fn(arg);
}

static bool contains(const weft__module *module, void *address) {
    return weft__module_contains(module, address);
}

const void *weft__module_at(const void *address) { return search(contains, (void *)address); }

/* *address becomes the index. */
static bool find_index(const weft__module *module, void *address) {
    if (!weft__module_contains(module, *(void **)address)) return false;
    *(uintptr_t *)address = weft__elf_unwind_index(module);
    return true;
}

uintptr_t weft__module_unwind_index(uintptr_t address) {
    return search(find_index, &address) ? address : 0;
}

const void *const *weft__modules_growth_flag(void) {
    find_list();
    const struct link_map *last = first;
    for (size_t index = 1; index < settled; index++) last = last->l_next;
    return (const void *const *)&last->l_next;
}
