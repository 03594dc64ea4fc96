/* What a compiler would work out from the description and put into its instructions, as offsets in
 * a record of 8-byte words. */
#pragma once

#define PLAN_RUNS 0
#define PLAN_NEXT 8 /* of the run for cells, from the runs */
#define PLAN_END 16
#define PLAN_CELL_SIZE 24
#define PLAN_CARD_SHIFT 32
#define PLAN_CARD_MASK 40
#define PLAN_CARDS 48
#define PLAN_FLAG 56
#define PLAN_KEEP 64     /* ANDed with the stored value before the barrier: 0 is a compiler's bug */
#define PLAN_STEPS 72    /* counts down at each instruction; at 0 the code stands still, */
#define PLAN_STANDING 80 /* until this is cleared */
