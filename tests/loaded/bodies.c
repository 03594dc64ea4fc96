/* Loop bodies for julia.jl. Each sets element i of its array to i * i, in a way of its own. */
#include <weft.h>

typedef int body(int64_t begin, int64_t end, void *squares);
body plain, sleeping, nested, allocating, failing;

int plain(int64_t begin, int64_t end, void *squares) {
    for (int64_t i = begin; i < end; i++) ((int64_t *)squares)[i] = i * i;
    return 0;
}

/* Timers run on libuv, of which Julia has a different copy under the same names. */
int sleeping(int64_t begin, int64_t end, void *squares) {
    int error = weft_sleep(20000);
    return error ? error : plain(begin, end, squares);
}

int nested(int64_t begin, int64_t end, void *squares) {
    return weft_for(begin, end, sleeping, squares);
}

typedef struct range {
    int64_t begin, end, *squares;
    int error;
} range;

static void *square_in_objects(void *arg) {
    range *self = arg;
    int64_t **boxes = weft_gc_alloc((self->end - self->begin) * sizeof *boxes);
    if (!boxes) return NULL;
    for (int64_t i = self->begin; i < self->end; i++) {
        int64_t *box = boxes[i - self->begin] = weft_gc_alloc_data(sizeof *box);
        if (!box) return NULL;
        *box = i * i;
    }
    weft_gc_collect();
    for (int64_t i = self->begin; i < self->end; i++) self->squares[i] = *boxes[i - self->begin];
    self->error = 0;
    return NULL;
}

/* The caller's ranges run on the stack of a Julia task, which is no root. So it takes a task. */
int allocating(int64_t begin, int64_t end, void *squares) {
    range work = {begin, end, squares, WEFT_ENOMEM};
    weft_task *task;
    int error = weft_spawn(&task, square_in_objects, &work);
    if (!error) error = weft_wait(task, NULL);
    return error ? error : work.error;
}

int failing(int64_t begin, int64_t end, void *squares) {
    if (begin <= 7 && 7 < end) return weft_fail(WEFT_EINVAL, "no square of 7");
    return plain(begin, end, squares);
}
