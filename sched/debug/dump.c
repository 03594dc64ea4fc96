/* weft_dump_tasks: a list of all tasks, with their backtraces.
 *
 * It takes a snapshot of every task before it writes anything. Tasks with the same state and
 * backtrace form a cluster, whose backtrace is written once. It takes no lock and never calls
 * malloc, so it works in a process that has hung. */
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

enum { MOST_LISTED = 20, BUCKETS = 1 << 14, CACHED_SYMBOLS = 4093 };

typedef struct member {
    struct member *next;
    weft__snapshot snapshot;
} member;

typedef struct cluster {
    struct cluster *next_in_bucket;
    member *first, **end; /* the first MOST_LISTED of its tasks */
    size_t count;
    weft__activity activity;
} cluster;

/* A dump's working memory. The mapping has room for a cluster and a member for every task, but only
 * the pages that are used take memory. */
typedef struct dump {
    int descriptor, error;
    size_t room; /* for how many more clusters and members */
    weft__walker walker;
    struct cached_symbol {
        uintptr_t code;
        weft__symbol symbol;
    } symbols[CACHED_SYMBOLS];
    char line[4096];
    size_t length;
    size_t tasks, threads;
    cluster *buckets[BUCKETS], *clusters_end;
    member *members_end;
    cluster clusters[];
} dump;

/* ---- Gathering. ---- */

static cluster *cluster_for(dump *self, const weft__activity *activity) {
    const weft__backtrace *backtrace = &activity->backtrace;
    uint64_t hash = activity->spawned_at;
    for (unsigned index = 0; index < backtrace->count; index++)
        hash = weft__fibonacci_hash(hash + backtrace->code[index]);
    size_t size = (const char *)&backtrace->code[backtrace->count] - (const char *)activity;
    cluster **bucket = &self->buckets[(hash >> 32) % BUCKETS];
    for (cluster *each = *bucket; each; each = each->next_in_bucket)
        if (memcmp(&each->activity, activity, size) == 0) return each;
    cluster *made = self->clusters_end++;
    *made = (cluster){*bucket, .end = &made->first, .activity = *activity};
    return *bucket = made;
}

static void gather(dump *self, const weft_task *task) {
    weft__snapshot snapshot;
    weft__activity activity;
    if (self->room == 0 || !weft__snapshot_take(&self->walker, task, &snapshot, &activity)) return;
    *(snapshot.is_thread ? &self->threads : &self->tasks) += 1;
    cluster *alike = cluster_for(self, &activity);
    if (alike->count++ >= MOST_LISTED) return;
    self->room--;
    member *added = *alike->end = self->members_end++;
    added->snapshot = snapshot;
    alike->end = &added->next;
}

/* ---- Writing. ---- */

WEFT_PRINTF(2, 3) static void put(dump *self, const char *format, ...) {
    size_t room = sizeof self->line - self->length;
    va_list args;
    va_start(args, format);
    size_t length = vsnprintf(self->line + self->length, room, format, args);
    va_end(args);
    self->length += length < room ? length : room - 1;
}

static void end_line(dump *self) {
    self->line[self->length++] = '\n';
    if (!self->error)
        self->error = weft__file_write_all(self->descriptor, self->line, self->length);
    self->length = 0;
}

/* The length in bytes of the first character, or 0 if it must be escaped. That is so for invalid
 * UTF-8, and for any character with which a task's name could forge or reorder a line. */
static int printable_length(const char *text) {
    weft__character first = weft__character_at(text);
    uint32_t code = first.code;
    bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    bool is_separator_or_bidi =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return is_control || is_separator_or_bidi || code == '"' || code == '\\' ? 0 : first.length;
}

