/* A process fills its heap until allocation returns NULL, drops the objects, and does it again. The
 * limit is first the heap_limit setting, and then that of a real control group, if one can be made.
 * The second part is left out under a sanitizer or an emulator, whose own memory would count
 * against the group. */
#include "stress_tests/support/control_group.h"
#include "stress_tests/support/objects.h"
#include <sys/stat.h>

enum { GROUP_LIMIT = 128 << 20, HEAP_LIMIT = 24 << 20, SMALLEST = 512, LANES = 4 };
enum { SLOTS = GROUP_LIMIT / SMALLEST };
enum { BY_SETTING, BY_GROUP };

/* A flat table, so that a stale pointer keeps only one object. */
static unsigned char **table;
static atomic_size_t count, filled;

static size_t size_for(size_t index) { return index % 64 ? SMALLEST + index % 7 * 300 : 70000; }

static int fill(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end, (void)unused;
    for (;;) {
        size_t index = count++, size = size_for(index);
        stress_check(filled <= GROUP_LIMIT, "the heap has grown past any limit");
        unsigned char *object = index % 2 ? weft_gc_alloc(size) : weft_gc_alloc_data(size);
        if (!object) break;
        table[index] = memset(object, (unsigned char)index, size);
        filled += size;
        weft_gc_alloc(size); /* garbage, which must be collected to make room */
    }
    stress_check(strstr(weft_last_error(), "heap_limit"), "the cause given is \"%s\"",
                 weft_last_error());
    return 0;
}

static void fill_and_recover(uint64_t how) {
    size_t limit = how == BY_GROUP ? GROUP_LIMIT : HEAP_LIMIT;
    if (how == BY_GROUP) {
        control_group group = name_control_group("memory", getppid());
        int error = write_control(&group, "cgroup.procs", 0);
        stress_check(!error, "cannot enter %s: %s", group.path, strerror(error));
    }
    stress_ok(weft_configure("heap_limit", how == BY_GROUP ? "auto" : "24M"));
    table = allocated(weft_gc_alloc(SLOTS * sizeof *table));
    for (int round = 0; round < 2; round++) {
        count = filled = 0;
        stress_ok(weft_for(0, LANES, fill, NULL));
        stress_check(filled >= limit / 3 && filled <= limit,
                     "%zu bytes fitted under a limit of %zu", filled, limit);
        for (size_t index = 0; index < count; index++) {
            const unsigned char *object = table[index];
            stress_check(!object || (object[0] == (unsigned char)index &&
                                     object[size_for(index) - 1] == object[0]),
                         "a live object was lost at the limit");
            table[index] = NULL;
        }
    }
    for (size_t made = 0; made < 2 * limit; made += 1 << 20) allocated(weft_gc_alloc(1 << 20));
}

static void judge(const char *limit, stress_ending ending) {
    stress_check(ending.status == 0, "under %s it ended with status %#x and: %s", limit,
                 ending.status, ending.errors);
}

static void run(uint64_t unused) {
    (void)unused;
    judge("heap_limit", stress_apart(BY_SETTING));
    control_group group = name_control_group("memory", getpid());
    if (STRESS_SANITIZED || EMULATED || mkdir(group.path, 0755) != 0) return;
    int error =
        write_control(&group, group.unified ? "memory.max" : "memory.limit_in_bytes", GROUP_LIMIT);
    stress_ending ending = error ? (stress_ending){0} : stress_apart(BY_GROUP);
    stress_check(rmdir(group.path) == 0, "cannot remove %s: %m", group.path);
    judge("a control group", ending);
}

STRESS_SCENARIO(.name = "memory-limit", .round = run, .apart = fill_and_recover,
                .summary = "at its memory limit a process gets NULL, is not killed, and recovers")
