/* Reading settings as people type them: in any letter case, and with spaces around. */
#include "base/part.h"
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

const weft__setting_word weft__on_or_off[] = {{"on", 1}, {"1", 1}, {"off", 0}, {"0", 0}, {0}};

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

static bool is_word(const char *text, const char *word) {
    text = skip_spaces(text);
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && !*skip_spaces(text + length);
}

/* K, KB and KiB all mean 1,024 bytes, and so on. Returns 0 for anything else. */
static uint64_t unit_of(const char *suffix) {
    static const char letters[] = "kmgt";
    suffix = skip_spaces(suffix);
    if (!*suffix || is_word(suffix, "b")) return 1;
    const char *letter = strchr(letters, tolower((unsigned char)*suffix++));
    if (!letter || !(is_word(suffix, "") || is_word(suffix, "b") || is_word(suffix, "ib")))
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

static bool parse(const weft__setting *setting, const char *text, uint64_t *value) {
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        *value = word->value;
        if (is_word(text, word->text)) return true;
    }
    text = skip_spaces(text);
    if (setting->kind == WEFT__SETTING_CHOICE || !isdigit((unsigned char)*text)) return false;
    bool bits = setting->kind == WEFT__SETTING_BITS;
    char *rest;
    errno = 0;
    *value = strtoull(text, &rest, bits && strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno) return false;
    if (setting->kind == WEFT__SETTING_SIZE ? !scale_size(value, rest) : !is_word(rest, ""))
        return false;
    return bits || (*value >= setting->least && *value <= setting->most);
}

static int refuse(const weft__setting *setting, const char *name, const char *text) {
    char takes[256] = "";
    int used = 0;
    if (setting->kind == WEFT__SETTING_BITS)
        used = snprintf(takes, sizeof takes, "a 64-bit number, such as 0xffffffffffff");
    else if (setting->kind != WEFT__SETTING_CHOICE)
        used = snprintf(takes, sizeof takes, "%s from %" PRIu64 " to %" PRIu64,
                        setting->kind == WEFT__SETTING_SIZE ? "a size such as 512M, in bytes"
                                                            : "a whole number",
                        setting->least, setting->most);
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        const char *joint = word[1].text ? ", " : " or ";
        used += snprintf(takes + used, sizeof takes - used, "%s%s", used ? joint : "", word->text);
    }
    return weft_fail(WEFT_EINVAL, "%s is \"%s\", but it takes %s", name, text, takes);
}

int weft__settings_load(weft__setting *const *settings) {
    for (; settings && *settings; settings++) {
        weft__setting *setting = *settings;
        char variable[64];
        snprintf(variable, sizeof variable, "WEFT_%s", setting->name);
        for (char *letter = variable; *letter; letter++)
            if (*letter >= 'a' && *letter <= 'z') *letter -= 'a' - 'A';
        const char *text = secure_getenv(variable);
        if (setting->configured || !text || is_word(text, "")) continue;
        uint64_t value;
        if (!parse(setting, text, &value)) return refuse(setting, variable, text);
        setting->value = value;
    }
    return 0;
}

static int change(const weft__part *part, weft__setting *setting, const char *text) {
    uint64_t value;
    if (!parse(setting, text, &value)) return refuse(setting, setting->name, text);
    if (part->started && !setting->live && value != setting->value)
        return weft_fail(WEFT_EBUSY, "%s cannot change once the %s has started", setting->name,
                         part->name);
    setting->value = value;
    setting->configured = true;
    if (part->started && setting->changed) setting->changed();
    return 0;
}

int weft_configure(const char *name, const char *value) {
    if (!name || !value) return weft_fail(WEFT_EINVAL, "a setting needs a name and a value");
    for (weft__part *part = weft__parts(); part; part = part->next) {
        for (weft__setting *const *setting = part->settings; setting && *setting; setting++) {
            if (!is_word(name, (*setting)->name)) continue;
            weft__parts_lock();
            int error = change(part, *setting, value);
            weft__parts_unlock();
            return error;
        }
    }
    return weft_fail(WEFT_EINVAL, "there is no setting named \"%s\"", name);
}
