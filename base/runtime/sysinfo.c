/* weft_facts_visit, which calls each subsystem's `describe`, and the facts of the topic
 * "runtime". */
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

static void report(weft__sysinfo *info, const char *name, weft_fact_kind kind, const char *text,
                   uint64_t number) {
    weft_fact fact = {sizeof fact, info->topic, name, kind, text, (int64_t)number};
    if (!info->result) info->result = info->visit(&fact, info->arg);
}

static void report_number(weft__sysinfo *info, const char *name, weft_fact_kind kind,
                          uint64_t number, const char *why_not) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    if (number > INT64_MAX)
        report(info, name, WEFT_FACT_NONE, why_not, 0);
    else
        report(info, name, kind, digits, number);
}

bool weft__sysinfo_is_wanted(const weft__sysinfo *info) { return info->result == 0; }

void weft__sysinfo_text(weft__sysinfo *info, const char *name, const char *text,
                        const char *why_not) {
    report(info, name, text ? WEFT_FACT_TEXT : WEFT_FACT_NONE, text ? text : why_not, 0);
}

void weft__sysinfo_number(weft__sysinfo *info, const char *name, uint64_t number,
                          const char *why_not) {
    report_number(info, name, WEFT_FACT_NUMBER, number, why_not);
}

void weft__sysinfo_bytes(weft__sysinfo *info, const char *name, uint64_t bytes,
                         const char *why_not) {
    report_number(info, name, WEFT_FACT_BYTES, bytes, why_not);
}

int weft_facts_visit(const char *topic, int (*visit)(const weft_fact *fact, void *arg), void *arg) {
    if (!visit) return weft_fail(WEFT_EINVAL, "weft_facts_visit needs a function");
    weft__sysinfo info = {visit, arg};
    for (const weft__subsystem *subsystem = weft__subsystems(); subsystem && !info.result;
         subsystem = subsystem->next) {
        if (!subsystem->topic || (topic && !weft__text_is_word(topic, subsystem->topic))) continue;
        info.topic = subsystem->topic;
        subsystem->describe(&info);
    }
    if (topic && !info.topic)
        return weft_fail(WEFT_EINVAL, "there is no topic named \"%s\"", topic);
    return info.result;
}

static void describe(weft__sysinfo *info) {
    weft__system_names names = weft__system_get_names();
    weft__sysinfo_text(info, "version", weft_version(), NULL);
    weft__sysinfo_text(info, "build", WEFT_CHECKED ? "checked" : "normal", NULL);
    weft__sysinfo_text(info, "system", names.system, NULL);
    weft__sysinfo_text(info, "kernel_version", names.kernel_version, NULL);
    weft__sysinfo_text(info, "libc_version", names.libc_version, NULL);
    weft__sysinfo_text(info, "architecture", names.architecture, NULL);
}

WEFT__REGISTER static void register_subsystem(void) {
    static weft__subsystem subsystem = {"facts", .topic = "runtime", .describe = describe};
    weft__subsystem_register(&subsystem);
}
