/* The dump of all tasks. It looks at every one before it writes anything, and lists together those
 * that are doing the same. It takes no lock and never calls malloc, so it works in a hang. */
#include "base/os/file.h"
#include "base/os/pages.h"
#include "base/os/symbol.h"
#include "base/os/system.h"
#include "base/util/hash.h"
#include "base/util/text.h"
#include "sched/debug/snapshot.h"
#include "sched/thread/task_table.h"
#include "sched/thread/world.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

enum { MOST_LISTED = 20, BUCKETS = 1 << 14, SYMBOLS_KEPT = 4093 };

typedef struct member {
    struct member *next;
    weft__snapshot snapshot;
} member;

typedef struct crowd {
    struct crowd *next_in_bucket;
    member *first, **end; /* those that are listed */
    size_t count;
    weft__activity activity;
} crowd;

/* It lies in a sparse mapping, with room for each task to be a crowd of its own. */
typedef struct dump {
    int descriptor, error;
    const weft__slab *slabs;
    weft__walker walker;
    struct kept_symbol {
        uintptr_t code;
        weft__symbol symbol;
    } symbols[SYMBOLS_KEPT];
    char line[4096];
    size_t length;
    size_t tasks, threads;
    crowd *buckets[BUCKETS], *crowds_end;
    member *members_end;
    crowd crowds[];
} dump;

/* ---- Gathering. ---- */

static crowd *crowd_for(dump *all, const weft__activity *activity) {
    const weft__backtrace *backtrace = &activity->backtrace;
    uint64_t hash = activity->spawned_at;
    for (unsigned index = 0; index < backtrace->count; index++)
        hash = weft__fibonacci_hash(hash + backtrace->code[index]);
    size_t size = (const char *)&backtrace->code[backtrace->count] - (const char *)activity;
    crowd **bucket = &all->buckets[(hash >> 32) % BUCKETS];
    for (crowd *each = *bucket; each; each = each->next_in_bucket)
        if (memcmp(&each->activity, activity, size) == 0) return each;
    crowd *made = all->crowds_end++;
    *made = (crowd){*bucket, .end = &made->first, .activity = *activity};
    return *bucket = made;
}

static void gather(dump *all, const weft_task *task) {
    weft__snapshot snapshot;
    weft__activity activity;
    if (!weft__snapshot_take(&all->walker, task, &snapshot, &activity)) return;
    *(snapshot.is_thread ? &all->threads : &all->tasks) += 1;
    crowd *joined = crowd_for(all, &activity);
    if (joined->count++ >= MOST_LISTED) return;
    member *added = *joined->end = all->members_end++;
    added->snapshot = snapshot;
    joined->end = &added->next;
}

/* ---- Writing. ---- */

__attribute__((format(printf, 2, 3))) static void put(dump *all, const char *format, ...) {
    size_t room = sizeof all->line - all->length;
    va_list args;
    va_start(args, format);
    size_t length = vsnprintf(all->line + all->length, room, format, args);
    va_end(args);
    all->length += length < room ? length : room - 1;
}

static void end_line(dump *all) {
    all->line[all->length++] = '\n';
    if (!all->error) all->error = weft__file_write_all(all->descriptor, all->line, all->length);
    all->length = 0;
}

/* The length of the first character, or 0 unless it is valid UTF-8 that only stands for itself. */
static int plain_length(const char *text) {
    weft__character first = weft__character_at(text);
    uint32_t code = first.code;
    bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    bool breaks_or_turns_line =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return is_control || breaks_or_turns_line || code == '"' || code == '\\' ? 0 : first.length;
}

