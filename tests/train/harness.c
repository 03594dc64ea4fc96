/* The test is the only thread here; the command runs in processes of its own. */
#include "tests/train/harness.h"
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const data_spec small_data = {250, 70, 2, 3, 3};

static char scratch[] = "/tmp/weft-train-XXXXXX";
static json_t *report;

int enter_scratch(void **state) {
    (void)state;
    char text[4 * PATH_MAX];
    if (!mkdtemp(scratch) || chdir(scratch)) return -1;
#ifndef _WIN32 /* whose shell finds the command by itself */
    /* Tests are built into tests/bin, and the command into bin. */
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) return -1;
    snprintf(text, sizeof text, "%s/../../bin:%s", dirname(self), getenv("PATH"));
    setenv("PATH", text, true);
#endif
    snprintf(text, sizeof text, "%s/cache", scratch);
    setenv("XDG_CACHE_HOME", text, true);
    /* ThreadSanitizer would otherwise idle for a second as each of the many commands ends. */
    const char *sanitizer = getenv("TSAN_OPTIONS");
    snprintf(text, sizeof text, "atexit_sleep_ms=0 %s", sanitizer ? sanitizer : "");
    setenv("TSAN_OPTIONS", text, true);
    write_data("data", &small_data);
    return 0;
}

int leave_scratch(void **state) {
    (void)state;
    json_decref(report);
    char line[64];
    snprintf(line, sizeof line, "rm -rf %s", scratch);
    return system(line);
}

static size_t read_file(const char *path, const char *mode, char *text, size_t size) {
    FILE *file = fopen(path, mode);
    assert_non_null(file);
    size_t length = fread(text, 1, size - 1, file);
    text[length] = 0;
    fclose(file);
    return length;
}

const outcome *shell(const char *format, ...) {
    static outcome result;
    char command[2048], line[sizeof command + 32];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    snprintf(line, sizeof line, "(%s) >out 2>err", command);
    int status = system(line);
    result.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    read_file("out", ON_WINDOWS ? "rt" : "r", result.out, sizeof result.out);
    read_file("err", ON_WINDOWS ? "rt" : "r", result.err, sizeof result.err);
    /* Wine itself says this when an exit ends a thread that is just starting. */
    char *from_wine = strstr(result.err, "wine client error:");
    if (from_wine) *from_wine = '\0';
    return &result;
}

void assert_succeeded(const outcome *result) {
    if (result->status) fail_msg("status %d: %s%s", result->status, result->out, result->err);
}

void assert_refused(const outcome *result, int status, const char *words) {
    if (result->status != status || !strstr(result->err, words))
        fail_msg("expected status %d and \"%s\", got %d and \"%s\"", status, words, result->status,
                 result->err);
    assert_string_equal(strchr(result->err, '\n'), "\n");
    assert_string_equal(result->out, "");
}

json_t *train(const char *format, ...) {
    char flags[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(flags, sizeof flags, format, args);
    va_end(args);
    const outcome *result = shell("weft train --json %s", flags);
    assert_succeeded(result);
    assert_string_equal(result->err, "");
    json_error_t error;
    json_decref(report);
    report = json_loads(result->out, JSON_REJECT_DUPLICATES, &error);
    if (!report) fail_msg("%s in %s", error.text, result->out);
    return json_object_get(report, "models");
}

json_t *latest_report(void) { return report; }

double member(json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    assert_true(json_is_number(value));
    return json_number_value(value);
}

double number_of(json_t *models, size_t index, const char *name) {
    return member(json_array_get(models, index), name);
}

static uint32_t scramble(uint32_t bits) {
    for (int i = 0; i < 3; i++) bits = (bits ^ bits >> 15) * 2654435761U + 1;
    return bits >> 8;
}

int label_of(const data_spec *spec, int image) {
    if (spec->sorted && image < spec->train_count) return image * spec->classes / spec->train_count;
    return (int)(scramble(~image) % spec->classes);
}

int pixel_of(const data_spec *spec, int image, int pixel) {
    return (int)(scramble(image * 4096 + pixel) % 156) +
           (pixel % spec->classes == label_of(spec, image) ? 100 : 0);
}

static FILE *start_idx(const char *folder, const char *split, const char *kind,
                       const uint32_t *sizes, int dimensions) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte", folder, split, kind, dimensions);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fwrite((uint8_t[]){0, 0, 8, dimensions}, 4, 1, file);
    for (int i = 0; i < dimensions; i++)
        fwrite(&(uint32_t){__builtin_bswap32(sizes[i])}, 4, 1, file);
    return file;
}

static void write_split(const char *folder, const char *split, const data_spec *spec, int first,
                        int count) {
    uint32_t sizes[] = {count, spec->height, spec->width};
    FILE *images = start_idx(folder, split, "images", sizes, 3);
    FILE *labels = start_idx(folder, split, "labels", sizes, 1);
    for (int image = first; image < first + count; image++) {
        for (int i = 0; i < spec->height * spec->width; i++)
            fputc(pixel_of(spec, image, i), images);
        fputc(label_of(spec, image), labels);
    }
    assert_int_equal(fclose(images) | fclose(labels), 0);
}

void write_data(const char *folder, const data_spec *spec) {
    assert_int_equal(mkdir(folder, 0777), 0);
    write_split(folder, "train", spec, 0, spec->train_count);
    write_split(folder, "t10k", spec, spec->train_count, spec->test_count);
}

typedef struct tensor {
    int rows, columns, begin, end; /* a bias has no columns */
} tensor;

static tensor tensor_of(json_t *entry) {
    tensor found = {0};
    const char *type;
    json_t *shape;
    assert_int_equal(json_unpack(entry, "{s:s,s:o,s:[ii!]!}", "dtype", &type, "shape", &shape,
                                 "data_offsets", &found.begin, &found.end),
                     0);
    assert_string_equal(type, "F32");
    found.rows = (int)json_integer_value(json_array_get(shape, 0));
    found.columns = (int)json_integer_value(json_array_get(shape, 1));
    assert_int_equal(found.end - found.begin, 4 * found.rows * (found.columns ? found.columns : 1));
    return found;
}

void load_model(saved_model *model, const char *path, int index) {
    static char bytes[1 << 21];
    size_t size = read_file(path, "rb", bytes, sizeof bytes);
    uint64_t length;
    memcpy(&length, bytes, 8);
    assert_true(length % 8 == 0 && 8 + length < size);
    json_t *header = json_loadb(bytes + 8, length, JSON_REJECT_DUPLICATES, NULL), *entry;
    assert_non_null(header);

    const char *name;
    int end = 0;
    *model = (saved_model){0};
    json_object_foreach(header, name, entry) {
        tensor found = tensor_of(entry);
        assert_int_equal(found.begin, end); /* the format allows no holes */
        end = found.end;
        if (strtol(name, NULL, 10) != index) continue;
        char expected[64];
        snprintf(expected, sizeof expected, "%d.%d.%s", index, model->depth,
                 found.columns ? "weight" : "bias");
        assert_string_equal(name, expected);
        if (found.columns)
            model->width[model->depth] = found.columns;
        else
            model->width[++model->depth] = found.rows;
        for (int at = found.begin; at < found.end; at += 4) {
            float value;
            memcpy(&value, bytes + 8 + length + at, 4);
            model->weights[model->count++] = value;
        }
    }
    assert_int_equal(8 + length + end, size);
    assert_true(model->depth > 0);
    json_decref(header);
}
