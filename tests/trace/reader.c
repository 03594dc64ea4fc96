#include "tests/trace/reader.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static trace latest;
static char scratch[64];

static void forget_latest(void) {
    json_decref(latest.root);
    free(latest.slices);
    latest = (trace){0};
}

int enter_scratch(void **state) {
    (void)state;
    snprintf(scratch, sizeof scratch, "/tmp/weft-trace-XXXXXX");
    return !mkdtemp(scratch) || chdir(scratch);
}

int leave_scratch(void **state) {
    (void)state;
    forget_latest();
    char line[sizeof scratch + 8];
    snprintf(line, sizeof line, "rm -r %s", scratch);
    return chdir("/") || system(line);
}

static const char *text_in(json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static int64_t number_in(json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static int64_t time_in(json_t *event, const char *key) {
    return llround(json_number_value(json_object_get(event, key)) * 1000);
}

int64_t number_of(const slice *one, const char *key) {
    assert_true(json_is_integer(json_object_get(one->args, key)));
    return number_in(one->args, key);
}

const char *text_of(const slice *one, const char *key) { return text_in(one->args, key); }

const char *lane_name(const trace *all, int process, int thread) {
    json_t *events = json_object_get(all->root, "traceEvents");
    for (size_t index = 0; index < json_array_size(events); index++) {
        json_t *event = json_array_get(events, index);
        if (*text_in(event, "ph") == 'M' && number_in(event, "pid") == process &&
            number_in(event, "tid") == thread)
            return text_in(json_object_get(event, "args"), "name");
    }
    fail_msg("lane %d of process %d has no name", thread, process);
    return "";
}

static void add_event(json_t *event) {
    char phase = *text_in(event, "ph");
    int64_t time = time_in(event, "ts");
    if (phase == 'e') {
        assert_string_equal(latest.slices[latest.count - 1].name, text_in(event, "name"));
        latest.slices[latest.count - 1].end = time;
    } else if (phase != 'M') {
        assert_non_null(strchr("Xib", phase));
        latest.slices[latest.count++] = (slice){text_in(event, "cat"),
                                                text_in(event, "name"),
                                                (int)number_in(event, "pid"),
                                                (int)number_in(event, "tid"),
                                                time,
                                                time + time_in(event, "dur"),
                                                json_object_get(event, "args")};
    }
}

/* Each lane comes whole, and in order. */
static void check_lanes(void) {
    const slice *open[64], *before = NULL;
    size_t depth = 0;
    for (const slice *each = latest.slices; each < latest.slices + latest.count; each++) {
        assert_true(0 <= each->begin && each->begin <= each->end);
        if (!each->thread) continue;
        if (before && before->process == each->process && before->thread == each->thread) {
            assert_true(before->begin <= each->begin);
        } else {
            assert_true(*lane_name(&latest, each->process, each->thread));
            depth = 0;
        }
        while (depth > 0 && open[depth - 1]->end <= each->begin) depth--;
        if (depth > 0 && open[depth - 1]->end < each->end)
            fail_msg("\"%s\" outlasts \"%s\"", each->name, open[depth - 1]->name);
        assert_true(depth < 64);
        before = open[depth++] = each;
    }
}

static int compare_slices(const void *left, const void *right) {
    const slice *a = left, *b = right;
    if (a->process != b->process) return a->process - b->process;
    if (a->thread != b->thread) return a->thread - b->thread;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

const trace *read_trace(const char *path) {
    forget_latest();
    json_error_t error;
    latest.root = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!latest.root) fail_msg("%s, line %d: %s", path, error.line, error.text);
    json_t *events = json_object_get(latest.root, "traceEvents"),
           *other = json_object_get(latest.root, "otherData");
    latest.origin = number_in(other, "origin_ns");
    latest.dropped = number_in(other, "dropped_events");
    latest.slices = calloc(json_array_size(events) + 1, sizeof(slice));
    for (size_t index = 0; index < json_array_size(events); index++)
        add_event(json_array_get(events, index));
    latest.is_checkpoint = json_is_true(json_object_get(other, "checkpoint"));
    if (latest.is_checkpoint) qsort(latest.slices, latest.count, sizeof(slice), compare_slices);
    check_lanes();
    return &latest;
}

void begin_trace(void) { assert_ok(weft_configure("trace", "own.json")); }

const trace *end_trace(void) {
    assert_ok(weft_configure("trace", "off"));
    return read_trace("own.json");
}

const slice *find(const trace *all, const char *name) {
    for (const slice *each = all->slices; each < all->slices + all->count; each++)
        if (strcmp(each->name, name) == 0) return each;
    fail_msg("there is no \"%s\"", name);
    abort();
}

size_t count_named(const trace *all, const char *name) {
    size_t count = 0;
    for (size_t index = 0; index < all->count; index++)
        count += strcmp(all->slices[index].name, name) == 0;
    return count;
}

int run_named(const char *name, void *(*fn)(void *), void *arg) {
    weft_task *task;
    int error = weft_spawn_with(&task, fn, arg,
                                &(weft_task_options){sizeof(weft_task_options), .name = name});
    return error ? error : weft_wait(task, NULL);
}

bool has_line_with(const char *path, const char *words, const char *other_words) {
    FILE *file = fopen(path, "r");
    char line[1 << 14];
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = strstr(line, words) && strstr(line, other_words);
    if (file) fclose(file);
    return found;
}

bool file_mentions(const char *path, const char *words) { return has_line_with(path, words, ""); }

void await_in_file(const char *path, const char *words) {
    while (!file_mentions(path, words)) usleep(1000);
}
