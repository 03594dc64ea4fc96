/* Symbols on Linux. Names come from the symbol table of the ELF file on disk, because dladdr knows
 * no static function and waits for the loader's lock. The module may be unloaded at any moment, so
 * its memory is read only through the probe. */
#include "base/os/module.h"
#include "base/os/pages.h"
#include "base/os/symbol.h"
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static const char PROGRAM[] = "/proc/self/exe";

static bool read_at(int file, void *copy, size_t size, uint64_t offset) {
    return pread(file, copy, size, (off_t)offset) == (ssize_t)size;
}

static bool read_section(int file, const Elf64_Ehdr *header, unsigned index, Elf64_Shdr *section) {
    return read_at(file, section, sizeof *section, header->e_shoff + index * sizeof *section);
}

/* Whether a note on disk differs from the loaded one. A file that was rebuilt after it was loaded
 * has a different build ID, and its symbols would be wrong. */
static bool note_differs(int file, const Elf64_Shdr *note, weft__probe *probe, uintptr_t bias) {
    char on_disk[64], loaded[sizeof on_disk];
    size_t size = note->sh_size < sizeof on_disk ? note->sh_size : sizeof on_disk;
    return !read_at(file, on_disk, size, note->sh_offset) ||
           !weft__probe_read(probe, bias + note->sh_addr, loaded, size) ||
           memcmp(on_disk, loaded, size) != 0;
}

/* Finds the full symbol table, or else the dynamic one, which a stripped file still has. */
static bool find_table(int file, weft__probe *probe, uintptr_t bias, Elf64_Shdr *table,
                       Elf64_Shdr *names) {
    Elf64_Ehdr header;
    if (!read_at(file, &header, sizeof header, 0)) return false;
    table->sh_type = SHT_NULL;
    for (unsigned index = 0; index < header.e_shnum; index++) {
        Elf64_Shdr section;
        if (!read_section(file, &header, index, &section)) return false;
        bool is_note = section.sh_type == SHT_NOTE && (section.sh_flags & SHF_ALLOC);
        if (is_note && note_differs(file, &section, probe, bias)) return false;
        if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !table->sh_type))
            *table = section;
    }
    return table->sh_type && read_section(file, &header, table->sh_link, names);
}

/* The string-table offset of the name of the function or variable at symbol->offset, or 0. */
static uint32_t find_name(int file, const Elf64_Shdr *table, weft__symbol *symbol) {
    Elf64_Sym symbols[256];
    for (uint64_t at = 0; at < table->sh_size; at += sizeof symbols) {
        size_t size = table->sh_size - at < sizeof symbols ? table->sh_size - at : sizeof symbols;
        if (!read_at(file, symbols, size, table->sh_offset + at)) return 0;
        for (const Elf64_Sym *each = symbols; each < symbols + size / sizeof *each; each++) {
            int type = ELF64_ST_TYPE(each->st_info);
            if (type != STT_FUNC && type != STT_OBJECT) continue;
            if (symbol->offset - each->st_value < each->st_size) {
                symbol->rest = each->st_value + each->st_size - symbol->offset;
                return each->st_name;
            }
            uintptr_t ahead = each->st_value - symbol->offset;
            if (ahead > 0 && ahead < symbol->rest) symbol->rest = ahead;
        }
    }
    return 0;
}

static void read_name(const char *path, weft__probe *probe, uintptr_t bias, weft__symbol *symbol) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return;
    Elf64_Shdr table, names;
    bool found = find_table(file, probe, bias, &table, &names);
    uint32_t name = found ? find_name(file, &table, symbol) : 0;
    size_t room = sizeof symbol->name - 1;
    if (name && pread(file, symbol->name, room, (off_t)(names.sh_offset + name)) < 0)
        symbol->name[0] = '\0';
    close(file);
}

void weft__symbol_find(weft__probe *probe, uintptr_t address, weft__symbol *symbol) {
    *symbol =
        (weft__symbol){.offset = address, .rest = weft__page_size() - address % weft__page_size()};
    uintptr_t module = (uintptr_t)weft__module_at((const void *)address);
    struct link_map map;
    if (!weft__probe_read(probe, module, &map, sizeof map)) return;
    symbol->offset -= map.l_addr;
    size_t room = sizeof symbol->file - 1;
    for (size_t at = 0; at < room; at++)
        if (!weft__probe_read(probe, (uintptr_t)map.l_name + at, &symbol->file[at], 1) ||
            !symbol->file[at])
            break;
    bool is_program = !map.l_prev;
    if (is_program && readlink(PROGRAM, memset(symbol->file, 0, room), room) < 0) return;
    read_name(is_program ? PROGRAM : symbol->file, probe, map.l_addr, symbol);
}
