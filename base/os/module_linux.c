/* Modules on Linux. This is the library's one reader of loaded ELF objects: their program headers,
 * notes and dynamic sections. loader_glibc.c and loader_musl.c list the objects. */
#include "base/os/module_linux.h"
#include "base/os/file.h"
#include <dlfcn.h>
#include <string.h>

/* ---- Program headers. ---- */

typedef struct segment {
    const char *begin, *end;
    const ElfW(Phdr) * header; /* NULL after the last */
} segment;

/* The module's next segment of that type. Pass a zeroed `previous` to get the first. */
static segment next_segment(const weft__module *module, ElfW(Word) type, segment previous) {
    const struct dl_phdr_info *object = module->record;
    const ElfW(Phdr) *header = previous.header ? previous.header + 1 : object->dlpi_phdr;
    for (; header < object->dlpi_phdr + object->dlpi_phnum; header++) {
        if (header->p_type != type) continue;
        const char *begin = (const char *)(object->dlpi_addr + header->p_vaddr);
        return (segment){begin, begin + header->p_memsz, header};
    }
    return (segment){0};
}

bool weft__module_contains(const weft__module *module, const void *address) {
    for (segment each = {0}; (each = next_segment(module, PT_LOAD, each)).header;)
        if ((const char *)address >= each.begin && (const char *)address < each.end) return true;
    return false;
}

/* Leaves out the RELRO range at the start of a writable segment, which the loader makes read-only
 * before any of the module's code runs. */
void weft__module_visit_data(const weft__module *module,
                             void (*visit)(const void *begin, const void *end)) {
    segment constants = next_segment(module, PT_GNU_RELRO, (segment){0});
    for (segment each = {0}; (each = next_segment(module, PT_LOAD, each)).header;) {
        const char *begin = each.begin == constants.begin ? constants.end : each.begin;
        if ((each.header->p_flags & PF_W) && begin < each.end) visit(begin, each.end);
    }
}

/* It does not force the block's allocation. __tls_get_addr would take a lock that dlopen takes
 * before the one that the caller holds, and could deadlock. */
void *weft__module_thread_locals(const weft__module *module, size_t *size) {
    const struct dl_phdr_info *object = module->record;
    segment locals = next_segment(module, PT_TLS, (segment){0});
    if (!locals.header) return NULL;
    *size = locals.header->p_memsz;
    return object->dlpi_tls_data;
}

/* Copies of Weft find each other by this ELF note, since a statically linked copy may export no
 * symbol. The three numbers are the size of the name, the size of the contents, and the type. */
__asm__(".pushsection .note.weft, \"a\", %note\n"
        ".balign 4\n"
        ".long 5, 0, 1\n"
        ".asciz \"Weft\"\n"
        ".balign 4\n"
        ".popsection");

static bool has_weft_note(segment notes) {
    static const char NAME[] = "Weft";
    size_t alignment = notes.header->p_align == 8 ? 8 : 4;
    for (const char *at = notes.begin; at + sizeof(ElfW(Nhdr)) <= notes.end;) {
        const ElfW(Nhdr) *note = (const void *)at;
        if (note->n_namesz == sizeof NAME && memcmp(note + 1, NAME, sizeof NAME) == 0) return true;
        at += (sizeof *note + note->n_namesz + alignment - 1) & -alignment;
        at += (note->n_descsz + alignment - 1) & -alignment;
    }
    return false;
}

bool weft__module_has_weft(const weft__module *module) {
    for (segment each = {0}; (each = next_segment(module, PT_NOTE, each)).header;)
        if (has_weft_note(each)) return true;
    return false;
}

/* ---- Dynamic sections. ---- */

/* The address in the dynamic entry with that tag, or NULL. The loader has already added the load
 * bias to the address only if the dynamic section is writable. */
static const void *table_of(uintptr_t bias, const ElfW(Dyn) * dynamic, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < bias ? bias : 0));
    return NULL;
}

bool weft__elf_needs(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *prefix) {
    const char *strings = table_of(bias, dynamic, DT_STRTAB);
    if (!strings) return false;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED) continue;
        const char *needed = weft__path_file_name(strings + entry->d_un.d_val);
        if (strncmp(needed, prefix, strlen(prefix)) == 0) return true;
    }
    return false;
}

bool weft__module_needs_weft(const weft__module *module) {
    const struct dl_phdr_info *object = module->record;
    const void *dynamic = next_segment(module, PT_DYNAMIC, (segment){0}).begin;
    return weft__elf_needs(object->dlpi_addr, dynamic, "libweft.so");
}

uintptr_t weft__elf_unwind_index(const weft__module *module) {
    return (uintptr_t)next_segment(module, PT_GNU_EH_FRAME, (segment){0}).begin;
}

/* The GNU hash table: this header, a Bloom filter, the buckets, and then a hash for each symbol
 * from `first_symbol` on. A bucket holds the index of its chain's first symbol. The last symbol of
 * a chain has the low bit of its hash set. */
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

/* weft__module_at knows an object only once it has been relocated. */
void *weft__module_function(const weft__module *module, const char *name) {
    const struct link_map *map = weft__module_at(next_segment(module, PT_LOAD, (segment){0}).begin);
    const ElfW(Sym) *symbol = map ? find_symbol(map, name) : NULL;
    return symbol && symbol->st_shndx != SHN_UNDEF ? (void *)(map->l_addr + symbol->st_value)
                                                   : NULL;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ ABI's name */
extern __attribute__((weak)) void *__cxa_get_globals(void);

void *weft__modules_cxx_getter(void) { return (void *)__cxa_get_globals; }

/* ---- Keeping modules loaded. ---- */

static void *pin(const char *path) { return dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE); }

void weft__module_keep(const void *address) {
    const struct link_map *map = weft__module_at(address);
    if (map && *map->l_name) pin(map->l_name);
}

void *weft__module_keep_and_find(const char *path, const char *name) {
    void *handle = pin(path);
    return handle ? dlsym(handle, name) : NULL;
}

bool weft__is_in_shared_weft(const void *address) {
    const struct link_map *map = weft__module_at(address);
    return map && strstr(map->l_name, "libweft.so");
}
