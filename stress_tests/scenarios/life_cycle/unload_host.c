/* A host that knows nothing of Weft. It loads, uses and unloads the plug-in that its argument
 * names. It then ends threads, raises the stop signal and forks, any of which could call into the
 * unloaded code. */
#include "stress_tests/scenarios/life_cycle/plug_in.h"
#include "stress_tests/support/process.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOADS = 3, THREADS = 3 };

static const plug_in *loaded;
static atomic_int working;
static atomic_bool is_loaded;

/* Threads poll with this and use no barrier, where ThreadSanitizer would not deliver the stop
 * signal. */
static void nap(void) { usleep(100); }

static void expect_success(const char *cause) {
    if (cause) errx(1, "%s", cause);
}

/* This thread stays attached to Weft, and exits only after the plug-in has been unloaded. */
static void *use_and_outlive(void *unused) {
    expect_success(loaded->work());
    for (working--; is_loaded;) nap();
    return unused;
}

static void load_use_and_unload(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    loaded = library ? dlsym(library, "the_plug_in") : NULL;
    if (!loaded) errx(1, "%s", dlerror());
    expect_success(loaded->open());
    is_loaded = true;
    working = THREADS;
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        if (pthread_create(&threads[index], NULL, use_and_outlive, NULL)) errx(1, "no thread");
    expect_success(loaded->work());
    while (working > 0) nap();
    expect_success(loaded->close());
    dlclose(library);
    is_loaded = false;
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);

    raise(SIGURG);
    int status;
    pid_t child = fork();
    if (child == 0) _exit(0);
    if (waitpid(child, &status, 0) != child || status != 0) errx(1, "a fork failed");
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "it takes the path of a plug-in");
    load_use_and_unload(argv[1]); /* libuv keeps a pipe from its first use on */
    int threads = count_threads(), descriptors = count_descriptors();
    if (threads > 1 + STRESS_SANITIZED) errx(1, "%d threads are left", threads);
    for (int load = 1; load < LOADS; load++) load_use_and_unload(argv[1]);
    if (count_threads() != threads || count_descriptors() != descriptors)
        errx(1, "%d threads and %d descriptors have become %d and %d", threads, descriptors,
             count_threads(), count_descriptors());
    return 0;
}
