/* Looking up names. A numeric address and port are converted on the spot. Anything else goes to the
 * system's resolver, which blocks and cannot be interrupted. So each look-up gets a thread of its
 * own, and a task that is canceled or times out abandons that thread.
 *
 * uv_getaddrinfo is not used. libuv's pool runs two look-ups at a time, so two slow ones would hold
 * up all others, and a shutdown or an exit would wait for an abandoned one.
 *
 * The task and the thread share a record on the heap. Each exchanges its `state` when it is done
 * with the record, and whichever comes second frees it. */
#include "sched/io/resolver.h"
#include "base/os/chaos.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/error.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/run/call.h"
#include "sched/sync/park.h"
#include "sched/thread/topology.h"
#include <stdlib.h>
#include <string.h>
#include <weft/cancel.h>
#include <weft/runtime.h>
#include <weft/sync.h>

enum { MOST_THREADS = 256, HOST_SIZE = 256, SERVICE_SIZE = 64 };
enum { ASKING, ANSWERED, ABANDONED };

typedef struct look_up {
    _Atomic uint32_t state;
    weft__os_thread thread;
    weft_network network;
    char host[HOST_SIZE], service[SERVICE_SIZE];

    /* The answer, which the task reads once `state` is ANSWERED. */
    int error;
    const char *reason;
    weft__addresses found;
} look_up;

static _Atomic uint32_t look_ups; /* records that exist, and so threads; at most MOST_THREADS */

static void reset_in_child(void) { look_ups = 0; }

WEFT__ATFORK(.child = reset_in_child)

static int count_look_up(uint64_t deadline) {
    int error = 0;
    while (!error) {
        uint32_t seen = look_ups;
        if (seen == MOST_THREADS)
            error = weft__park(&look_ups, seen, "a thread for a look-up", &deadline);
        else if (atomic_compare_exchange_weak(&look_ups, &seen, seen + 1))
            break;
    }
    return error;
}

static void free_look_up(look_up *own) {
    weft__free(own);
    weft__check(look_ups > 0);
    look_ups--;
    weft_unpark((const uint32_t *)&look_ups, 1);
}

static void ask(void *arg) {
    look_up *own = arg;
    weft__topology_unbind();
    weft__name name = {own->network, own->host, own->service};
    own->error = weft__name_look_up(&name, false, &own->found, &own->reason);
    weft__chaos();
    if (atomic_exchange(&own->state, ANSWERED) == ASKING) {
        weft_unpark((const uint32_t *)&own->state, 1);
    } else {
        weft__free(own->found.each);
        free_look_up(own);
    }
}

static void join_thread(void *thread) { weft__os_thread_join(*(weft__os_thread *)thread); }

/* The thread is joined if it has answered, so only an abandoned one can outlive a shutdown. */
static int await_answer(look_up *own, weft__addresses *found, uint64_t deadline) {
    weft__os_thread thread = own->thread;
    int error = 0;
    while (!error && own->state == ASKING)
        error = weft__park(&own->state, ASKING, "name look-up", &deadline);
    weft__chaos();
    if (atomic_exchange(&own->state, ABANDONED) == ASKING) {
        weft__check(error);
        weft__os_thread_detach(thread);
        return error;
    }
    weft__blocking(join_thread, &thread);
    *found = own->found;
    error = own->error ? weft__fail_literal(own->error, own->reason) : 0;
    free_look_up(own);
    return error;
}

static int ask_on_thread(const weft__name *name, weft__addresses *found, uint64_t deadline) {
    if (weft_now() >= deadline) return WEFT_ETIMEDOUT;
    int error = count_look_up(deadline);
    if (error) return error;
    look_up *own = weft__alloc(sizeof *own);
    if (own) {
        own->network = name->network;
        memcpy(own->host, name->host, strlen(name->host));
        memcpy(own->service, name->service, strlen(name->service));
        error = weft__os_thread_start(&own->thread, ask, own,
                                      (weft__os_thread_options){"weft resolver"});
        if (!error) return await_answer(own, found, deadline);
        weft_fail(WEFT_ENOMEM, "cannot start a thread for the look-up: %s", strerror(error));
    }
    free_look_up(own);
    return WEFT_ENOMEM;
}

/* glibc would take port 65536 for port 0, and so on. */
static bool is_port_out_of_range(const char *service) {
    char *end;
    return strtoull(service, &end, 10) > UINT16_MAX && !*end;
}

int weft__resolve(weft__name name, weft__addresses *found, uint64_t deadline) {
    *found = (weft__addresses){0};
    if (!name.host || !*name.host) return weft__fail_literal(WEFT_EINVAL, "there is no host");
    if (!name.service || !*name.service) name.service = "0";
    size_t length = strlen(name.host);
    if (length >= HOST_SIZE || strlen(name.service) >= SERVICE_SIZE)
        return weft__fail_literal(WEFT_EINVAL, "the name is too long");
    if (is_port_out_of_range(name.service))
        return weft__fail_literal(WEFT_EINVAL, "a port is a number from 0 to 65535");
    if (weft_canceled()) return WEFT_ECANCELED;

    char unbracketed[HOST_SIZE] = "";
    if (name.host[0] == '[' && name.host[length - 1] == ']')
        name.host = memcpy(unbracketed, name.host + 1, length - 2);
    const char *reason;
    int error = weft__name_look_up(&name, true, found, &reason);
    if (error == WEFT_ENONAME) return ask_on_thread(&name, found, deadline);
    return error ? weft__fail_literal(error, reason) : 0;
}
