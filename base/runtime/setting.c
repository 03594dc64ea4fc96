/* Changing settings, and telling where each value came from. All of a setting but its value is
 * under the life cycle's lock. */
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

const weft__setting_word weft__on_or_off[] = {{"on", 1},  {"off", 0},  {"1", 1},
                                              {"0", 0},   {"true", 1}, {"false", 0},
                                              {"yes", 1}, {"no", 0},   {0}};

/* K, KB and KiB all mean 1,024 bytes, and so on. Returns 0 for anything else. */
static uint64_t unit_of(const char *suffix) {
    static const char letters[] = "kmgt";
    suffix = weft__skip_spaces(suffix);
    if (!*suffix || weft__text_is_word(suffix, "b")) return 1;
    const char *letter = strchr(letters, weft__lower(*suffix++));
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

static bool weft__setting_parse(const weft__setting *setting, const char *text, uint64_t *value) {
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
    if (errno) return false;
    if (setting->kind == WEFT__SETTING_SIZE ? !scale_size(value, rest)
                                            : !weft__text_is_word(rest, ""))
        return false;
    return bits || (*value >= setting->least && *value <= setting->most);
}

static void format_number(const weft__setting *setting, uint64_t value, char *text, size_t size) {
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; setting->kind == WEFT__SETTING_SIZE && value && value % 1024 == 0 && unit < 4; unit++)
        value /= 1024;
    snprintf(text, size, "%" PRIu64 "%s", value, units[unit]);
}

static bool weft__setting_format(const weft__setting *setting, uint64_t value, char *text,
                                 size_t size) {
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

static void weft__setting_complain(const weft__setting *setting, const char *name, const char *text,
                                   char *complaint, size_t size) {
    char takes[256] = "", least[24], most[24];
    format_number(setting, setting->least, least, sizeof least);
    format_number(setting, setting->most, most, sizeof most);
    int used = 0;
    if (setting->kind == WEFT__SETTING_BITS)
        used = snprintf(takes, sizeof takes, "a 64-bit number, such as 0xffffffffffff");
    else if (setting->kind != WEFT__SETTING_CHOICE)
        used = snprintf(takes, sizeof takes, "%s from %s to %s",
                        setting->kind == WEFT__SETTING_SIZE ? "a size such as 512M,"
                                                            : "a whole number",
                        least, most);
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        const char *joint = word[1].text ? ", " : " or ";
        used += snprintf(takes + used, sizeof takes - used, "%s%s", used ? joint : "", word->text);
    }
    snprintf(complaint, size, "%s is \"%.200s\", but it takes %s", name, text, takes);
}

static const char *weft__setting_find_path(const char *text, size_t *length) {
    if (weft__text_is_word(text, "") || weft__text_is_word(text, "off")) return NULL;
    text = weft__skip_spaces(text);
    *length = strlen(text);
    while (isspace((unsigned char)text[*length - 1]) && *length > 1) --*length;
    return text;
}

enum { VARIABLE_SIZE = 64, COMPLAINT_SIZE = 640 };

