/* libgc's variables, setters and environment, as Weft's settings. */
#include "hosts/libgc/libgc.h"
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int GC_all_interior_pointers = 1, GC_java_finalization = 1, GC_no_dls;
atomic_int libgc_applied_no_dls = -1;

static _Atomic size_t heap_minimum, heap_maximum;
static _Atomic GC_word divisor = 3;
static atomic_bool dont_expand;

static int configure(const char *setting, size_t value) {
    char text[24];
    snprintf(text, sizeof text, "%zu", value);
    return weft_configure(setting, text);
}

/* Whatever these are set to, Weft honours every interior pointer, keeps what finalizers can reach,
 * and handles fork. */
void GC_set_all_interior_pointers(int on) { GC_all_interior_pointers = on != 0; }
int GC_get_all_interior_pointers(void) { return GC_all_interior_pointers; }
void GC_register_displacement(size_t offset) { (void)offset; }
void GC_set_java_finalization(int on) { GC_java_finalization = on; }
void GC_set_handle_fork(int mode) { (void)mode; }

void GC_set_no_dls(int on) { GC_no_dls = on; }

void libgc_apply_no_dls(void) {
    int wanted = GC_no_dls;
    libgc_check(weft_configure("static_roots", wanted ? "linked" : "all"), "GC_no_dls");
    libgc_applied_no_dls = wanted;
}

/* libgc allocates about twice the live data over the divisor between collections, but enlarges its
 * heap in steps that leave more room than that. */
static void apply_growth(void) {
    enum { PERCENT_AT_ONE = 240, LEAST_PERCENT = 10 };
    size_t percent = dont_expand ? 0 : PERCENT_AT_ONE / divisor;
    char text[24];
    snprintf(text, sizeof text, "%zu", percent > LEAST_PERCENT ? percent : LEAST_PERCENT);
    libgc_check(weft_configure_default("heap_growth", text), "GC_set_free_space_divisor");
}

void GC_set_free_space_divisor(GC_word value) {
    if (value == 0) libgc_fail("GC_set_free_space_divisor: the divisor is 0");
    divisor = value;
    apply_growth();
}

void GC_set_dont_expand(int on) {
    dont_expand = on;
    apply_growth();
}

void GC_set_max_heap_size(GC_word size) {
    const size_t least = 1 << 20, most = (size_t)1 << 44; /* of heap_limit */
    heap_maximum = size > most ? 0 : size;
    libgc_check(heap_maximum ? configure("heap_limit", size < least ? least : size)
                             : weft_configure("heap_limit", "auto"),
                "GC_set_max_heap_size");
}

size_t libgc_heap_minimum(void) { return heap_minimum; }

static bool set_minimum(size_t size) {
    if ((heap_maximum && size > heap_maximum) || configure("heap_minimum", size)) return false;
    heap_minimum = size;
    return true;
}

int GC_expand_hp(size_t size) {
    GC_init();
    size_t now = GC_get_heap_size();
    return size <= SIZE_MAX - now && set_minimum(now + size);
}

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

/* A number with an optional K, M or G, or 0 if the variable is unset or empty. */
static size_t read_variable(const char *name) {
    const char *text = secure_getenv(name), *digits = skip_spaces(text ? text : "");
    if (!*digits) return 0;
    char *end;
    errno = 0;
    size_t number = strtoull(digits, &end, 10);
    const char *rest = skip_spaces(end), *units = "KMG";
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (!isdigit((unsigned char)*digits) || errno || number > SIZE_MAX >> shift ||
        *skip_spaces(rest + (unit != NULL)))
        libgc_fail("%s is \"%s\", but it takes a whole number, which may end in K, M or G", name,
                   text);
    return number << shift;
}

static void warn_of_other_variables(void) {
    static const char *const others[] = {
        "GC_DUMP_REGULARLY",          "GC_ENABLE_INCREMENTAL", "GC_FIND_LEAK",
        "GC_FORCE_UNMAP_ON_GCOLLECT", "GC_FULL_FREQUENCY",     "GC_LOG_FILE",
        "GC_LOOP_ON_ABORT",           "GC_PAUSE_TIME_TARGET",  "GC_PRINT_STATS",
        "GC_PRINT_VERBOSE_STATS",     "GC_UNMAP_THRESHOLD",    "GC_USE_ENTIRE_HEAP"};
    for (size_t index = 0; index < sizeof others / sizeof *others; index++)
        if (secure_getenv(others[index]))
            fprintf(stderr, "weft: libgc: %s is not offered, and has no effect\n", others[index]);
}

void libgc_settings_start(void) {
    /* This overrides WEFT_STOP_SIGNAL: programs leave only SIGPWR alone, and may block or handle
     * any other signal. */
    libgc_check(weft_configure("stop_signal", "SIGPWR"), "starting");
    /* With no barrier, a young collection costs about as much as a full one. */
    libgc_check(weft_configure_default("gc_generations", "off"), "starting");
    /* A program on libgc expects collections and their callbacks only inside its own calls. */
    libgc_check(weft_configure("gc_idle_ms", "off"), "starting");
    size_t maximum = read_variable("GC_MAXIMUM_HEAP_SIZE");
    size_t initial = read_variable("GC_INITIAL_HEAP_SIZE");
    size_t chosen_divisor = read_variable("GC_FREE_SPACE_DIVISOR");
    size_t markers = read_variable("GC_MARKERS"), processors = read_variable("GC_NPROCS");
    if (maximum) GC_set_max_heap_size(maximum);
    if (initial && !set_minimum(initial))
        libgc_fail("GC_INITIAL_HEAP_SIZE is %zu bytes, which is more than the heap may be",
                   initial);
    GC_set_free_space_divisor(chosen_divisor ? chosen_divisor : divisor);
    if (markers || processors)
        libgc_check(configure("threads", markers ? markers : processors),
                    markers ? "GC_MARKERS" : "GC_NPROCS");
    if (secure_getenv("GC_ALL_INTERIOR_POINTERS")) GC_all_interior_pointers = 1;
    warn_of_other_variables();
}
