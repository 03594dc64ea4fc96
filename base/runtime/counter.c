/* Looking up the parts' counters. */
#include "base/runtime/setting_text.h"
#include "base/runtime/subsystem.h"
#include <weft/error.h>
#include <weft/runtime.h>

/* A counter of a part that has not started may depend on its settings. */
static int load_settings(weft__subsystem *part) {
    if (part->running) return 0;
    weft__subsystems_lock();
    int error = weft__settings_load(part);
    weft__subsystems_unlock();
    return error;
}

int weft_stat(const char *name, int64_t *value) {
    if (!name || !value) return weft_fail(WEFT_EINVAL, "weft_stat needs a name and a place");
    for (weft__subsystem *part = weft__subsystems(); part; part = part->next) {
        for (const weft__counter *counter = part->counters; counter && counter->name; counter++) {
            if (!weft__text_is_word(name, counter->name)) continue;
            int error = load_settings(part);
            if (!error) *value = counter->value ? *counter->value : counter->read();
            return error;
        }
    }
    return weft_fail(WEFT_EINVAL, "there is no counter named \"%s\"", name);
}
