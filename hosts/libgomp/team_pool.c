/* The pool of idle teams. Host tasks and nested regions borrow from it, so that a thousand host
 * tasks do not keep a thousand teams. */
#include "hosts/libgomp/task.h"
#include <pthread.h>

static gomp_lock pool_lock;
static gomp_team *pool;
static unsigned pooled_members;

gomp_team *gomp_team_borrow(void) {
    gomp_lock_acquire(&pool_lock);
    gomp_team *team = pool;
    if (team) {
        pool = team->next_free;
        pooled_members -= team->queue_count;
    }
    gomp_lock_release(&pool_lock);
    if (team) return team;
    team = gomp_allocate(1, sizeof *team, alignof(gomp_team));
    gomp_check(weft_team_new_with(&team->threads, &gomp_global.team));
    return team;
}

void gomp_team_free(gomp_team *team) {
    if (!team) return;
    weft_team_free(team->threads);
    gomp_queues_free(team);
    free(team);
}

/* The pool has room for the teams of a busy loop, but does not keep all those of a burst. */
void gomp_team_give_back(gomp_team *team, unsigned cores) {
    enum { POOLED_PER_CORE = 16 };
    unsigned most = POOLED_PER_CORE * cores;
    gomp_lock_acquire(&pool_lock);
    bool has_room = pooled_members < most;
    if (has_room) {
        team->next_free = pool;
        pool = team;
        pooled_members += team->queue_count;
    }
    gomp_lock_release(&pool_lock);
    if (!has_room) gomp_team_free(team);
}

void gomp_end_idle_threads(void) {
    gomp_initial *initial = gomp_self()->team->region.initial;
    gomp_team_free(initial->own_team);
    initial->own_team = NULL;
    gomp_lock_acquire(&pool_lock);
    gomp_team *teams = pool;
    pool = NULL;
    pooled_members = 0;
    gomp_lock_release(&pool_lock);
    for (gomp_team *next; teams; teams = next) {
        next = teams->next_free;
        gomp_team_free(teams);
    }
}

/* Another thread may have been changing the pool. Teams start new threads by themselves. */
static void reset_in_child(void) {
    if (!pool_lock) return;
    pool = NULL;
    pooled_members = 0;
    pool_lock = 0;
}

__attribute__((constructor)) static void register_atfork_handler(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}
