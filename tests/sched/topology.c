/* Near victims, binding and NUMA-local stacks, on machines that hwloc makes up. */
#include "sched/thread/topology.h"
#include "sched/run/queue.h"
#include "sched/run/scheduler.h"
#include "tests/support.h"
#include <pthread.h>
#include <sched.h>

/* Processors 0 to 3 are on one node, and each pair shares a cache. */
static void make_up_machine(void) {
    setenv("HWLOC_SYNTHETIC", "numa:2 l3:2 core:2 pu:1", 1);
    weft__topology_load();
}

static int distances(void) {
    make_up_machine();
    require(weft__topology_nearest() == 0);
    require(weft__topology_distance(4, 5) == 0 && weft__topology_distance(4, 6) == 1);
    require(weft__topology_distance(3, 4) == WEFT__FARTHEST);
    require(weft__topology_node(3) == 0 && weft__topology_node(4) == 1);
    return 0;
}

static pthread_barrier_t barrier;

static void *attach_and_stay(void *unused) {
    weft_thread_attach();
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static int near_victims_first(void) {
    enum { VICTIMS = 8 };
    make_up_machine();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0 && weft_thread_attach() == 0);
    pthread_barrier_init(&barrier, NULL, VICTIMS + 1);
    for (int index = 0; index < VICTIMS; index++)
        pthread_create(&(pthread_t){0}, NULL, attach_and_stay, NULL);
    pthread_barrier_wait(&barrier);

    weft__runnable works[VICTIMS];
    int place = VICTIMS;
    for (weft__thread *victim = weft__threads(); place-- > 0; victim = victim->next) {
        victim->place = place;
        weft__thread_activate(victim);
        weft__deque_push(&victim->deques[WEFT__LEVEL_OFFER], &works[place]);
    }
    for (int taken = 0, last = 0; taken < VICTIMS; taken++) {
        const weft__runnable *work = weft__queue_steal(weft__thread_self(), WEFT__LEVELS);
        require(work);
        int distance = weft__topology_distance(weft__topology_place(), (int)(work - works));
        require(distance >= last);
        last = distance;
    }
    return 0;
}

static int stacks_stay_on_their_node(void) {
    enum { SIZE = 64 << 10 };
    static weft__stack_cache first = {.node = 0}, second = {.node = 1}, third = {.node = 0};
    weft__stack *warmed = weft__stack_warm(&first, weft__stack_reserve(&first, SIZE), abort);
    weft__stack *traded = weft__stack_warm(&second, warmed, abort);
    require(warmed->node == 0 && traded != warmed && traded->node == 1);
    require(weft__stack_reserve(&third, SIZE) == warmed);
    return 0;
}

static int note_processor(int64_t begin, int64_t end, void *sets) {
    (void)end;
    return sched_getaffinity(0, sizeof(cpu_set_t), (cpu_set_t *)sets + begin);
}

static int binding(void) {
    int64_t cores;
    static cpu_set_t before, sets[1024], all;
    sched_getaffinity(0, sizeof before, &before);
    unsetenv("WEFT_THREADS");
    require(weft_configure("bind", "cores") == 0 && weft_stat("sched.threads", &cores) == 0);
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_STATIC};
    require(weft_for_with(0, cores, note_processor, sets, &options) == 0);
    require(CPU_EQUAL(&sets[0], &before)); /* the host's own thread is left alone */
    for (int index = 1; index < cores; index++) {
        CPU_OR(&all, &all, &sets[index]);
        require(CPU_COUNT(&sets[index]) == 1 && CPU_COUNT(&all) == index);
    }
    require(weft_configure("bind", "off") == WEFT_EBUSY);
    return 0;
}

static int init_after_helpers(void) {
    require(weft_configure("threads", "2") == 0 && weft_configure("bind", "off") == 0);
    weft__scheduler_start_helpers();
    require(weft__scheduler.running && !weft__topology_loaded);
    require(weft_init() == 0 && weft__topology_loaded);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"distances follow caches and nodes", passes_apart, .initial_state = distances},
        {"near victims come first", passes_apart, .initial_state = near_victims_first},
        {"stacks stay on their node", passes_apart, .initial_state = stacks_stay_on_their_node},
        {"each worker is bound to a processor of its own", passes_apart, .initial_state = binding},
        {"weft_init reads the machine after helpers", passes_apart,
         .initial_state = init_after_helpers},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
