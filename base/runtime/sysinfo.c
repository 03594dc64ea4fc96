/* Asking the parts for their facts, and those of the runtime as a whole. It keeps no state. */
#include "base/runtime/sysinfo.h"
#include "base/os/system.h"
#include "base/runtime/subsystem.h"
#include "base/util/text.h"
#include <inttypes.h>
#include <stdio.h>
#include <weft/error.h>
#include <weft/runtime.h>

struct weft__sysinfo {
    int (*visit)(const weft_fact *fact, void *arg);
    void *arg;
    const char *topic;
    int result;
};

static void tell(weft__sysinfo *facts, const char *name, weft_fact_kind kind, const char *text,
                 uint64_t number) {
    weft_fact fact = {sizeof fact, facts->topic, name, kind, text, (int64_t)number};
    if (!facts->result) facts->result = facts->visit(&fact, facts->arg);
}

static void tell_number(weft__sysinfo *facts, const char *name, weft_fact_kind kind,
                        uint64_t number, const char *why_not) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    if (number > INT64_MAX)
        tell(facts, name, WEFT_FACT_NONE, why_not, 0);
    else
        tell(facts, name, kind, digits, number);
}

bool weft__sysinfo_is_wanted(const weft__sysinfo *facts) { return facts->result == 0; }

void weft__sysinfo_text(weft__sysinfo *facts, const char *name, const char *text,
                        const char *why_not) {
    tell(facts, name, text ? WEFT_FACT_TEXT : WEFT_FACT_NONE, text ? text : why_not, 0);
}

void weft__sysinfo_number(weft__sysinfo *facts, const char *name, uint64_t number,
                          const char *why_not) {
    tell_number(facts, name, WEFT_FACT_NUMBER, number, why_not);
}

void weft__sysinfo_bytes(weft__sysinfo *facts, const char *name, uint64_t bytes,
                         const char *why_not) {
    tell_number(facts, name, WEFT_FACT_BYTES, bytes, why_not);
}

int weft_facts_visit(const char *topic, int (*visit)(const weft_fact *fact, void *arg), void *arg) {
    if (!visit) return weft_fail(WEFT_EINVAL, "weft_facts_visit needs a function");
    weft__sysinfo facts = {visit, arg};
    for (const weft__subsystem *part = weft__subsystems(); part && !facts.result;
         part = part->next) {
        if (!part->topic || (topic && !weft__text_is_word(topic, part->topic))) continue;
        facts.topic = part->topic;
        part->describe(&facts);
    }
    if (topic && !facts.topic)
        return weft_fail(WEFT_EINVAL, "there is no topic named \"%s\"", topic);
    return facts.result;
}

static void describe(weft__sysinfo *facts) {
    weft__system_names names = weft__system_get_names();
    weft__sysinfo_text(facts, "version", weft_version(), NULL);
    weft__sysinfo_text(facts, "build", WEFT_CHECKED ? "checked" : "normal", NULL);
    weft__sysinfo_text(facts, "system", names.system, NULL);
    weft__sysinfo_text(facts, "kernel_version", names.kernel_version, NULL);
    weft__sysinfo_text(facts, "libc_version", names.libc_version, NULL);
    weft__sysinfo_text(facts, "architecture", names.architecture, NULL);
}

WEFT__REGISTER static void register_subsystem(void) {
    static weft__subsystem part = {"facts", .topic = "runtime", .describe = describe};
    weft__subsystem_register(&part);
}
