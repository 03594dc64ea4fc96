/* Heaps whose pointers lead from page to page at random, and are many enough for marking to go
 * through the pages in address order (gc/mark/grey.h). */
#include "tests/gc/probes.h"

enum { NODES = 1 << 17, LARGEST = 640 };

typedef struct node {
    struct node *edges[2];
} node;

/* The collector does not scan this table, so only the edges keep nodes alive. Its entries are
 * disappearing links. */
static node **nodes;
static node *volatile root;
static weft_gc_type pair_type, record_type;
static unsigned seed = 1;

static size_t random_below(size_t end) { return (size_t)rand_r(&seed) % end; }

/* Of every kind that marking tells apart. */
static node *new_node(void) {
    size_t kind = random_below(64);
    if (kind == 0) return weft_gc_alloc(LARGEST);
    if (kind < 16) return weft_gc_alloc(48);
    return kind < 32 ? weft_gc_alloc_typed(record_type, 32)
                     : weft_gc_alloc_typed(pair_type, sizeof(node));
}

static void make_shuffled_nodes(void) {
    for (size_t index = 0; index < NODES; index++) {
        size_t other = random_below(index + 1);
        nodes[index] = nodes[other];
        assert_non_null(nodes[other] = new_node());
    }
}

/* A binary heap, whose leaves point back at random nodes. */
static void link_graph(void) {
    for (size_t edge = 0; edge < 2 * (size_t)NODES; edge++)
        weft_gc_store(&nodes[edge / 2]->edges[edge % 2],
                      nodes[edge + 1 < NODES ? edge + 1 : random_below(NODES)]);
}

static void link_list(void) {
    for (size_t index = 1; index < NODES; index++)
        weft_gc_store(&nodes[index - 1]->edges[1], nodes[index]);
}

static void check_all_survive(void (*link)(void), void (*collect)(void)) {
    weft_gc_disable();
    make_shuffled_nodes();
    link();
    root = nodes[0];
    for (size_t index = 0; index < NODES; index++)
        assert_ok(weft_gc_add_link((void **)&nodes[index], nodes[index]));
    assert_ok(weft_gc_enable());
    /* The second would miss an object that the first had left grey. */
    collect();
    weft_gc_collect();
    for (size_t index = 0; index < NODES; index++) {
        assert_non_null(nodes[index]);
        assert_ok(weft_gc_remove_link((void **)&nodes[index]));
    }
    root = NULL;
    weft_gc_collect();
}

static void a_full_collection_marks_a_graph(void **state) {
    (void)state;
    check_all_survive(link_graph, weft_gc_collect);
}

static void a_young_collection_marks_a_graph(void **state) {
    (void)state;
    check_all_survive(link_graph, weft_gc_collect_young);
}

static void a_full_collection_marks_a_list(void **state) {
    (void)state;
    check_all_survive(link_list, weft_gc_collect);
}

int main(void) {
    nodes = calloc(NODES, sizeof(void *));
    pair_type = new_type((weft_gc_type_options){.head = {2, 0x3}, .barrier = true});
    record_type = new_type((weft_gc_type_options){.head = {4, 0x3}, .barrier = true});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_collection_marks_a_graph),
        cmocka_unit_test(a_young_collection_marks_a_graph),
        cmocka_unit_test(a_full_collection_marks_a_list),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    free((void *)nodes);
    return failed;
}
