/* Writing the heap in V8's snapshot format, which Chrome's DevTools open. The JSON has the numbers
 * of nodes and edges, an array of all nodes, an array of all edges, and an array of strings. A node
 * says how many of the edges are its own, and an edge names its target by position.
 *
 * The nodes are the root, the marked objects in the order of their addresses, and an owner for each
 * task or kind of root. The owners come last because their edges are named after the pause. Nothing
 * is stored for an object. The heap is scanned three times, to count, for the nodes and for the
 * edges, and an object's position comes from counting marks. So the extra memory is a 450th of the
 * heap, and a record for each root. */
#include "gc/debug/heap_snapshot.h"
#include "base/os/pages.h"
#include "base/runtime/output.h"
#include "gc/debug/root_name.h"
#include "gc/mark/drain.h"
#include "gc/mark/tracer.h"
#include <errno.h>

enum { NODE_FIELDS = 5, STRIDE = 64, STRIDES = WEFT__PAGE_SLOTS / STRIDE };

/* Indexes into the lists of types in META. DevTools gives no distances below a synthetic node other
 * than the root, so the owners are objects. */
enum { OBJECT_NODE = 3, SYNTHETIC_NODE = 9 };
enum { ELEMENT_EDGE = 1, PROPERTY_EDGE = 2 };

static const char META[] = WEFT__SNAPSHOT_OPENING
    "\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\"],"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\"],\"string\",\"number\",\"number\",\"number\"],"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"]},";

/* ---- The log of roots. ---- */

/* An entry is an object and the address of the root that points to it, or NULL and a kind of root.
 * For use after the pause, find_owners turns each object's entry into two integers. The first is
 * the position of the object's node. The second is the root's place, as root_name.h defines it. */
static weft__pairs roots;
static bool is_out_of_memory;

void weft__heap_snapshot_log_roots(const char *kind) {
    is_out_of_memory |= !weft__pairs_add(&roots, NULL, (void *)kind);
}

void weft__heap_snapshot_log_pointer(const void *object, const void *from) {
    if (!weft__is_in_heap(&weft__current_marking, (uintptr_t)from))
        is_out_of_memory |= !weft__pairs_add(&roots, (void *)object, (void *)from);
}

/* ---- The writer. ---- */

typedef struct owner {
    size_t name, roots; /* a string's index, and how many of the log's roots are its own */
} owner;

/* One mapping holds this and its arrays, and only what is used takes memory. */
typedef struct writer {
    size_t size; /* of the mapping */
    weft__root_namer *namer;
    weft__output out;
    char buffer[64 << 10];

    /* The strings are the types' names, the root's, and then those in `texts`. */
    size_t types, strings;
    char *texts, *texts_end; /* each ends with a NUL */
    owner *owners;
    size_t owner_count;

    /* For each page, the number of marked objects before it. For each STRIDE slots, the number
     * before them on their page. */
    size_t *page_ranks;
    uint16_t (*slot_ranks)[STRIDES];

    size_t objects, edges; /* in this pass, so far */
    uint64_t checksum;     /* of the objects' numbers of edges, in this pass */
    const char *object;    /* the one being scanned */
    size_t object_edges;
} writer;

static writer *self;

/* Writes a row of an array. */
static void put_row(const uint64_t *numbers, size_t count) {
    for (size_t index = 0; index < count; index++) {
        weft__output_text(&self->out, ",");
        weft__output_number(&self->out, numbers[index]);
    }
    weft__output_text(&self->out, "\n");
}

static size_t add_string(const char *text) {
    size_t size = strlen(text) + 1;
    memcpy(self->texts_end, text, size);
    self->texts_end += size;
    return self->strings++;
}

/* ---- Objects. ---- */

static size_t count_marks(const uint8_t *states, size_t count) {
    size_t marks = 0;
    for (uint8_t mark = weft__space.mark; count > 0; count--) marks += *states++ == mark;
    return marks;
}

static void rank_objects(void) {
    for (size_t index = 0, before = 0; index < weft__space.extent; index++) {
        const weft__page *page = &weft__space.pages[index];
        if (!weft__page_has_objects(page)) continue;
        self->page_ranks[index] = before;
        for (size_t slot = 0; slot < page->slots; slot += STRIDE) {
            self->slot_ranks[index][slot / STRIDE] = (uint16_t)(before - self->page_ranks[index]);
            size_t left = page->slots - slot;
            before += count_marks(page->states + slot, left < STRIDE ? left : STRIDE);
        }
    }
}

