/* Marking the static data of modules. */
#include "gc/mark/static_data.h"
#include "base/os/module.h"
#include "gc/mark/mark.h"

enum { NONE, LINKED, ALL };

static const weft__setting_word choices[] = {{"linked", LINKED}, {"all", ALL}, {"none", NONE}, {0}};
weft__setting weft__static_roots = {"static_roots", WEFT__SETTING_CHOICE, .words = choices,
                                    .live = true, .value = LINKED};

static bool mark_module(const weft__module *module, void *is_program) {
    bool is_wanted = *(bool *)is_program || weft__static_roots.value == ALL ||
                     weft__module_contains(module, choices) || weft__module_needs_weft(module);
    *(bool *)is_program = false; /* it comes first */
    if (is_wanted) weft__module_visit_data(module, weft__mark_range);
    return false;
}

void weft__static_data_mark(void) {
    if (weft__static_roots.value != NONE) weft__modules_visit(mark_module, &(bool){true});
}
