/* Making garbage that a conservative collector can be sure to see as such. */
#pragma once
#include "tests/support.h"
#include <pthread.h>

typedef struct errand {
    void (*fn)(void *arg);
    void *arg;
} errand;

static inline void *run_errand(void *arg) {
    const errand *call = arg;
    call->fn(call->arg);
    return NULL;
}

/* Runs fn on a thread that then ends, so that no stack or register keeps what it touched. */
static inline void without_trace(void (*fn)(void *arg), void *arg) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_errand, &(errand){fn, arg}), 0);
    pthread_join(thread, NULL);
}

static inline void look(void *arg) {
    void **weak = arg;
    *weak = as_pointer(weft_gc_weak_get(*weak) != NULL);
}

static inline bool survives_collection(weft_gc_weak *weak) {
    weft_gc_collect();
    void *answer = weak;
    without_trace(look, &answer);
    return answer;
}
