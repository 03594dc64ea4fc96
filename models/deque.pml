/* atomics/deque.h. The owner pushes and pops in every order, and two thieves steal at any time,
 * until the slots have been reused. Items are numbered from 1, and 0 is NULL.
 *
 * broken: relaxed_push  item_never_pushed
 * broken: relaxed_pop   item_taken_twice
 */
#define THREADS 3
#define SLOTS 2
#define ITEMS 7

#define BOTTOM 0
#define SLOT(index) (1 + (index) % SLOTS)
#define WORDS (1 + SLOTS)
#include "memory.pml"

hidden byte item_never_pushed, item_taken_twice, item_lost, wrong_end;

byte deque_top;
byte pushed;
byte inside; /* a bit for each item that has been pushed and not taken */

/* The step that decides who has the item. */
#define take(item, rivals) \
    forbid(item_never_pushed, item == 0); \
    forbid(item_taken_twice, !(inside & 1 << item)); \
    forbid(wrong_end, rivals); \
    inside = inside & ~(1 << item)
#define take_newest(item) take(item, inside >> item > 1)
#define take_oldest(item) take(item, inside & (1 << item) - 1)

inline deque_push() {
    bottom = load(BOTTOM);
    if
    :: bottom - deque_top >= SLOTS
    :: else ->
        atomic { pushed++; inside = inside | 1 << pushed; item = pushed };
        store_relaxed(SLOT(bottom), item);
        store_unless_broken(relaxed_push, BOTTOM, bottom + 1)
    fi
}

inline deque_pop() {
    if
    :: deque_top >= load(BOTTOM)
    :: else ->
        bottom = load(BOTTOM) - 1;
        store_unless_broken(relaxed_pop, BOTTOM, bottom);
        top = deque_top;
        item = load(SLOT(bottom));
        if
        :: top < bottom -> atomic { take_newest(item) }
        :: else ->
            if
            :: top > bottom
            :: else -> rmw(if :: deque_top == top -> deque_top++; take_newest(item) :: else fi)
            fi;
            store(BOTTOM, bottom + 1)
        fi
    fi
}

inline deque_steal() {
    top = deque_top;
    if
    :: top >= load(BOTTOM)
    :: else ->
        item = load(SLOT(top));
        rmw(if :: deque_top == top -> deque_top++; take_oldest(item) :: else fi)
    fi
}

active proctype owner() {
    byte self = 0, top, bottom, item;
    do
    ::  if
        :: pushed < ITEMS -> deque_push()
        :: deque_pop()
        fi;
        atomic {
            forbid(item_lost, inside && deque_top >= load(BOTTOM));
            top = 0; bottom = 0; item = 0
        }
    od
}

active [2] proctype thief() {
    byte self = _pid - 1, top, item;
    do
    :: deque_steal(); top = 0; item = 0
    od
}