static void put_text(dump *all, const char *text) {
    while (*text) {
        int length = plain_length(text);
        if (length)
            put(all, "%.*s", length, text);
        else
            put(all, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
}

static void put_code(dump *all, uintptr_t code) {
    struct kept_symbol *kept = &all->symbols[code % SYMBOLS_KEPT];
    const weft__symbol *symbol = &kept->symbol;
    if (kept->code != code) weft__symbol_find(&all->walker.probe, code, &kept->symbol);
    kept->code = code;
    put_text(all, *symbol->function ? symbol->function : "?");
    put(all, " (");
    put_text(all, symbol->file);
    put(all, "%s%#lx)", *symbol->file ? "+" : "", (unsigned long)symbol->offset);
}

static void put_activity(dump *all, const weft__activity *activity) {
    put(all, ": %s%s", activity->doing, activity->waits_for ? activity->waits_for : "");
}

static void write_member(dump *all, const weft__snapshot *seen, const weft__activity *activity) {
    if (seen->is_thread) {
        put(all, "thread %d (%p)", (int)seen->thread, (const void *)seen->task);
    } else {
        put(all, "task %p \"", (const void *)seen->task);
        put_text(all, seen->name);
        put(all, "\"");
    }
    put_activity(all, activity);
    if (seen->waits_on) put(all, " %p", seen->waits_on);
    if (seen->thread && !seen->is_thread)
        put(all, ", %s thread %d", seen->is_pinned ? "pinned to" : "on", (int)seen->thread);
    if (seen->is_stopped) put(all, ", but stopped for a collection");
    if (seen->holds_up_stop) put(all, ", and a collection waits for it to stop");
    end_line(all);
}

static void write_crowd(dump *all, const crowd *alike) {
    const weft__activity *activity = &alike->activity;
    end_line(all);
    for (const member *each = alike->first; each; each = each->next)
        write_member(all, &each->snapshot, activity);
    if (alike->count > MOST_LISTED) {
        put(all, "and %zu more", alike->count - MOST_LISTED);
        put_activity(all, activity);
        end_line(all);
    }
    for (unsigned index = 0; index < activity->backtrace.count; index++) {
        uintptr_t code = activity->backtrace.code[index];
        put(all, code == WEFT__FRAMES_OF_RESUMER ? "  in a coroutine resumed by" : "    ");
        if (code == WEFT__FRAMES_UNSEEN) put(all, "...");
        if (code > WEFT__FRAMES_OF_RESUMER) put_code(all, code);
        end_line(all);
    }
    if (!activity->spawned_at) return;
    put(all, "  spawned by ");
    put_code(all, activity->spawned_at);
    end_line(all);
}

/* The rare come first, since the cause of a hang is more likely among them. */
static void write_crowds(dump *all) {
    for (size_t least = 1; least <= all->tasks + all->threads; least *= 2)
        for (const crowd *each = all->crowds; each < all->crowds_end && !all->error; each++)
            if (each->count >= least && each->count < 2 * least) write_crowd(all, each);
}

static void run(void *arg) {
    dump *all = arg;
    bool has_probe = weft__probe_open(&all->walker.probe);
    for (const weft__slab *slab = all->slabs; slab; slab = slab->next)
        for (int index = 0; index < WEFT__SLAB_TASKS; index++) gather(all, &slab->tasks[index]);
    put(all, "weft: process %d has %zu task%s and %zu attached thread%s", weft__process_id(),
        all->tasks, all->tasks == 1 ? "" : "s", all->threads, all->threads == 1 ? "" : "s");
    if (!has_probe) put(all, ", but too many open files to read their stacks");
    end_line(all);
    write_crowds(all);
    weft__probe_close(&all->walker.probe);
}

static int refuse(int error) {
    return weft_fail(WEFT_EIO, "cannot write the list of tasks: %s", strerror(error));
}

int weft_dump_tasks(int descriptor) {
    /* The probe's pipe would take the place of one that is closed. */
    int error = weft__file_check_descriptor(descriptor);
    if (error) return refuse(error);
    const weft__slab *slabs = weft__slabs();
    size_t records = 0;
    for (const weft__slab *slab = slabs; slab; slab = slab->next) records += WEFT__SLAB_TASKS;
    size_t size = sizeof(dump) + records * (sizeof(crowd) + sizeof(member));
    size = (size + weft__page_size() - 1) & -weft__page_size();
    dump *all = weft__pages_map_sparse(size);
    if (!all) return weft_fail(WEFT_ENOMEM, "out of memory for the list of tasks");
    all->descriptor = descriptor;
    all->slabs = slabs;
    all->crowds_end = all->crowds;
    all->members_end = (member *)(all->crowds + records);
    weft__run_safe(run, all);
    error = all->error;
    weft__pages_unmap(all, size);
    return error ? refuse(error) : 0;
}
