/* Settings and counters: parsing, changing and reporting them.
 *
 * A value comes from the built-in default, weft_configure_default, the environment or
 * weft_configure, and each of those origins overrides the ones before it. The environment is read
 * lazily, when any subsystem starts, and does not apply to a subsystem that has started. A
 * setting's `value` is atomic, and the subsystem lock guards its other fields. */
#include "base/os/chaos.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/util/text.h"
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

/* ---- Parsing and formatting. Letter case and surrounding spaces do not matter. ---- */

const weft__setting_word weft__on_or_off[] = {{"on", 1},  {"off", 0},  {"1", 1},
                                              {"0", 0},   {"true", 1}, {"false", 0},
                                              {"yes", 1}, {"no", 0},   {0}};

/* K, KB and KiB all mean 1,024 bytes, and so on. Returns 0 for anything else. */
static uint64_t unit_of(const char *suffix) {
    static const char letters[] = "kmgt";
    suffix = weft__skip_spaces(suffix);
    if (!*suffix || weft__text_is_word(suffix, "b")) return 1;
    const char *letter = strchr(letters, weft__ascii_lower(*suffix++));
    if (!letter || !(weft__text_is_word(suffix, "") || weft__text_is_word(suffix, "b") ||
                     weft__text_is_word(suffix, "ib")))
        return 0;
    return UINT64_C(1024) << (10 * (letter - letters));
}

/* A size may have a fraction, as in 1.5G. strtod would read the point by the host's locale. */
static bool scale_size(uint64_t *value, const char *rest) {
    double fraction = 0, weight = 1;
    if (*rest == '.')
        while (isdigit((unsigned char)*++rest)) fraction += (*rest - '0') * (weight /= 10);
    uint64_t unit = unit_of(rest);
    return unit && (unit > 1 || weight == 1) && !__builtin_mul_overflow(*value, unit, value) &&
           !__builtin_add_overflow(*value, (uint64_t)(fraction * (double)unit), value);
}

/* For any kind of setting but a path. It may overwrite *value even if it fails. */
static bool parse_value(const weft__setting *setting, const char *text, uint64_t *value) {
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        *value = word->value;
        if (weft__text_is_word(text, word->text)) return true;
    }
    text = weft__skip_spaces(text);
    const char *digits = text + (*text == '.');
    if (setting->kind == WEFT__SETTING_CHOICE || !isdigit((unsigned char)*digits)) return false;
    bool bits = setting->kind == WEFT__SETTING_BITS;
    char *rest;
    errno = 0;
    *value = strtoull(text, &rest, bits && weft__starts_with_name(text, "0x") ? 16 : 10);
    if (errno == ERANGE) return false; /* musl also sets it for the missing digits of ".5M" */
    if (setting->kind == WEFT__SETTING_SIZE ? !scale_size(value, rest)
                                            : !weft__text_is_word(rest, ""))
        return false;
    if (bits) return (*value & setting->least) == setting->least;
    return *value >= setting->least && *value <= setting->most;
}

static void format_number(const weft__setting *setting, uint64_t value, char *text, size_t size) {
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; setting->kind == WEFT__SETTING_SIZE && value && value % 1024 == 0 && unit < 4; unit++)
        value /= 1024;
    snprintf(text, size, "%" PRIu64 "%s", value, units[unit]);
}

/* Writes text that would be parsed as the value. Returns true if that is a count or a size, and not
 * a keyword or bits. */
static bool format_value(const weft__setting *setting, uint64_t value, char *text, size_t size) {
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        if (word->value != value) continue;
        snprintf(text, size, "%s", word->text);
        return false;
    }
    if (setting->kind == WEFT__SETTING_BITS) {
        snprintf(text, size, "%#" PRIx64, value);
        return false;
    }
    format_number(setting, value, text, size);
    return true;
}

/* Writes the error message for a text that parse_value refused. `name` is the setting or its
 * variable. */
static void explain_bad_value(const weft__setting *setting, const char *name, const char *text,
                              char *message, size_t size) {
    char takes[256] = "", least[24], most[24];
    format_number(setting, setting->least, least, sizeof least);
    format_number(setting, setting->most, most, sizeof most);
    int used = 0;
    if (setting->kind == WEFT__SETTING_BITS)
        used = snprintf(takes, sizeof takes, "a 64-bit number%s, such as 0xffffffffffff",
                        setting->least ? " that keeps the bits of an address" : "");
    else if (setting->kind != WEFT__SETTING_CHOICE)
        used = snprintf(takes, sizeof takes, "%s from %s to %s",
                        setting->kind == WEFT__SETTING_SIZE ? "a size such as 512M,"
                                                            : "a whole number",
                        least, most);
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        const char *separator = word[1].text ? ", " : " or ";
        used +=
            snprintf(takes + used, sizeof takes - used, "%s%s", used ? separator : "", word->text);
    }
    snprintf(message, size, "%s is \"%.200s\", but it takes %s", name, text, takes);
}

