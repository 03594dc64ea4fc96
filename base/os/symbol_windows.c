/* Symbols on Windows. Names come from the COFF symbol table in the module's file, which MinGW's
 * linker writes unless it is told to strip. The file is opened through ntdll, because CreateFile
 * takes the lock of the process's heap. */
#include "base/os/module_windows.h"
#include "base/os/pages.h"
#include "base/os/symbol.h"
#include <stdio.h>
#include <winternl.h>

static HANDLE open_image(const weft__image *image) {
    UNICODE_STRING path;
    RtlInitUnicodeString(&path, image->kernel_path);
    OBJECT_ATTRIBUTES attributes = {sizeof attributes, .ObjectName = &path,
                                    .Attributes = OBJ_CASE_INSENSITIVE};
    IO_STATUS_BLOCK status;
    HANDLE file;
    return NtOpenFile(&file, FILE_GENERIC_READ, &attributes, &status, FILE_SHARE_VALID_FLAGS,
                      FILE_SYNCHRONOUS_IO_NONALERT) == 0
               ? file
               : NULL;
}

/* Returns how many bytes it has read. */
static DWORD read_at(HANDLE file, void *copy, DWORD size, DWORD offset) {
    DWORD count;
    return ReadFile(file, copy, size, &count, &(OVERLAPPED){.Offset = offset}) ? count : 0;
}

/* The number, from 1, of the section that contains the offset, which becomes relative to it.
 * Returns 0 if there is none. */
static int find_section(weft__probe *probe, uintptr_t first, int count, DWORD *offset) {
    IMAGE_SECTION_HEADER each;
    for (int index = 0; index < count; index++) {
        if (!weft__probe_read(probe, first + index * sizeof each, &each, sizeof each)) break;
        if (*offset - each.VirtualAddress >= each.Misc.VirtualSize) continue;
        *offset -= each.VirtualAddress;
        return index + 1;
    }
    return 0;
}

/* The table also has symbols for sections, for the linker's own marks and for imports' pointers. */
static bool names_function_or_variable(const IMAGE_SYMBOL *entry) {
    if (ISFCN(entry->Type)) return true;
    return entry->NumberOfAuxSymbols == 0 && entry->N.ShortName[0] != '.' &&
           (entry->StorageClass == IMAGE_SYM_CLASS_EXTERNAL ||
            entry->StorageClass == IMAGE_SYM_CLASS_STATIC);
}

/* COFF's symbols have no size, so this finds the last that starts at or before the offset. */
static bool find_entry(HANDLE file, const IMAGE_FILE_HEADER *header, int section, DWORD offset,
                       IMAGE_SYMBOL *best, weft__symbol *symbol) {
    IMAGE_SYMBOL batch[128];
    bool is_found = false;
    for (DWORD next = 0, at; next < header->NumberOfSymbols; next += at) {
        DWORD count = read_at(file, batch, sizeof batch,
                              header->PointerToSymbolTable + next * sizeof *batch) /
                      sizeof *batch;
        if (count == 0) return false;
        for (at = 0; at < count && next + at < header->NumberOfSymbols;
             at += 1 + batch[at].NumberOfAuxSymbols) {
            const IMAGE_SYMBOL *each = &batch[at];
            if (each->SectionNumber != section || !names_function_or_variable(each)) continue;
            if (each->Value > offset) {
                if (each->Value - offset < symbol->rest) symbol->rest = each->Value - offset;
            } else if (!is_found || each->Value > best->Value ||
                       (each->Value == best->Value && !ISFCN(best->Type))) {
                *best = *each;
                is_found = true;
            }
        }
    }
    return is_found;
}

/* A name of more than eight bytes is in the table of strings, which follows that of the symbols. */
static void read_name(HANDLE file, const IMAGE_FILE_HEADER *header, const IMAGE_SYMBOL *entry,
                      weft__symbol *symbol) {
    DWORD strings = header->PointerToSymbolTable + header->NumberOfSymbols * sizeof *entry;
    if (entry->N.Name.Short)
        memcpy(symbol->name, entry->N.ShortName, sizeof entry->N.ShortName);
    else
        read_at(file, symbol->name, sizeof symbol->name - 1, strings + entry->N.Name.Long);
}

void weft__symbol_find(weft__probe *probe, uintptr_t address, weft__symbol *symbol) {
    *symbol =
        (weft__symbol){.offset = address, .rest = weft__page_size() - address % weft__page_size()};
    const weft__image *image = weft__module_at((const void *)address);
    IMAGE_NT_HEADERS headers;
    uintptr_t base = image ? (uintptr_t)image->base : 0;
    uintptr_t sections = weft__image_read_headers(probe, base, &headers);
    if (!sections) return;
    symbol->offset -= base;
    snprintf(symbol->file, sizeof symbol->file, "%s", image->path);
    DWORD offset = (DWORD)symbol->offset;
    int section = find_section(probe, sections, headers.FileHeader.NumberOfSections, &offset);
    HANDLE file = section && headers.FileHeader.NumberOfSymbols ? open_image(image) : NULL;
    if (!file) return;
    IMAGE_SYMBOL entry = {0};
    if (find_entry(file, &headers.FileHeader, section, offset, &entry, symbol))
        read_name(file, &headers.FileHeader, &entry, symbol);
    CloseHandle(file);
}
