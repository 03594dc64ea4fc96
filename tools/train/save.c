/* Writes safetensors: the length of a JSON header, the header, and then the tensors' bytes. They go
 * to a temporary file in the same folder, the draft, which is synced and then renamed over the
 * target. Only the main thread calls this. */
#include "tools/train/save.h"
#include "tools/train/system.h"
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors are little-endian");

int fail_to_save(const char *path, const char *why) {
    return weft_fail(WEFT_EIO, "cannot save to %s: %s", path, why ? why : strerror(errno));
}

int save_check(const char *path) {
    draft file = {0};
    int error = draft_open(&file, path);
    if (!error) draft_discard(&file);
    return error;
}

/* Describes a tensor of `count` floats that starts at the offset `*end`, and moves `*end` past it.
 * Takes the reference to `shape`. False if memory runs out. */
static bool add_tensor(json_t *header, int index, int layer, const char *kind, json_t *shape,
                       json_int_t count, json_int_t *end) {
    char name[64];
    snprintf(name, sizeof name, "%d.%d.%s", index, layer, kind);
    json_int_t begin = *end;
    *end += count * (json_int_t)sizeof(float);
    return !json_object_set_new(
        header, name,
        json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets", begin, *end));
}

/* Returns text from malloc, or NULL if memory runs out. */
static char *make_header(const job *work) {
    json_t *header = json_object();
    json_int_t end = 0;
    bool complete = true;
    for (int i = 0; i < work->model_count; i++) {
        const network *net = &work->models[i].net;
        for (int layer = 0; layer < net->depth && complete; layer++) {
            json_int_t in = net->width[layer], out = net->width[layer + 1];
            complete = add_tensor(header, i, layer, "weight", json_pack("[II]", out, in), out * in,
                                  &end) &&
                       add_tensor(header, i, layer, "bias", json_pack("[I]", out), out, &end);
        }
    }
    char *text = complete ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    return text;
}

static void write_tensors(FILE *stream, const model *trained) {
    const network *net = &trained->net;
    for (int layer = 0; layer < net->depth; layer++) {
        const float *weights = trained->weights + net->weights[layer];
        int in = net->width[layer], out = net->width[layer + 1];
        for (int i = 0; i < out; i++) fwrite(weights + i * padded(in), sizeof(float), in, stream);
        for (int i = 0; i < out; i++)
            fwrite(weights + i * padded(in) + in, sizeof(float), 1, stream);
    }
}

static bool write_all(FILE *stream, const job *work) {
    char *header = make_header(work);
    if (!header) return false;                      /* malloc has set errno */
    uint64_t length = (strlen(header) + 7) / 8 * 8; /* padded with spaces, to align the tensors */
    fwrite(&length, sizeof length, 1, stream);
    fprintf(stream, "%-*s", (int)length, header);
    free(header);
    for (int i = 0; i < work->model_count; i++) write_tensors(stream, &work->models[i]);
    return !ferror(stream) && !fflush(stream);
}

int save_weights(const job *work, const char *path) {
    draft file = {0};
    int error = draft_open(&file, path);
    if (error) return error;
    if (write_all(file.stream, work)) return draft_publish(&file, path);
    error = fail_to_save(path, NULL);
    draft_discard(&file);
    return error;
}
