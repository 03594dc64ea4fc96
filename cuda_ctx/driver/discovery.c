/* Finding NVIDIA's libraries, by the names in names.h.
 *
 * The driver is looked for only on the loader's path. cuBLAS and NVRTC are looked for among the
 * libraries already loaded, then under CUDA_PATH, on the loader's path, and in the default toolkit.
 * In each place the newest major version that the driver can run is tried first. */
#include "cuda_ctx/driver/discovery.h"
#include "base/os/system.h"
#include "base/runtime/log.h"
#include "cuda_ctx/driver/names.h"
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

typedef struct search {
    weft__cu_library_name name;
    int newest;
    int capability; /* of the oldest GPU, or 0 */
    bool (*supports)(weft__library *library, int major, int capability);
    weft__library *fallback; /* the first that opened, but does not support that GPU */
    char reasons[2000];      /* why each file was refused */
} search;

static weft__library *try_file(search *self, const char *name) {
    const char *outcome = "opened";
    weft__library *library = weft__library_open(name, &outcome);
    weft__log(WEFT__LOG_DEBUG, "tried %s%s: %s", name,
              strchr(name, '/') ? "" : " on the loader's path", outcome);
    size_t used = strlen(self->reasons);
    snprintf(self->reasons + used, sizeof self->reasons - used, "%s%s", used ? "; " : "", outcome);
    return library;
}

bool weft__cu_driver_is_absent(void) {
    const char *reason;
    return weft__libraries_can_load() && !weft__library_open(weft__cu_names.driver, &reason) &&
           weft__library_was_absent(weft__cu_names.driver, reason);
}

int weft__cu_open_driver(weft__library **library, int *version) {
    if (!weft__libraries_can_load())
        return weft_fail(WEFT_ENOGPU, "a program linked with -static cannot use the NVIDIA driver");
    search driver = {0};
    *library = try_file(&driver, weft__cu_names.driver);
    if (!*library && !weft__library_was_absent(weft__cu_names.driver, driver.reasons))
        return weft_fail(WEFT_ENOGPU, "the NVIDIA driver does not load (%s)", driver.reasons);
    if (!*library)
        return weft_fail(WEFT_ENOGPU, "no NVIDIA driver on the loader's path (%s)", driver.reasons);
    __typeof__(weft__cu.cuDriverGetVersion) get_version =
        weft__library_function(*library, "cuDriverGetVersion");
    if (!get_version)
        return weft_fail(WEFT_ENOGPU, "%s lacks cuDriverGetVersion", weft__cu_names.driver);
    *version = 0;
    if (get_version(version) == WEFT__CU_STUB_LIBRARY)
        return weft_fail(WEFT_ENOGPU, "%s is the CUDA toolkit's stub, not a driver",
                         weft__library_path_of(get_version));
    if (*version < 1000 * OLDEST_CUDA)
        return weft_fail(WEFT_ENOGPU, "the NVIDIA driver %s is for CUDA %d.%d, and Weft needs %d",
                         weft__library_path_of(get_version), *version / 1000, *version % 1000 / 10,
                         OLDEST_CUDA);
    return 0;
}

/* Returns the library if it supports the oldest GPU. Otherwise keeps it as the fallback, if there
 * is none yet, and returns NULL so that the search goes on. */
static weft__library *if_supported(search *self, weft__library *library, const char *name,
                                   int major) {
    if (!library || !self->capability || self->supports(library, major, self->capability))
        return library;
    weft__log(WEFT__LOG_DEBUG, "%s does not support sm_%d", name, self->capability);
    if (!self->fallback) self->fallback = library;
    return NULL;
}

static weft__library *try_folder(search *self, const char *root, const char *subfolder) {
    weft__library *library = NULL;
    for (int major = self->newest; major >= OLDEST_CUDA && !library; major--) {
        char name[WEFT__PATH_SIZE];
        snprintf(name, sizeof name, "%s%s%s%d%s", root, subfolder, self->name.before_major, major,
                 self->name.after_major);
        library = if_supported(self, try_file(self, name), name, major);
    }
    return library;
}