static void put_text(dump *self, const char *text) {
    while (*text) {
        int length = printable_length(text);
        if (length)
            put(self, "%.*s", length, text);
        else
            put(self, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
}

static void put_code(dump *self, uintptr_t code) {
    struct cached_symbol *cached = &self->symbols[code % CACHED_SYMBOLS];
    const weft__symbol *symbol = &cached->symbol;
    if (cached->code != code) weft__symbol_find(&self->walker.probe, code, &cached->symbol);
    cached->code = code;
    put_text(self, *symbol->name ? symbol->name : "?");
    put(self, " (");
    put_text(self, symbol->file);
    put(self, "%s%#zx)", *symbol->file ? "+" : "", (size_t)symbol->offset);
}

static void put_activity(dump *self, const weft__activity *activity) {
    put(self, ": %s%s", activity->doing, activity->waits_for ? activity->waits_for : "");
}

static void write_member(dump *self, const weft__snapshot *snapshot,
                         const weft__activity *activity) {
    if (snapshot->is_thread) {
        put(self, "thread %d (%p)", (int)snapshot->thread, (const void *)snapshot->task);
    } else {
        put(self, "task %p \"", (const void *)snapshot->task);
        put_text(self, snapshot->name);
        put(self, "\"");
    }
    put_activity(self, activity);
    if (snapshot->waits_on) put(self, " %p", snapshot->waits_on);
    if (snapshot->thread && !snapshot->is_thread)
        put(self, ", %s thread %d", snapshot->is_pinned ? "pinned to" : "on",
            (int)snapshot->thread);
    if (snapshot->is_stopped) put(self, ", but stopped for a collection");
    if (snapshot->delays_stop) put(self, ", and a collection waits for it to stop");
    end_line(self);
}

static void write_cluster(dump *self, const cluster *alike) {
    const weft__activity *activity = &alike->activity;
    end_line(self);
    for (const member *each = alike->first; each; each = each->next)
        write_member(self, &each->snapshot, activity);
    if (alike->count > MOST_LISTED) {
        put(self, "and %zu more", alike->count - MOST_LISTED);
        put_activity(self, activity);
        end_line(self);
    }
    for (unsigned index = 0; index < activity->backtrace.count; index++) {
        uintptr_t code = activity->backtrace.code[index];
        put(self, code == WEFT__FRAMES_OF_RESUMER ? "  in a coroutine resumed by" : "    ");
        if (code == WEFT__FRAMES_UNSEEN) put(self, "...");
        if (code > WEFT__FRAMES_OF_RESUMER) put_code(self, code);
        end_line(self);
    }
    if (!activity->spawned_at) return;
    put(self, "  spawned by ");
    put_code(self, activity->spawned_at);
    end_line(self);
}

/* Small clusters come first, since the cause of a hang is more likely to be among them. Sorting by
 * powers of two is enough for that, and needs no memory. */
static void write_clusters(dump *self) {
    for (size_t least = 1; least <= self->tasks + self->threads; least *= 2)
        for (const cluster *each = self->clusters; each < self->clusters_end && !self->error;
             each++)
            if (each->count >= least && each->count < 2 * least) write_cluster(self, each);
}

static void run(void *arg) {
    dump *self = arg;
    bool has_probe = weft__probe_open(&self->walker.probe);
    weft__task_walk walk = weft__task_walk_begin(WEFT__TASKS_CHECKED_OUT);
    for (const weft_task *task; (task = weft__task_walk_next(&walk));) gather(self, task);
    put(self, "weft: process %d has %zu task%s and %zu attached thread%s", weft__process_id(),
        self->tasks, self->tasks == 1 ? "" : "s", self->threads, self->threads == 1 ? "" : "s");
    if (!has_probe) put(self, ", but too many open files to read their stacks");
    end_line(self);
    write_clusters(self);
    weft__probe_close(&self->walker.probe);
}

static int refuse(int error) {
    return weft_fail(WEFT_EIO, "cannot write the list of tasks: %s", strerror(error));
}

int weft_dump_tasks(int descriptor) {
    /* This check comes first, since the probe's pipe could reuse the number of a closed
     * descriptor. */
    int error = weft__file_check_descriptor(descriptor);
    if (error) return refuse(error);
    /* There is room to spare for tasks that start meanwhile. */
    size_t records = 2 * weft__task_table_count() + 4096;
    size_t size = sizeof(dump) + records * (sizeof(cluster) + sizeof(member));
    size = (size + weft__page_size() - 1) & -weft__page_size();
    dump *self = weft__pages_map_sparse(size);
    if (!self) return weft_fail(WEFT_ENOMEM, "out of memory for the list of tasks");
    self->descriptor = descriptor;
    self->room = records;
    self->clusters_end = self->clusters;
    self->members_end = (member *)(self->clusters + records);
    weft__run_safe(run, self);
    error = self->error;
    weft__pages_unmap(self, size);
    return error ? refuse(error) : 0;
}
