/* The list of loaded objects, as glibc shows it to debuggers. */
#include "base/os/module.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "base/runtime/subsystem.h"
#include "base/util/sanitizer.h"
#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>
#include <weft/runtime.h>

/* ---- The loader's lock. glibc holds it during dl_iterate_phdr, and takes it to list a new object
 * and to unmap an old one. It is recursive. But if another thread has it at a fork, it stays taken
 * in the child for good. Nothing can change the list then, so the list is read without the lock.
 * The lock cannot be tried, so a thread is sent to take it, and is waited for only for a while. */

enum { LOCK_WORKS, LOCK_UNTESTED, TESTER_STARTING, TESTER_WAITS, LOCK_IS_LOST };

static _Atomic uint32_t lock_state;
static const struct link_map *half_unloaded; /* unmapped, and still listed, at the fork */

static int stop_at_once(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    return 1;
}

static void set_lock_state(uint32_t state) {
    lock_state = state;
    weft__futex_wake(&lock_state, INT32_MAX);
}

static void *take_lock(void *unused) {
    set_lock_state(TESTER_WAITS);
    dl_iterate_phdr(stop_at_once, NULL);
    set_lock_state(LOCK_WORKS);
    return unused;
}

static void start_test(void) {
    pthread_t tester;
    if (weft__hidden_thread_start(&tester, take_lock, NULL) == 0)
        pthread_detach(tester);
    else
        set_lock_state(LOCK_WORKS);
}

static bool is_lock_lost(void) {
    enum { LONGEST_WAIT_NS = 1000000000 };
    if (atomic_compare_exchange_strong(&lock_state, &(uint32_t){LOCK_UNTESTED}, TESTER_STARTING))
        start_test();
    while (lock_state == TESTER_STARTING)
        weft__futex_wait(&lock_state, TESTER_STARTING, WEFT_FOREVER);
    uint64_t deadline = weft_now() + LONGEST_WAIT_NS;
    while (lock_state == TESTER_WAITS)
        if (!weft__futex_wait(&lock_state, TESTER_WAITS, deadline))
            atomic_compare_exchange_strong(&lock_state, &(uint32_t){TESTER_WAITS}, LOCK_IS_LOST);
    return lock_state == LOCK_IS_LOST;
}

/* False for an object that was still being loaded at the fork, none of whose code has run. */
static bool describe(const struct link_map *map, struct dl_phdr_info *object) {
    *object = (struct dl_phdr_info){map->l_addr, map->l_name, .dlpi_adds = 1};
    struct dl_find_object found;
    if (!map->l_prev) {
        object->dlpi_phdr = (const ElfW(Phdr) *)getauxval(AT_PHDR);
        object->dlpi_phnum = getauxval(AT_PHNUM);
    } else if (map != half_unloaded && _dl_find_object(map->l_ld, &found) == 0) {
        const ElfW(Ehdr) *header = found.dlfo_map_start;
        object->dlpi_phdr = (const void *)((const char *)header + header->e_phoff);
        object->dlpi_phnum = header->e_phnum;
    }
    return object->dlpi_phdr;
}

int weft__loader_visit(weft__loader_visitor *visit, void *arg) {
    if (lock_state == LOCK_WORKS || !is_lock_lost()) return dl_iterate_phdr(visit, arg);
    int result = 0;
    struct dl_phdr_info object;
    for (const struct link_map *map = _r_debug.r_map; map && !result; map = map->l_next)
        if (describe(map, &object)) result = visit(&object, sizeof object, arg);
    return result;
}

typedef struct held_call {
    void (*fn)(void *arg);
    void *arg;
} held_call;

static int call_once(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)object, (void)size;
    const held_call *call = arg;
    call->fn(call->arg);
    return 1;
}

void weft__loader_hold(void (*fn)(void *arg), void *arg) {
    weft__loader_visit(call_once, &(held_call){fn, arg});
}

/* ThreadSanitizer allows no new thread in the child of a process that had several. */
static void distrust_lock(void) {
    if (WEFT__TSAN || __libc_single_threaded) return;
    lock_state = LOCK_UNTESTED;
    size_t page = weft__page_size();
    for (const struct link_map *map = _r_debug.r_map; map && _r_debug.r_state == RT_DELETE;
         map = map->l_next)
        if (!weft__pages_are_mapped((void *)((uintptr_t)map->l_ld & -page), page))
            half_unloaded = map;
}

WEFT__ATFORK(.child = distrust_lock)

/* ---- Which libraries stay. ---- */

void weft__loader_keep(const void *address) {
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) == 0 && *object.dlfo_link_map->l_name)
        dlopen(object.dlfo_link_map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* What an entry of the dynamic section points at, or NULL. The loader adds the bias to such an
 * address only where the section is writable. */
static const void *table_of(uintptr_t bias, const ElfW(Dyn) * dynamic, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < bias ? bias : 0));
    return NULL;
}

bool weft__loader_needs(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *prefix) {
    const char *strings = table_of(bias, dynamic, DT_STRTAB);
    if (!strings) return false;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED) continue;
        const char *needed = weft__loader_file_name(strings + entry->d_un.d_val);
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

/* ---- Exported functions. ---- */

/* The GNU hash table: this header, a Bloom filter, the buckets, and then a hash for each symbol
 * from `first_symbol` on. A bucket holds its first symbol's index, and its last has an odd hash. */
typedef struct hash_table {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    ElfW(Addr) filter[];
} hash_table;

static const ElfW(Sym) * find_symbol(const struct link_map *map, const char *name) {
    const hash_table *table = table_of(map->l_addr, map->l_ld, DT_GNU_HASH);
    const ElfW(Sym) *symbols = table_of(map->l_addr, map->l_ld, DT_SYMTAB);
    const char *strings = table_of(map->l_addr, map->l_ld, DT_STRTAB);
    if (!table || !symbols || !strings) return NULL;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    const uint32_t *hashes = buckets + table->bucket_count;
    for (uint32_t index = buckets[hash % table->bucket_count]; index != 0; index++) {
        if (strcmp(strings + symbols[index].st_name, name) == 0) return &symbols[index];
        if (hashes[index - table->first_symbol] & 1) break;
    }
    return NULL;
}

/* _dl_find_object knows an object only once it has been relocated. */
void *weft__loader_function(const struct dl_phdr_info *object, const char *name) {
    struct dl_find_object found;
    if (_dl_find_object((void *)object->dlpi_phdr, &found) != 0) return NULL;
    const ElfW(Sym) *symbol = find_symbol(found.dlfo_link_map, name);
    return symbol && symbol->st_shndx != SHN_UNDEF ? (void *)(object->dlpi_addr + symbol->st_value)
                                                   : NULL;
}
