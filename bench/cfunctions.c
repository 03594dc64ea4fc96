/* The workloads of cfunctions. Their peer is peers/callbacks.c. */
#include "workload.h"
#include <stdatomic.h>

typedef long (*unary)(long);

static const weft_signature *signature;

static void parse_signature(void) { require(weft_signature_parse(&signature, "i64(i64)")); }

static long add_context(long x, void *context) { return x + (long)context; }

static unary make(long context, unsigned flags) {
    weft_fn code;
    require(weft_cfunction_new(&code, signature, (weft_fn)add_context, (void *)context, flags));
    return (unary)code;
}

/* ---- create: makes, calls and frees a raw cfunction ---- */

static int create_some(int64_t begin, int64_t end, void *total) {
    long sum = 0;
    for (long i = begin; i < end; i++) {
        unary code = make(i, WEFT_CFUNCTION_RAW);
        sum += code(1);
        require(weft_cfunction_free((weft_fn)code));
    }
    *(atomic_long *)total += sum;
    return 0;
}

static long run_create(long count) {
    atomic_long total = 0;
    require(weft_for(0, count, create_some, &total));
    return total;
}

/* ---- call: calls one function from one thread. call-plain is the floor ---- */

static long call(unary volatile code, long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) sum += code(i);
    return sum;
}

static long add_one(long x) { return x + 1; }

static void add_for_interpreter(const weft_signature *called, void *result, void *const *arguments,
                                void *context) {
    (void)called;
    *(long *)result = *(long *)arguments[0] + (long)context;
}

static long run_call_plain(long count) { return call(add_one, count); }
static long run_call(long count) { return call(make(1, WEFT_CFUNCTION_RAW), count); }
static long run_call_managed(long count) { return call(make(1, 0), count); }

static long run_call_handler(long count) {
    weft_fn code;
    require(weft_cfunction_new(&code, signature, (weft_fn)add_for_interpreter, (void *)1,
                               WEFT_CFUNCTION_HANDLER));
    return call((unary)code, count);
}

const workload cfunction_workloads[] = {
    {"create", run_create, parse_signature},
    {"call-plain", run_call_plain},
    {"call", run_call, parse_signature},
    {"call-managed", run_call_managed, parse_signature},
    {"call-handler", run_call_handler, parse_signature},
    {0},
};
