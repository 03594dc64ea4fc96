/* The program that debugger.sh looks at. */
#include "tests/dump/scene.h"

static void *nothing(void *unused) { return unused; }

__attribute__((noinline)) static void in_place(void) { scene_keep_frame(); }

static char *volatile collected;

int main(void) {
    scene_begin();
    collected = weft_gc_alloc(16);
    *collected = 'w';
    weft_detach(scene_spawn("odd \"name\xff", nothing, NULL));
    in_place();
    scene_end();
    return 0;
}