/* The start and length of the path in `text`, without the spaces around it. NULL means "off". */
static const char *trim_path(const char *text, size_t *length) {
    if (weft__text_is_word(text, "") || weft__text_is_word(text, "off")) return NULL;
    text = weft__skip_spaces(text);
    *length = strlen(text);
    while (isspace((unsigned char)text[*length - 1]) && *length > 1) --*length;
    return text;
}

enum { VARIABLE_SIZE = 64, MESSAGE_SIZE = 640 };

/* Writes the name of the setting's environment variable. Returns the variable's text if that has
 * yet to take effect, and otherwise NULL. */
static const char *read_variable(const weft__subsystem *subsystem, const weft__setting *setting,
                                 char variable[VARIABLE_SIZE]) {
    snprintf(variable, VARIABLE_SIZE, "WEFT_%s", setting->name);
    for (char *letter = variable; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z') *letter -= 'a' - 'A';
    if (subsystem->started || setting->origin > WEFT_SETTING_ENVIRONMENT) return NULL;
    const char *text = weft__environment(variable);
    return text && !weft__text_is_word(text, "") ? text : NULL;
}

/* ---- Changing. ---- */

static int change_path(weft__setting *setting, const char *name, const char *text) {
    size_t length;
    const char *found = trim_path(text, &length);
    char *path = found ? weft__copy_text(found) : NULL;
    if (found && !path) return WEFT_ENOMEM;
    if (path) path[length] = '\0';
    bool same = path && setting->path ? strcmp(path, setting->path) == 0 : path == setting->path;
    int error = same ? 0 : setting->accept_path(path);
    if (same || error) {
        weft__free(path);
        return error ? weft_fail(error, "%s is \"%s\": %s", name, text, weft_last_error()) : 0;
    }
    weft__free(setting->path);
    setting->path = path;
    return 0;
}

static int parse_or_fail(const weft__setting *setting, const char *name, const char *text,
                         uint64_t *value) {
    if (setting->kind == WEFT__SETTING_PATH || parse_value(setting, text, value)) return 0;
    char message[MESSAGE_SIZE];
    explain_bad_value(setting, name, text, message, sizeof message);
    return weft_fail(WEFT_EINVAL, "%s", message);
}

static int change_value(const weft__subsystem *subsystem, weft__setting *setting, uint64_t value) {
    if (subsystem->started && !setting->live && value != setting->value)
        return weft_fail(WEFT_EBUSY, "%s cannot change once the %s has started", setting->name,
                         subsystem->name);
    setting->value = value;
    if (subsystem->started && setting->changed) setting->changed();
    return 0;
}

/* The text is parsed even if a stronger origin overrides it. Otherwise a host's mistake would show
 * only for users who leave the variable unset.
 *
 * A host's default is stored even if an unread variable will override it, because the variable may
 * turn out to be invalid. A default path is not, because accepting it would create its file. */
static int change(const weft__subsystem *subsystem, weft__setting *setting, const char *text,
                  weft_setting_origin origin) {
    char variable[VARIABLE_SIZE];
    bool is_path = setting->kind == WEFT__SETTING_PATH;
    bool unread = read_variable(subsystem, setting, variable);
    weft_setting_origin current = unread && is_path ? WEFT_SETTING_ENVIRONMENT : setting->origin;
    const char *name = origin == WEFT_SETTING_ENVIRONMENT ? variable : setting->name;
    uint64_t value = 0;
    int error = parse_or_fail(setting, name, text, &value);
    if (error || origin < current) return error;
    error = is_path ? change_path(setting, name, text) : change_value(subsystem, setting, value);
    if (!error) setting->origin = origin;
    return error;
}

int weft__settings_load(const weft__subsystem *subsystem) {
    int error = 0;
    for (weft__setting *const *setting = subsystem->settings; setting && *setting && !error;
         setting++) {
        char variable[VARIABLE_SIZE];
        const char *text = read_variable(subsystem, *setting, variable);
        if (text) error = change(subsystem, *setting, text, WEFT_SETTING_ENVIRONMENT);
    }
    return error;
}

static int configure(const char *name, const char *value, weft_setting_origin origin) {
    if (!name || !value) return weft_fail(WEFT_EINVAL, "a setting needs a name and a value");
    for (weft__subsystem *subsystem = weft__subsystems(); subsystem; subsystem = subsystem->next) {
        for (weft__setting *const *setting = subsystem->settings; setting && *setting; setting++) {
            if (!weft__text_is_word(name, (*setting)->name)) continue;
            weft__subsystems_lock();
            int error = change(subsystem, *setting, value, origin);
            weft__subsystems_unlock();
            return error;
        }
    }
    return weft_fail(WEFT_EINVAL, "there is no setting named \"%s\"", name);
}

int weft_configure(const char *name, const char *value) {
    return configure(name, value, WEFT_SETTING_CONFIGURED);
}

int weft_configure_default(const char *name, const char *value) {
    return configure(name, value, WEFT_SETTING_HOST_DEFAULT);
}

/* ---- Reporting, which previews unread variables without applying them. ---- */

typedef struct setting_report {
    weft_setting record;
    char variable[VARIABLE_SIZE], error[MESSAGE_SIZE];
    char value[WEFT__PATH_SIZE + 1]; /* one extra, so that a truncated path is still too long */
} setting_report;

static void report_path(setting_report *report, const weft__setting *setting, const char *text) {
    size_t length;
    const char *found = text ? trim_path(text, &length) : NULL;
    snprintf(report->value, sizeof report->value, "%.*s", found ? (int)length : 3,
             found ? found : "off");
    int number = found ? weft__file_check_writable(report->value) : 0;
    if (number)
        snprintf(report->error, sizeof report->error,
                 "%s is \"%.200s\", which cannot be written: %s", report->variable, text,
                 weft__errno_text(number));
    if (!text || number)
        snprintf(report->value, sizeof report->value, "%s", setting->path ? setting->path : "off");
}

static void report_value(setting_report *report, const weft__setting *setting, const char *text) {
    uint64_t value = setting->value;
    if (text && !parse_value(setting, text, &value)) {
        explain_bad_value(setting, report->variable, text, report->error, sizeof report->error);
        value = setting->value;
    }
    if (format_value(setting, value, report->value, sizeof report->value))
        report->record.number = (int64_t)value;
    else if (setting->automatic && strcmp(report->value, "auto") == 0)
        report->record.number = setting->automatic();
}

static void fill_report(setting_report *report, const weft__subsystem *subsystem,
                        const weft__setting *setting) {
    report->record = (weft_setting){
        sizeof report->record, setting->name, report->variable, report->value, -1, setting->origin};
    *report->error = '\0';
    const char *text = read_variable(subsystem, setting, report->variable);
    (setting->kind == WEFT__SETTING_PATH ? report_path : report_value)(report, setting, text);
    if (*report->error)
        report->record.error = report->error;
    else if (text)
        report->record.origin = WEFT_SETTING_ENVIRONMENT;
}

int weft_settings_visit(int (*visit)(const weft_setting *setting, void *arg), void *arg) {
    if (!visit) return weft_fail(WEFT_EINVAL, "weft_settings_visit needs a function");
    for (const weft__subsystem *subsystem = weft__subsystems(); subsystem;
         subsystem = subsystem->next) {
        for (weft__setting *const *setting = subsystem->settings; setting && *setting; setting++) {
            setting_report report;
            weft__subsystems_lock();
            fill_report(&report, subsystem, *setting);
            weft__subsystems_unlock();
            int result = visit(&report.record, arg);
            if (result) return result;
        }
    }
    return 0;
}

/* ---- Counters. ---- */

/* Even before its subsystem has started, a counter may depend on the subsystem's settings. */
static int load_settings(weft__subsystem *subsystem) {
    if (subsystem->running) return 0;
    weft__subsystems_lock();
    int error = weft__settings_load(subsystem);
    weft__subsystems_unlock();
    return error;
}

int weft_stat(const char *name, int64_t *value) {
    if (!name || !value) return weft_fail(WEFT_EINVAL, "weft_stat needs a name and a place");
    for (weft__subsystem *subsystem = weft__subsystems(); subsystem; subsystem = subsystem->next) {
        for (const weft__counter *counter = subsystem->counters; counter && counter->name;
             counter++) {
            if (!weft__text_is_word(name, counter->name)) continue;
            int error = load_settings(subsystem);
            if (!error) *value = counter->value ? *counter->value : counter->read();
            return error;
        }
    }
    return weft_fail(WEFT_EINVAL, "there is no counter named \"%s\"", name);
}

/* ---- The settings of fault injection, which base/os/ cannot register for itself. ---- */

WEFT__REGISTER static void register_chaos(void) {
    static weft__setting seed = {"chaos_seed", WEFT__SETTING_BITS, .live = true};
    static weft__setting one_in = {"chaos_failures", WEFT__SETTING_COUNT, 0, UINT32_MAX,
                                   .live = true};
    static _Atomic int64_t failures;
    static weft__setting *const settings[] = {&seed, &one_in, NULL};
    static const weft__counter counters[] = {{"chaos.failures", &failures}, {0}};
    static weft__subsystem chaos = {"chaos", settings, counters};
    if (!WEFT_CHECKED) return;
    weft__chaos_control = (weft__chaos_controls){&seed.value, &one_in.value, &failures};
    weft__subsystem_register(&chaos);
}
