/* Modules on Windows.
 *
 * The loader holds its own lock while it runs each DllMain, and those may use Weft. So this file
 * keeps its own list, which the loader's notifications update under `lock`. The notification of an
 * unload comes before the module is unmapped, and so waits for any visit. */
#include "base/os/module_windows.h"
#include "base/os/once.h"
#include "base/os/thread.h"
#include <psapi.h>
#include <stdlib.h>
#include <winternl.h>

/* From Microsoft's documentation of LdrRegisterDllNotification, which no header declares. */
typedef struct notification {
    ULONG flags;
    const UNICODE_STRING *path, *name;
    void *base;
    ULONG size;
} notification;
typedef void CALLBACK notifier(ULONG reason, const notification *about, void *arg);
typedef LONG NTAPI notifier_adder(ULONG flags, notifier *fn, void *arg, void **cookie);
enum { LOADED = 1 };

static CRITICAL_SECTION lock;       /* recursive; guards changes of the next three */
static weft__image *_Atomic images; /* the program first; any thread may walk it with no lock */
static uint64_t loads;
static const void *has_grown;

/* ---- The list. ---- */

static weft__image *new_image(const char *path) {
    weft__wide_path wide;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, WEFT__PATH_SIZE)) return NULL;
    for (wchar_t *slash = wide; (slash = wcschr(slash, '/'));) *slash = '\\';
    const wchar_t *prefix = wide[0] == '\\' ? L"\\??\\UNC" : L"\\??\\";
    size_t wide_size = (wcslen(prefix) + wcslen(wide) + 1) * sizeof *wide, size = strlen(path) + 1;
    weft__image *image = calloc(1, sizeof *image + wide_size + size);
    if (!image) return NULL;
    wcscat(wcscpy(image->kernel_path, prefix), wide + (wide[0] == '\\'));
    image->path = memcpy((char *)image->kernel_path + wide_size, path, size);
    return image;
}

/* Under the lock. A module that is missing from the list might hold roots, so a lack of memory for
 * it cannot be survived. */
static void note_loaded(const char *base, const wchar_t *wide_path) {
    char path[WEFT__PATH_SIZE];
    if (!weft__path_narrow(path, wide_path)) strcpy(path, "?");
    weft__image *_Atomic *link = &images, *image;
    while ((image = *link) && image->base != base &&
           (image->base || strcmp(image->path, path) != 0))
        link = &image->next;
    if (!image && !(image = new_image(path))) {
        static const char MESSAGE[] = "weft: out of memory for the list of modules\n";
        weft__write_standard_error(MESSAGE, sizeof MESSAGE - 1);
        abort();
    }
    image->size = weft__image_headers(base)->OptionalHeader.SizeOfImage;
    image->base = base;
    *link = image;
    loads++;
}

static void CALLBACK on_notification(ULONG reason, const notification *about, void *unused) {
    (void)unused;
    EnterCriticalSection(&lock);
    if (reason == LOADED) {
        note_loaded(about->base, about->path->Buffer);
        has_grown = &has_grown;
    }
    for (weft__image *each = images; each && reason != LOADED; each = each->next)
        if (each->base == about->base) each->base = NULL;
    LeaveCriticalSection(&lock);
}

/* The reference keeps the module from being unloaded between the listing and the note. */
static void note_if_loaded(HMODULE listed) {
    HMODULE module;
    weft__wide_path path = L"";
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (wchar_t *)listed, &module))
        return;
    GetModuleFileNameW(module, path, WEFT__PATH_SIZE);
    EnterCriticalSection(&lock);
    note_loaded((const char *)module, path);
    LeaveCriticalSection(&lock);
    FreeLibrary(module);
}

/* The loader and the C library are given pointers into Weft, so its module must stay loaded. */
static void start_listing(void) {
    enum { MOST_AT_START = 2048 };
    static HMODULE listed[MOST_AT_START];
    InitializeCriticalSection(&lock);
    weft__module_keep(listed);
    note_if_loaded(GetModuleHandleW(NULL));
    notifier_adder *add = (notifier_adder *)(void *)GetProcAddress(GetModuleHandleW(L"ntdll.dll"),
                                                                   "LdrRegisterDllNotification");
    add(0, on_notification, NULL, &(void *){NULL});
    K32EnumProcessModules(GetCurrentProcess(), listed, sizeof listed, &(DWORD){0});
    for (size_t index = 0; index < MOST_AT_START && listed[index]; index++)
        note_if_loaded(listed[index]);
}

/* Another constructor may need the list before this one has run. */
__attribute__((constructor(101))) static void start_once(void) {
    static weft__once once;
    weft__once_run(&once, start_listing);
}

bool weft__modules_visit(bool (*visit)(const weft__module *module, void *arg), void *arg) {
    start_once();
    EnterCriticalSection(&lock);
    const weft__image *each = images;
    while (each && !(each->base &&
                     visit(&(weft__module){each == images ? "" : each->path, loads, each}, arg)))
        each = each->next;
    LeaveCriticalSection(&lock);
    return each;
}

