/* Inspecting images. A cubin is an ELF file, whose sections are read here. A fatbin is a header
 * that gives its size, followed by images that may be compressed, so only the header is read. PTX
 * is searched as text. */
#include "cuda_ctx/compiler/image.h"
#include <assert.h>
#include <stdint.h>
#include <string.h>
#include <weft/error.h>

/* ELF64, with the names that the System V ABI gives. A cubin is ELF on every system. */
static const char ELF_MAGIC[] = "\177ELF";

enum { EI_CLASS = 4, ELFCLASS64 = 2, PROGRAM_HEADER_SIZE = 56 };
enum { SHT_PROGBITS = 1, SHT_STRTAB = 3, SHT_LOPROC = 0x70000000 };

typedef struct elf_header {
    unsigned char e_ident[16];
    uint16_t e_type, e_machine;
    uint32_t e_version;
    uint64_t e_entry, e_phoff, e_shoff;
    uint32_t e_flags;
    uint16_t e_ehsize, e_phentsize, e_phnum, e_shentsize, e_shnum, e_shstrndx;
} elf_header;

typedef struct elf_section {
    uint32_t sh_name, sh_type;
    uint64_t sh_flags, sh_addr, sh_offset, sh_size;
    uint32_t sh_link, sh_info;
    uint64_t sh_addralign, sh_entsize;
} elf_section;

static_assert(sizeof(elf_header) == 64 && sizeof(elf_section) == 64, "as in the file");

static const uint32_t FATBIN_MAGIC = 0xba55ed50;

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} fatbin_header;

static bool is_cubin(const char *image) {
    return strncmp(image, ELF_MAGIC, strlen(ELF_MAGIC)) == 0;
}

static bool is_fatbin(const char *image) {
    return strncmp(image, (const char *)&FATBIN_MAGIC, sizeof FATBIN_MAGIC) == 0;
}

static bool fits(uint64_t offset, uint64_t length, size_t size) {
    return offset <= size && length <= size - offset;
}

static elf_section section_of(const char *image, size_t index) {
    elf_section section;
    memcpy(&section, image + ((const elf_header *)image)->e_shoff + index * sizeof section,
           sizeof section);
    return section;
}

/* Checks the bounds only of sections that hold code or are read here. Other types of section may
 * have a size but take no room in the file. */
static bool is_whole_cubin(const char *image, size_t size) {
    const elf_header *header = (const elf_header *)image;
    if (size < sizeof *header || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_shstrndx >= header->e_shnum ||
        !fits(header->e_shoff, header->e_shnum * sizeof(elf_section), size) ||
        !fits(header->e_phoff, header->e_phnum * (size_t)PROGRAM_HEADER_SIZE, size))
        return false;
    elf_section names = section_of(image, header->e_shstrndx);
    for (size_t index = 0; index < header->e_shnum; index++) {
        elf_section each = section_of(image, index);
        bool in_file = each.sh_type == SHT_PROGBITS || each.sh_type == SHT_STRTAB ||
                       each.sh_type == SHT_LOPROC;
        if (each.sh_name > names.sh_size || (in_file && !fits(each.sh_offset, each.sh_size, size)))
            return false;
    }
    return fits(names.sh_offset, names.sh_size, size);
}

static bool is_whole_fatbin(const char *image, size_t size) {
    const fatbin_header *header = (const fatbin_header *)image;
    return size >= sizeof *header && fits(header->header_size, header->size, size);
}

int weft__image_check(const char *image, size_t size) {
    if (is_cubin(image) && !is_whole_cubin(image, size))
        return weft_fail(WEFT_EINVAL, "the cubin of %zu bytes is damaged or cut short", size);
    if (is_fatbin(image) && !is_whole_fatbin(image, size))
        return weft_fail(WEFT_EINVAL, "the fatbin of %zu bytes is damaged or cut short", size);
    if (is_cubin(image) || is_fatbin(image) || strstr(image, ".version")) return 0;
    return weft_fail(WEFT_EINVAL, "the image is not PTX, a cubin or a fatbin%s",
                     strncmp(image, "\x1f\x8b", 2) == 0 ? ", but is compressed with gzip"
                     : strstr(image, "__global__")      ? "; CUDA C is for weft_gpu_kernel_get"
                                                        : "");
}

