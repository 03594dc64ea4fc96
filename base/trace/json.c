/* Writing a trace as JSON. Numbers are printed as integers, which no locale changes. */
#include "base/trace/json.h"
#include "base/os/system.h"
#include "base/util/text.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Text. ---- */

/* Writes the contents of a JSON string. A control character becomes a space, and a byte that is not
 * valid UTF-8 becomes U+FFFD. */
static void put_text(FILE *file, const char *text) {
    while (text && *text) {
        weft__character next = weft__character_at(text);
        if (next.code == '"' || next.code == '\\') putc('\\', file);
        if (next.length == 0)
            fputs("\uFFFD", file);
        else if (next.code < ' ' || next.code == 0x7f)
            putc(' ', file);
        else
            fwrite(text, 1, (size_t)next.length, file);
        text += next.length ? next.length : 1;
    }
}

/* ---- Events. ---- */

typedef struct writer {
    FILE *file;
    int process;     /* GPU n is shown as a process with the id process + 1 + n */
    uint64_t origin; /* when the trace began */
    size_t pairs;    /* the id of the latest async pair */
} writer;

static void put_time(const writer *self, const char *key, uint64_t nanoseconds) {
    fprintf(self->file, ",\"%s\":%" PRIu64 ".%03u", key, nanoseconds / 1000,
            (unsigned)(nanoseconds % 1000));
}

static void open_event(const writer *self, const weft__event *event, char phase, uint64_t time) {
    const weft__event_type *type = event->type;
    fprintf(self->file, ",\n{\"ph\":\"%c\",\"pid\":%d,\"cat\":\"%s\",\"name\":\"%s", phase,
            self->process + event->lane.gpu, type->category, type->name);
    put_text(self->file, event->detail);
    if (!type->text_key) put_text(self->file, event->text);
    if (event->lane.name)
        fprintf(self->file, "\",\"tid\":%d", event->lane.number);
    else
        fprintf(self->file, "\",\"id2\":{\"local\":\"%zu\"}", self->pairs);
    put_time(self, "ts", time - self->origin);
}

static void put_arguments(FILE *file, const weft__event *event) {
    const weft__event_type *type = event->type;
    const char *comma = "";
    fputs(",\"args\":{", file);
    if (type->text_key && *event->text) {
        fprintf(file, "\"%s\":\"", type->text_key);
        put_text(file, event->text);
        putc('"', file);
        comma = ",";
    }
    for (int index = 0; index < WEFT__EVENT_NUMBERS && type->numbers[index].key; index++) {
        fprintf(file,
                type->numbers[index].is_address ? "%s\"%s\":\"%#" PRIx64 "\"" : "%s\"%s\":%" PRId64,
                comma, type->numbers[index].key, event->numbers[index]);
        comma = ",";
    }
    fputs("}}", file);
}

/* An event with no lane is written as an async begin and end pair, which viewers put on a track
 * named after the event. */
static void put_event(writer *self, const weft__event *event) {
    if (!event->lane.name) {
        self->pairs++;
        open_event(self, event, 'b', event->begin);
        put_arguments(self->file, event);
        open_event(self, event, 'e', event->end);
        putc('}', self->file);
        return;
    }
    open_event(self, event, event->type->is_instant ? 'i' : 'X', event->begin);
    if (!event->type->is_instant) put_time(self, "dur", event->end - event->begin);
    put_arguments(self->file, event);
}

static void name_lane(const writer *self, weft__lane lane, weft__lane before) {
    int process = self->process + lane.gpu;
    if (lane.gpu != before.gpu)
        fprintf(self->file,
                ",\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\","
                "\"args\":{\"name\":\"GPU %d\"}}",
                process, lane.gpu - 1);
    if (lane.gpu != before.gpu || lane.number != before.number)
        fprintf(self->file,
                ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\","
                "\"args\":{\"name\":\"%s\"}}",
                process, lane.number, lane.name);
}

static void put_dropped_notice(writer *self, weft__ring_contents contents, uint64_t end) {
    static const weft__event_type loss = {"trace", ""};
    weft__event notice = {&loss, .begin = self->origin, .end = end};
    if (contents.dropped_until > self->origin && contents.dropped_until < end)
        notice.end = contents.dropped_until;
    snprintf(notice.text, sizeof notice.text, "%" PRIu64 " events dropped: raise trace_size",
             contents.dropped);
    put_event(self, &notice);
}

/* ---- The whole file. ---- */

static size_t clamp_events(weft__ring_contents contents, uint64_t begin, uint64_t end) {
    size_t kept = 0;
    for (size_t index = 0; index < contents.count; index++) {
        weft__event *event = contents.events[index];
        if (event->begin < begin) event->begin = begin;
        if (event->end > end) event->end = end;
        if (event->begin <= event->end) contents.events[kept++] = event;
    }
    return kept;
}

/* Orders by lane and time, with an event before those nested in it. An event that ends just as the
 * trace does may be recorded both by its thread and by a flush. The two then compare equal, and
 * only one is written. */
static int compare(const void *left, const void *right) {
    const weft__event *a = *(weft__event *const *)left, *b = *(weft__event *const *)right;
    if (a->lane.gpu != b->lane.gpu) return a->lane.gpu - b->lane.gpu;
    if (a->lane.number != b->lane.number) return a->lane.number - b->lane.number;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end) return a->end > b->end ? -1 : 1;
    if (a->type != b->type) return (uintptr_t)a->type < (uintptr_t)b->type ? -1 : 1;
    return memcmp(a->numbers, b->numbers, sizeof a->numbers);
}

void weft__trace_json_write(FILE *file, weft__ring_contents contents, uint64_t begin,
                            uint64_t end) {
    writer self = {file, weft__process_id(), begin};
    fprintf(file,
            WEFT__TRACE_OPENING
            "\"" WEFT_VERSION "\","
            "\"origin_ns\":%" PRIu64 ",\"dropped_events\":%" PRIu64 "},\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"",
            begin, contents.dropped, self.process);
    put_text(file, weft__program_name());
    fputs("\"}}", file);
    if (contents.dropped) put_dropped_notice(&self, contents, end);

    weft__event **events = contents.events;
    size_t count = clamp_events(contents, begin, end);
    qsort((void *)events, count, sizeof *events, compare);
    weft__lane lane = {0};
    for (size_t index = 0; index < count && !ferror(file); index++) {
        const weft__event *event = events[index];
        if (event->lane.gpu == 0 && index > 0 &&
            compare((void *)&events[index - 1], (void *)&events[index]) == 0)
            continue;
        name_lane(&self, event->lane, lane);
        lane = event->lane;
        put_event(&self, event);
    }
    fputs("\n]}\n", file);
}
