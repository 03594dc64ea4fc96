/* Reading settings as people type them: in any letter case, and with spaces around. */
#include "base/runtime/setting_text.h"
#include "base/util/text.h"
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const weft__setting_word weft__on_or_off[] = {{"on", 1},  {"off", 0},  {"1", 1},
                                              {"0", 0},   {"true", 1}, {"false", 0},
                                              {"yes", 1}, {"no", 0},   {0}};

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

bool weft__text_is_word(const char *text, const char *word) {
    text = skip_spaces(text);
    return weft__starts_with_name(text, word) && !*skip_spaces(text + strlen(word));
}

/* K, KB and KiB all mean 1,024 bytes, and so on. Returns 0 for anything else. */
static uint64_t unit_of(const char *suffix) {
    static const char letters[] = "kmgt";
    suffix = skip_spaces(suffix);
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

bool weft__setting_parse(const weft__setting *setting, const char *text, uint64_t *value) {
    for (const weft__setting_word *word = setting->words; word && word->text; word++) {
        *value = word->value;
        if (weft__text_is_word(text, word->text)) return true;
    }
    text = skip_spaces(text);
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

bool weft__setting_format(const weft__setting *setting, uint64_t value, char *text, size_t size) {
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

void weft__setting_complain(const weft__setting *setting, const char *name, const char *text,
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

const char *weft__setting_find_path(const char *text, size_t *length) {
    if (weft__text_is_word(text, "") || weft__text_is_word(text, "off")) return NULL;
    text = skip_spaces(text);
    *length = strlen(text);
    while (isspace((unsigned char)text[*length - 1]) && *length > 1) --*length;
    return text;
}