void weft__modules_hold(void (*fn)(void *arg), void *arg) {
    EnterCriticalSection(&lock);
    fn(arg);
    LeaveCriticalSection(&lock);
}

static bool contains(const weft__image *image, const void *address) {
    const char *base = image->base;
    return base && (uintptr_t)address - (uintptr_t)base < image->size;
}

const void *weft__module_at(const void *address) {
    const weft__image *each = images;
    while (each && !contains(each, address)) each = each->next;
    return each;
}

const void *const *weft__modules_growth_flag(void) { return &has_grown; }

static bool is_weft_dll(const char *name) { return _stricmp(name, "weft.dll") == 0; }

bool weft__is_in_shared_weft(const void *address) {
    const weft__image *image = weft__module_at(address);
    return image && is_weft_dll(weft__path_file_name(image->path));
}

/* ---- Reading a module that is being visited. ---- */

static const char *base_of(const weft__module *module) {
    return ((const weft__image *)module->record)->base;
}

/* NULL if the module has no such directory. */
static const void *directory_of(const char *base, int which) {
    DWORD offset = weft__image_headers(base)->OptionalHeader.DataDirectory[which].VirtualAddress;
    return offset ? base + offset : NULL;
}

/* The section with that index, or NULL past the last. */
static const IMAGE_SECTION_HEADER *section_of(const char *base, int index) {
    const IMAGE_NT_HEADERS *headers = weft__image_headers(base);
    return index < headers->FileHeader.NumberOfSections ? IMAGE_FIRST_SECTION(headers) + index
                                                        : NULL;
}

bool weft__module_contains(const weft__module *module, const void *address) {
    return contains(module->record, address);
}

void weft__module_visit_data(const weft__module *module,
                             void (*visit)(const void *begin, const void *end)) {
    const char *base = base_of(module);
    const IMAGE_SECTION_HEADER *each;
    for (int index = 0; (each = section_of(base, index)); index++)
        if (each->Characteristics & IMAGE_SCN_MEM_WRITE)
            visit(base + each->VirtualAddress,
                  base + each->VirtualAddress + each->Misc.VirtualSize);
}

/* Only ThreadSanitizer needs them, and it has no port to Windows. */
void *weft__module_thread_locals(const weft__module *module, size_t *size) {
    (void)module, (void)size;
    return NULL;
}

/* Copies of Weft find each other by this section, since a static copy exports no symbol. */
__attribute__((used, section(".weft"))) static const char mark = 1;

static const void *find_section(const weft__module *module, const char *name) {
    const IMAGE_SECTION_HEADER *each;
    for (int index = 0; (each = section_of(base_of(module), index)); index++)
        if (strncmp((const char *)each->Name, name, sizeof each->Name) == 0)
            return base_of(module) + each->VirtualAddress;
    return NULL;
}

bool weft__module_has_weft(const weft__module *module) { return find_section(module, ".weft"); }

/* <weft/api.h> makes that section. The module must then stay loaded. */
static bool find_getter(const weft__module *module, void *getter) {
    void *const *section = find_section(module, ".weftcxx");
    if (section) *(void **)getter = *section;
    return section;
}

void *weft__modules_cxx_getter(void) {
    void *getter = NULL;
    if (weft__modules_visit(find_getter, &getter)) weft__module_keep(getter);
    return getter;
}

bool weft__module_needs_weft(const weft__module *module) {
    const char *base = base_of(module);
    const IMAGE_IMPORT_DESCRIPTOR *each = directory_of(base, IMAGE_DIRECTORY_ENTRY_IMPORT);
    for (; each && each->Name; each++)
        if (is_weft_dll(base + each->Name)) return true;
    return false;
}

void *weft__module_function(const weft__module *module, const char *name) {
    const char *base = base_of(module);
    const IMAGE_EXPORT_DIRECTORY *exports = directory_of(base, IMAGE_DIRECTORY_ENTRY_EXPORT);
    if (!exports) return NULL;
    const DWORD *names = (const DWORD *)(base + exports->AddressOfNames);
    const WORD *ordinals = (const WORD *)(base + exports->AddressOfNameOrdinals);
    const DWORD *functions = (const DWORD *)(base + exports->AddressOfFunctions);
    for (DWORD index = 0; index < exports->NumberOfNames; index++)
        if (strcmp(base + names[index], name) == 0)
            return (void *)(base + functions[ordinals[index]]);
    return NULL;
}

/* ---- Keeping modules loaded. ---- */

void weft__module_keep(const void *address) {
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       address, &(HMODULE){NULL});
}

void *weft__module_keep_and_find(const char *path, const char *name) {
    weft__wide_path wide;
    HMODULE module;
    if (!weft__path_widen(wide, path)) return NULL;
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, wide, &module)) return NULL;
    return (void *)GetProcAddress(module, name);
}
