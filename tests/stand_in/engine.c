/* The threads that stand for the GPU. Each takes the next operation of any stream that is ready,
 * at random, so that an order which nothing asked for does not hold. */
#include "base/os/race.h"
#include "base/util/hash.h"
#include "tests/stand_in/stand_in.h"
#include <stdlib.h>
#include <string.h>

enum { ENGINES = 3 };

typedef struct item {
    weft__link link;
    operation work;
    max_align_t data[];
} item;

static pthread_t engines[ENGINES];
static pthread_cond_t more_work = PTHREAD_COND_INITIALIZER, stream_idle = PTHREAD_COND_INITIALIZER;
static weft__list busy_streams, destroyed_streams;
static _Thread_local weft__cu_stream running TLS_MODEL;
static uint64_t random_state;
static bool stopping;

static item *item_at(weft__link *link) { return weft__container(link, item, link); }

static void append_copy(weft__list *list, operation work) {
    item *copy = malloc(sizeof *copy + work.size);
    if (!copy) abort();
    copy->work = work;
    copy->work.data = work.size ? memcpy(copy->data, work.data, work.size) : NULL;
    weft__list_append(list, &copy->link);
}

void stand_in_append(weft__cu_stream stream, operation work) {
    append_copy(stream->capture ? &stream->capture->operations : &stream->queue, work);
    if (stream->capture || stream->queued++ != stream->completed) return;
    weft__list_append(&busy_streams, &stream->link);
    pthread_cond_signal(&more_work);
}

void stand_in_replay(weft__cu_stream stream, const struct CUgraph_st *graph) {
    for (weft__link *link = graph->operations.first; link; link = link->next)
        stand_in_append(stream, item_at(link)->work);
}

void stand_in_copy_graph(struct CUgraph_st *to, const struct CUgraph_st *from) {
    for (weft__link *link = from->operations.first; link; link = link->next)
        append_copy(&to->operations, item_at(link)->work);
}

void stand_in_clear_graph(struct CUgraph_st *graph) {
    for (weft__link *link = graph->operations.first, *next; link; link = next) {
        next = link->next;
        free(item_at(link));
    }
}

void stand_in_await(weft__cu_stream stream) {
    for (uint64_t count = stream->queued; stream->completed < count;)
        pthread_cond_wait(&stream_idle, &stand_in_lock);
}

static bool is_ready(weft__cu_stream stream) {
    if (stream->running) return false;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): run_next unlinks an item before freeing it */
    const operation *next = &item_at(stream->queue.first)->work;
    return !(next->exclusive && *next->exclusive) &&
           !(next->after && next->after->completed < next->after_count);
}

static weft__cu_stream choose_stream(void) {
    weft__cu_stream chosen = NULL;
    uint64_t ready = 0;
    for (weft__link *link = busy_streams.first; link; link = link->next) {
        weft__cu_stream stream = weft__container(link, struct CUstream_st, link);
        if (is_ready(stream) && weft__random(&random_state) % ++ready == 0) chosen = stream;
    }
    if (ready > 1) pthread_cond_signal(&more_work);
    return chosen;
}

weft__cu_stream stand_in_running_stream(void) { return running; }

/* After a fault, work is dropped. */
static void run_next(weft__cu_stream stream) {
    item *next = item_at(weft__list_take(&stream->queue));
    const operation *work = &next->work;
    if (work->run && !stream->context->fault) {
        running = stream;
        stream->running = true;
        if (work->exclusive) *work->exclusive = true;
        pthread_mutex_unlock(&stand_in_lock);
        result outcome = work->run(work->data);
        pthread_mutex_lock(&stand_in_lock);
        if (work->exclusive) *work->exclusive = false;
        stream->running = false;
        if (!stream->context->fault) stream->context->fault = outcome;
    }
    free(next);
    if (++stream->completed == stream->queued) weft__list_remove(&busy_streams, &stream->link);
    pthread_cond_broadcast(&stream_idle);
}

static void *run_engine(void *unused) {
    WEFT__RACE_IGNORE; /* a host's sanitizer does not see a real GPU either */
    pthread_mutex_lock(&stand_in_lock);
    while (!stopping) {
        weft__cu_stream stream = choose_stream();
        if (stream)
            run_next(stream);
        else
            pthread_cond_wait(&more_work, &stand_in_lock);
    }
    pthread_mutex_unlock(&stand_in_lock);
    return unused;
}

void stand_in_start_engines(void) {
    stopping = false;
    for (int i = 0; i < ENGINES; i++)
        if (pthread_create(&engines[i], NULL, run_engine, NULL)) abort();
}

void stand_in_stop_engines(void) {
    pthread_mutex_lock(&stand_in_lock);
    stopping = true;
    pthread_cond_broadcast(&more_work);
    pthread_mutex_unlock(&stand_in_lock);
    for (int i = 0; i < ENGINES; i++) pthread_join(engines[i], NULL);
    for (weft__link *link; (link = weft__list_take(&destroyed_streams));)
        stand_in_delete(weft__container(link, struct CUstream_st, link));
}

void stand_in_bury(weft__cu_stream stream) { weft__list_append(&destroyed_streams, &stream->link); }