/* Names the setting's variable, and returns its text if that is still to take effect. */
static const char *read_variable(const weft__subsystem *part, const weft__setting *setting,
                                 char variable[VARIABLE_SIZE]) {
    snprintf(variable, VARIABLE_SIZE, "WEFT_%s", setting->name);
    for (char *letter = variable; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z') *letter -= 'a' - 'A';
    if (part->started || setting->origin > WEFT_SETTING_ENVIRONMENT) return NULL;
    const char *text = weft__environment(variable);
    return text && !weft__text_is_word(text, "") ? text : NULL;
}

/* ---- Changing. ---- */

static int change_path(weft__setting *setting, const char *name, const char *text) {
    size_t length;
    const char *found = weft__setting_find_path(text, &length);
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

static int parse(const weft__setting *setting, const char *name, const char *text,
                 uint64_t *value) {
    if (setting->kind == WEFT__SETTING_PATH || weft__setting_parse(setting, text, value)) return 0;
    char complaint[COMPLAINT_SIZE];
    weft__setting_complain(setting, name, text, complaint, sizeof complaint);
    return weft_fail(WEFT_EINVAL, "%s", complaint);
}

static int change_value(const weft__subsystem *part, weft__setting *setting, uint64_t value) {
    if (part->started && !setting->live && value != setting->value)
        return weft_fail(WEFT_EBUSY, "%s cannot change once the %s has started", setting->name,
                         part->name);
    setting->value = value;
    if (part->started && setting->changed) setting->changed();
    return 0;
}

/* A text that is overridden must still be a good one, or a host's mistake would show only for some
 * of its users. A default is kept for as long as the variable is unread, since that may be bad, but
 * not a path, whose file would be made. */
static int change(const weft__subsystem *part, weft__setting *setting, const char *text,
                  weft_setting_origin origin) {
    char variable[VARIABLE_SIZE];
    bool is_path = setting->kind == WEFT__SETTING_PATH;
    bool unread = read_variable(part, setting, variable);
    weft_setting_origin rival = unread && is_path ? WEFT_SETTING_ENVIRONMENT : setting->origin;
    const char *name = origin == WEFT_SETTING_ENVIRONMENT ? variable : setting->name;
    uint64_t value = 0;
    int error = parse(setting, name, text, &value);
    if (error || origin < rival) return error;
    error = is_path ? change_path(setting, name, text) : change_value(part, setting, value);
    if (!error) setting->origin = origin;
    return error;
}

int weft__settings_load(const weft__subsystem *part) {
    int error = 0;
    for (weft__setting *const *setting = part->settings; setting && *setting && !error; setting++) {
        char variable[VARIABLE_SIZE];
        const char *text = read_variable(part, *setting, variable);
        if (text) error = change(part, *setting, text, WEFT_SETTING_ENVIRONMENT);
    }
    return error;
}

static int configure(const char *name, const char *value, weft_setting_origin origin) {
    if (!name || !value) return weft_fail(WEFT_EINVAL, "a setting needs a name and a value");
    for (weft__subsystem *part = weft__subsystems(); part; part = part->next) {
        for (weft__setting *const *setting = part->settings; setting && *setting; setting++) {
            if (!weft__text_is_word(name, (*setting)->name)) continue;
            weft__subsystems_lock();
            int error = change(part, *setting, value, origin);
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

/* ---- Telling, which changes nothing. ---- */

typedef struct account {
    weft_setting record;
    char variable[VARIABLE_SIZE], error[COMPLAINT_SIZE];
    char value[WEFT__PATH_SIZE + 1]; /* so a path that is cut is still too long */
} account;

static void tell_path(account *told, const weft__setting *setting, const char *text) {
    size_t length;
    const char *found = text ? weft__setting_find_path(text, &length) : NULL;
    snprintf(told->value, sizeof told->value, "%.*s", found ? (int)length : 3,
             found ? found : "off");
    int number = found ? weft__file_check_writable(told->value) : 0;
    if (number)
        snprintf(told->error, sizeof told->error, "%s is \"%.200s\", which cannot be written: %s",
                 told->variable, text, weft__errno_text(number));
    if (!text || number)
        snprintf(told->value, sizeof told->value, "%s", setting->path ? setting->path : "off");
}

static void tell_value(account *told, const weft__setting *setting, const char *text) {
    uint64_t value = setting->value;
    if (text && !weft__setting_parse(setting, text, &value)) {
        weft__setting_complain(setting, told->variable, text, told->error, sizeof told->error);
        value = setting->value;
    }
    if (weft__setting_format(setting, value, told->value, sizeof told->value))
        told->record.number = (int64_t)value;
    else if (setting->automatic && strcmp(told->value, "auto") == 0)
        told->record.number = setting->automatic();
}

static void tell(account *told, const weft__subsystem *part, const weft__setting *setting) {
    told->record = (weft_setting){
        sizeof told->record, setting->name, told->variable, told->value, -1, setting->origin};
    *told->error = '\0';
    const char *text = read_variable(part, setting, told->variable);
    (setting->kind == WEFT__SETTING_PATH ? tell_path : tell_value)(told, setting, text);
    if (*told->error)
        told->record.error = told->error;
    else if (text)
        told->record.origin = WEFT_SETTING_ENVIRONMENT;
}

int weft_settings_visit(int (*visit)(const weft_setting *setting, void *arg), void *arg) {
    if (!visit) return weft_fail(WEFT_EINVAL, "weft_settings_visit needs a function");
    for (const weft__subsystem *part = weft__subsystems(); part; part = part->next) {
        for (weft__setting *const *setting = part->settings; setting && *setting; setting++) {
            account told;
            weft__subsystems_lock();
            tell(&told, part, *setting);
            weft__subsystems_unlock();
            int result = visit(&told.record, arg);
            if (result) return result;
        }
    }
    return 0;
}

/* ---- Counters. ---- */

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