/* ---- Output. ---- */

/* The text may contain zeros. */
static bool contains(const char *text, size_t size, const char *word) {
    size_t length = strlen(word);
    const char *end = text + size;
    for (; (text = memchr(text, *word, (size_t)(end - text))); text++)
        if ((size_t)(end - text) >= length && memcmp(text, word, length) == 0) return true;
    return false;
}

static bool names_print_function(const char *text, size_t size) {
    return contains(text, size, "vprintf") || contains(text, size, "__assertfail");
}

/* A cubin imports vprintf and __assertfail by name, so its string tables are searched. A fatbin may
 * be compressed, so it is assumed to print. */
bool weft__image_may_print(const char *image) {
    if (is_fatbin(image)) return true;
    if (!is_cubin(image)) return names_print_function(image, strlen(image));
    for (size_t index = 0; index < ((const elf_header *)image)->e_shnum; index++) {
        elf_section each = section_of(image, index);
        if (each.sh_type == SHT_STRTAB &&
            names_print_function(image + each.sh_offset, each.sh_size))
            return true;
    }
    return false;
}

/* ---- Parameters. ---- */

/* Counts the parameters in a kernel's .nv.info section, which is a list of attributes in a format
 * that NVIDIA does not document. If the list has a total size of parameters but no parameter, or
 * the reverse, the format has changed and the result is -1. */
static int count_attributes(const unsigned char *at, size_t size) {
    enum { HEADER = 4, SIZED = 4, PARAMETER = 0x17, LARGE_PARAMETER = 0x45, TOTAL_SIZE = 0x19 };
    int count = 0;
    bool has_total_size = false;
    for (size_t step; size >= HEADER; at += step, size -= step) {
        step = HEADER + (at[0] == SIZED ? at[2] | (size_t)at[3] << 8 : 0);
        if (step > size) return -1;
        count += at[1] == PARAMETER || at[1] == LARGE_PARAMETER;
        has_total_size |= at[1] == TOTAL_SIZE;
    }
    return has_total_size == (count > 0) ? count : -1;
}

static int count_in_cubin(const char *image, const char *name) {
    static const char prefix[] = ".nv.info.";
    const elf_header *header = (const elf_header *)image;
    const char *names = image + section_of(image, header->e_shstrndx).sh_offset;
    for (size_t index = 0; index < header->e_shnum; index++) {
        elf_section each = section_of(image, index);
        const char *title = names + each.sh_name;
        if (each.sh_type == SHT_LOPROC && strncmp(title, prefix, strlen(prefix)) == 0 &&
            strcmp(title + strlen(prefix), name) == 0)
            return count_attributes((const unsigned char *)image + each.sh_offset, each.sh_size);
    }
    return -1;
}

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

/* Trusts only a declaration such as compilers write: the only .entry of that name, with no comment
 * in its parameter list. */
static int count_in_ptx(const char *text, const char *name) {
    const char *list = NULL;
    while ((text = strstr(text, ".entry"))) {
        text = skip_spaces(text + strlen(".entry"));
        if (strncmp(text, name, strlen(name)) != 0 || *skip_spaces(text + strlen(name)) != '(')
            continue;
        if (list) return -1;
        list = text;
    }
    const char *end = list ? list + strcspn(list, ")/") : "";
    if (*end != ')') return -1;
    int count = 0;
    for (; (list = strstr(list, ".param")) && list < end; list++) count++;
    return count;
}

int weft__image_parameter_count(const char *image, const char *name) {
    if (is_fatbin(image)) return -1;
    return is_cubin(image) ? count_in_cubin(image, name) : count_in_ptx(image, name);
}
