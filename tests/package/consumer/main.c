/* A host that reaches every layer, so that each must link: a task runs a collected closure.
 * It is both C and C++. */
#include <stdio.h>
#include <weft.h>

static void *add(void *sum, const int *amount) {
    *(int *)sum += *amount;
    return NULL;
}

int main(void) {
    int sum = 40, *amount = (int *)weft_gc_alloc(sizeof *amount);
    if (!amount) return 1;
    *amount = 2;
    const weft_signature *signature;
    weft_fn code;
    weft_task *task;
    int64_t jemalloc;
    if (weft_signature_parse(&signature, "ptr(ptr)") ||
        weft_cfunction_new(&code, signature, (weft_fn)add, amount, 0) ||
        weft_spawn(&task, (void *(*)(void *))code, &sum) || weft_wait(task, NULL) ||
        weft_stat("memory.jemalloc", &jemalloc) || (!weft_gpu_available() && !*weft_last_error())) {
        fprintf(stderr, "%s\n", weft_last_error());
        return 1;
    }
    printf("%d, jemalloc %d\n", sum, (int)jemalloc);
}