/* Where an object's node begins in the array of nodes. */
static uint64_t position_of(const void *object) {
    weft__slot slot = weft__slot_at(&weft__space, (uintptr_t)object);
    if (!slot.page) __builtin_unreachable();
    size_t index = weft__page_index(slot.page), number = (size_t)(slot.state - slot.page->states);
    size_t rank = self->page_ranks[index] + self->slot_ranks[index][number / STRIDE] +
                  count_marks(slot.state - number % STRIDE, number % STRIDE);
    return (1 + rank) * NODE_FIELDS;
}

static void count_edge(const void *target, const void *from) {
    (void)target, (void)from;
    self->object_edges++;
}

/* An edge is labelled with the index of its word. Those of a trace function are counted instead. */
static void put_edge(const void *target, const void *from) {
    size_t word = (size_t)((const char *)from - self->object) / sizeof(void *);
    size_t label = weft__main_tracer()->source ? self->object_edges : word;
    put_row((uint64_t[]){ELEMENT_EDGE, label, position_of(target)}, 3);
    self->object_edges++;
}

/* Objects never move, so an id from the address lets DevTools compare two snapshots. The odd ids
 * are the objects'. */
static void put_node(const weft__page *page) {
    uint64_t id = (uint64_t)(self->object - weft__space.base) / WEFT__GRANULE * 2 + 1;
    put_row((uint64_t[]){OBJECT_NODE, page->type, id, page->slot_size, self->object_edges},
            NODE_FIELDS);
}

/* One pass over the marked objects. Returns its checksum. `after_edges` may be NULL. */
static uint64_t scan_objects(void (*on_edge)(const void *target, const void *from),
                             void (*after_edges)(const weft__page *page)) {
    weft_gc_tracer *tracer = weft__main_tracer();
    tracer->observe = on_edge;
    tracer->observes_marked = true;
    self->objects = self->edges = self->checksum = 0;
    for (size_t index = 0; index < weft__space.extent && !self->out.error; index++) {
        const weft__page *page = &weft__space.pages[index];
        for (size_t slot = 0; weft__page_has_objects(page) && slot < page->slots; slot++) {
            if (page->states[slot] != weft__space.mark) continue;
            const char *object = self->object = weft__page_memory(page) + slot * page->slot_size;
            self->object_edges = 0;
            if (page->scan != WEFT__SCAN_NOTHING)
                weft__tracer_scan(
                    tracer, weft__words_of(page->scan, object, object, object + page->slot_size));
            if (after_edges) after_edges(page);
            self->edges += self->object_edges;
            self->checksum += ++self->objects * (self->object_edges + 1);
        }
    }
    tracer->observe = NULL;
    tracer->observes_marked = false;
    return self->checksum;
}

/* ---- Roots. ---- */

/* Returns the number of roots. */
static size_t find_owners(void) {
    const char *kind = NULL;
    const void *identity = NULL;
    size_t count = 0;
    for (struct weft__pair *root = roots.items; root < roots.items + roots.count; root++) {
        if (!root->first) {
            kind = root->second;
            continue;
        }
        weft__root_name name = weft__root_name_of(self->namer, kind, root->second);
        if (name.identity != identity)
            self->owners[self->owner_count++].name = add_string(name.owner);
        identity = name.identity;
        self->owners[self->owner_count - 1].roots++;
        *root =
            (struct weft__pair){(void *)(uintptr_t)position_of(root->first), (void *)name.place};
        count++;
    }
    return count;
}

static void put_owner_nodes(void) {
    for (size_t index = 0; index < self->owner_count; index++) {
        const owner *each = &self->owners[index];
        put_row((uint64_t[]){OBJECT_NODE, each->name, 2 * index + 2, 0, each->roots}, NODE_FIELDS);
    }
}

static void put_edges_to_owners(void) {
    for (size_t index = 1; index <= self->owner_count; index++)
        weft__output_format(&self->out, "%s%d,%zu,%zu\n", index > 1 ? "," : "", ELEMENT_EDGE, index,
                            (self->objects + index) * NODE_FIELDS);
}