/* Prefers a copy that the process has already loaded. The loader would link a second copy against
 * the first copy's dependencies, which may be of another version. */
static weft__library *find_loaded(search *self) {
    weft__library *library = NULL;
    for (int major = self->newest; major >= OLDEST_CUDA && !library; major--) {
        char name[32];
        snprintf(name, sizeof name, "%s%d%s", self->name.before_major, major,
                 self->name.after_major);
        if (!(library = weft__library_find_loaded(name))) continue;
        weft__log(WEFT__LOG_DEBUG, "%s is already loaded", name);
        library = if_supported(self, library, name, major);
    }
    return library;
}

static int open_library(weft__library **library, const char *title, search self,
                        int driver_version) {
    int major = driver_version / 1000;
    self.newest = major < NEWEST_CUDA ? major : NEWEST_CUDA;
    const char *root = weft__environment("CUDA_PATH");
    const char *const *subfolders = weft__cu_names.subfolders;
    *library = find_loaded(&self);
    if (!*library && root && *root) *library = try_folder(&self, root, subfolders[0]);
    if (!*library && root && *root) *library = try_folder(&self, root, subfolders[1]);
    if (!*library) *library = try_folder(&self, "", "");
    if (!*library && weft__cu_names.default_toolkit)
        *library = try_folder(&self, weft__cu_names.default_toolkit, subfolders[0]);
    if (!*library) *library = self.fallback;
    if (*library) return 0;
    return weft_fail(WEFT_ENOTSUP, "no %s for a CUDA %d driver: install it, or set CUDA_PATH (%s)",
                     title, major, self.reasons);
}

/* cuBLAS has no query for the GPUs that it supports. CUDA 13 dropped those before Turing (7.5). */
static bool blas_supports(weft__library *library, int major, int capability) {
    (void)library;
    return major < 13 || capability >= 75;
}

int weft__cu_open_blas(weft__library **library, int driver_version, int capability) {
    search self = {weft__cu_names.blas, .capability = capability, .supports = blas_supports};
    return open_library(library, "cuBLAS", self, driver_version);
}

int weft__cu_best_architecture(weft__cu_result (*get_count)(int *),
                               weft__cu_result (*get_list)(int *), int capability) {
    int count = 0, best = 0, known[256];
    if (get_count(&count) || count > (int)(sizeof known / sizeof *known) || get_list(known))
        return 0;
    for (int index = 0; index < count; index++)
        if (known[index] <= capability && known[index] > best) best = known[index];
    return best;
}

static bool compiler_supports(weft__library *library, int major, int capability) {
    (void)major;
    weft__cu_result (*get_count)(int *) =
        weft__library_function(library, "nvrtcGetNumSupportedArchs");
    weft__cu_result (*get_list)(int *) = weft__library_function(library, "nvrtcGetSupportedArchs");
    return get_count && get_list && weft__cu_best_architecture(get_count, get_list, capability);
}

/* NVRTC loads its built-in functions only from the loader's path, and does not look in its own
 * folder. So that library is loaded here first, from NVRTC's folder. */
int weft__cu_open_compiler(weft__library **library, int driver_version, int capability) {
    search self = {weft__cu_names.compiler, .capability = capability,
                   .supports = compiler_supports};
    int error = open_library(library, "NVRTC", self, driver_version);
    __typeof__(weft__cu.nvrtcVersion) get_version =
        error ? NULL : weft__library_function(*library, "nvrtcVersion");
    int major, minor;
    if (!get_version || get_version(&major, &minor)) return error;
    const char *file = weft__library_path_of(get_version), *slash = strrchr(file, '/');
    if (!slash) return 0;
    char name[WEFT__PATH_SIZE];
    snprintf(name, sizeof name, "%.*s/%s%d%s%d%s", (int)(slash - file), file,
             weft__cu_names.builtins, major, weft__cu_names.before_minor, minor,
             weft__cu_names.after_minor);
    try_file(&(search){0}, name);
    return 0;
}