/* A run of roots in one function or variable shares a string. */
static void put_edges_from_owners(void) {
    const char *last_text = "";
    for (size_t index = 0; index < roots.count && !self->out.error; index++) {
        uintptr_t position = (uintptr_t)roots.items[index].first,
                  place = (uintptr_t)roots.items[index].second;
        if (!position) continue; /* the entry is a kind of root */
        if (!place) {
            put_row((uint64_t[]){ELEMENT_EDGE, index, position}, 3);
            continue;
        }
        const char *text = weft__root_place_name(self->namer, place);
        if (strcmp(text, last_text) != 0) {
            last_text = self->texts_end;
            add_string(text);
        }
        put_row((uint64_t[]){PROPERTY_EDGE, self->strings - 1, position}, 3);
    }
}

/* ---- The file. ---- */

static void put_string(const char *before, const char *text) {
    weft__output_text(&self->out, before);
    weft__output_json_text(&self->out, text);
    weft__output_text(&self->out, "\"");
}

static void put_strings(void) {
    weft__output_text(&self->out, "],\n\"strings\":[");
    for (size_t type = 0; type < self->types; type++)
        put_string(type ? ",\n\"" : "\"", weft__types[type]->options.name);
    for (const char *text = self->texts; text < self->texts_end; text += strlen(text) + 1)
        put_string(",\n\"", text);
    weft__output_text(&self->out, "]}\n");
}

/* False if the objects' pointers were not the same in every pass. */
static bool put_heap(void) {
    add_string("");
    rank_objects();
    size_t root_count = find_owners();
    uint64_t checksum = scan_objects(count_edge, NULL);
    weft__output_text(&self->out, META);
    weft__output_format(
        &self->out, "\"node_count\":%zu,\"edge_count\":%zu,\"trace_function_count\":0},\n",
        1 + self->objects + self->owner_count, self->owner_count + self->edges + root_count);
    weft__output_format(&self->out, "\"nodes\":[%d,%zu,0,0,%zu\n", SYNTHETIC_NODE, self->types,
                        self->owner_count);
    bool is_steady = scan_objects(count_edge, put_node) == checksum;
    put_owner_nodes();
    weft__output_text(&self->out, "],\n\"edges\":[");
    put_edges_to_owners();
    return scan_objects(put_edge, NULL) == checksum && is_steady;
}

/* NULL when out of memory. */
static writer *new_writer(const weft__owned_file *file) {
    size_t pages = weft__space.extent;
    size_t size = sizeof *self + pages * (sizeof *self->page_ranks + sizeof *self->slot_ranks) +
                  (roots.count + 1) * (sizeof(owner) + 2 * (size_t)WEFT__ROOT_NAME);
    writer *made = weft__pages_map_sparse(size);
    if (!made) return NULL;
    made->size = size;
    made->namer = weft__root_namer_new();
    made->out = (weft__output){made->buffer, sizeof made->buffer, .file = file};
    made->strings = made->types = weft__type_count;
    made->page_ranks = (size_t *)(made + 1);
    made->slot_ranks = (void *)(made->page_ranks + pages);
    made->owners = (owner *)(made->slot_ranks + pages);
    made->texts = made->texts_end = (char *)(made->owners + roots.count);
    if (made->namer) return made;
    weft__pages_unmap(made, size);
    return NULL;
}

void weft__heap_snapshot_write(void *arg) {
    weft__heap_snapshot_request *request = arg;
    size_t marked = weft__main_tracer()->marked_bytes;
    self = is_out_of_memory ? NULL : new_writer(&request->file);
    request->error = !self ? ENOMEM : put_heap() ? 0 : EAGAIN;
    /* A trace function may have given a pointer that it did not give while marking. */
    if (!request->error && weft__main_tracer()->marked_bytes != marked) request->error = EAGAIN;
    weft__main_tracer()->count = 0;
}

void weft__heap_snapshot_finish(void *arg) {
    weft__heap_snapshot_request *request = arg;
    if (self) {
        put_edges_from_owners();
        put_strings();
        if (weft__output_flush(&self->out)) request->error = self->out.error;
        weft__root_namer_free(self->namer);
        weft__pages_unmap(self, self->size);
    }
    weft__pairs_free(&roots);
    is_out_of_memory = false;
}
