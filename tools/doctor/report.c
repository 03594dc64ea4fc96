/* Prints the findings of `weft doctor`, as JSON or as text. docs/doctor.md gives the JSON format,
 * to which keys may only be added. Paths and variables can hold any bytes, so both forms check that
 * text is UTF-8. */
#include "tools/doctor/doctor.h"
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- UTF-8. ---- */

/* The length of the UTF-8 character that `text` starts with, or 0 if its first bytes are not one.
 * Jansson refuses a string that is not UTF-8, whereas mbrtowc would need a locale to be installed.
 */
static int character_length(const char *text) {
    enum { LONGEST = 4 };
    if ((unsigned char)*text < 0x80) return 1;
    for (size_t length = 2; length <= strnlen(text, LONGEST); length++) {
        json_t *character = json_stringn(text, length);
        json_decref(character);
        if (character) return (int)length;
    }
    return 0;
}

/* ---- JSON, for scripts. ---- */

/* Jansson's allocator. With it no call that builds the report can fail. */
static void *allocate_or_exit(size_t size) {
    void *memory = malloc(size);
    if (memory) return memory;
    fputs("weft doctor: out of memory for the JSON report\n", stderr);
    exit(EXIT_FAILURE);
}

/* JSON's null for NULL. Each byte that is not UTF-8 becomes U+FFFD. */
static json_t *string_or_null(const char *text) {
    static const char replacement[] = "\xef\xbf\xbd";
    if (!text) return json_null();
    char *valid = allocate_or_exit(strlen(text) * strlen(replacement) + 1), *end = valid;
    for (int length; *text; text += length ? length : 1) {
        length = character_length(text);
        end = length ? mempcpy(end, text, (size_t)length) : stpcpy(end, replacement);
    }
    json_t *string = json_stringn(valid, (size_t)(end - valid));
    free(valid);
    return string;
}

static json_t *fact_value(const fact *each) {
    if (each->kind == WEFT_FACT_NUMBER || each->kind == WEFT_FACT_BYTES)
        return json_integer(each->number);
    return string_or_null(each->kind == WEFT_FACT_TEXT ? each->text : NULL);
}

static void add_fact(json_t *topics, json_t *reasons, const fact *each) {
    if (!json_object_get(topics, each->topic))
        json_object_set_new(topics, each->topic, json_object());
    json_object_set_new(json_object_get(topics, each->topic), each->name, fact_value(each));
    if (each->kind != WEFT_FACT_NONE) return;
    char key[sizeof each->topic + sizeof each->name];
    snprintf(key, sizeof key, "%s.%s", each->topic, each->name);
    json_object_set_new(reasons, key, string_or_null(each->text));
}

static int add_setting(const weft_setting *setting, void *settings) {
    static const char *const origins[] = {"default", "host_default", "environment", "configured"};
    json_t *number = setting->number < 0 ? json_null() : json_integer(setting->number);
    return json_object_set_new(
        settings, setting->name,
        json_pack("{so so ss so so}", "value", string_or_null(setting->value), "number", number,
                  "origin", origins[setting->origin], "variable", string_or_null(setting->variable),
                  "error", string_or_null(setting->error)));
}

static void add_unknown_variable(const char *name, const char *meant, void *list) {
    json_array_append_new(list, json_pack("{so so}", "name", string_or_null(name), "suggestion",
                                          string_or_null(meant)));
}

static void add_verdict(json_t *verdicts, const verdict *each) {
    json_t *message = string_or_null(*each->message ? each->message : NULL);
    json_object_set_new(verdicts, each->check,
                        json_pack("{ss so ss?}", "status", grade_name(each->grade), "message",
                                  message, "advice", each->advice));
}

void print_json(const findings *found) {
    json_set_alloc_funcs(allocate_or_exit, free);
    json_t *topics = json_object(), *reasons = json_object(), *settings = json_object();
    json_t *unknown = json_array(), *verdicts = json_object();
    for (int i = 0; i < found->facts.count; i++) add_fact(topics, reasons, &found->facts.items[i]);
    weft_settings_visit(add_setting, settings);
    variables_visit_unknown(add_unknown_variable, unknown);
    for (int i = 0; i < found->verdict_count; i++) add_verdict(verdicts, &found->verdicts[i]);
    json_t *report = json_pack("{sb so so so so so}", "ok", !findings_count(found, FAILED), "facts",
                               topics, "reasons", reasons, "settings", settings,
                               "unknown_variables", unknown, "checks", verdicts);
    json_dumpf(report, stdout, JSON_INDENT(2)); /* main reports an error in writing */
    putchar('\n');
    json_decref(report);
}

/* ---- Text, for people. ---- */

/* The checks come last, where a terminal leaves them in view. */

enum { NAME_WIDTH = 22, VALUE_COLUMN = NAME_WIDTH + 2, VALUE_WIDTH = 20, LINE_WIDTH = 100 };

/* Prints `text` with control characters and invalid UTF-8 as \xNN, so that it cannot send commands
 * to a terminal. Lines after the first are indented to VALUE_COLUMN. Returns the width printed. */
static int print_escaped(const char *text) {
    int width = 0;
    for (int length; *text; text += length, width++) {
        const unsigned char *bytes = (const unsigned char *)text;
        length = character_length(text);
        if (*text == '\n') {
            printf("\n%*s", VALUE_COLUMN, "");
        } else if (!length || *bytes < ' ' || *bytes == 0x7f ||
                   (*bytes == 0xc2 && bytes[1] < 0xa0)) {
            printf("\\x%02x", *bytes);
            length = 1;
        } else {
            fwrite(text, 1, (size_t)length, stdout);
        }
    }
    return width;
}

static int print_size(int64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024; unit++) amount /= 1024;
    return printf("%.4g %s", amount, units[unit]);
}

static void print_name(const char *name) { printf("  %-*s", NAME_WIDTH, name); }

static void print_fact(const fact *each, const fact *before) {
    if (!before || strcmp(before->topic, each->topic) != 0) printf("%s\n", each->topic);
    print_name(each->name);
    if (each->kind == WEFT_FACT_NUMBER) {
        printf("%" PRId64, each->number);
    } else if (each->kind == WEFT_FACT_BYTES) {
        print_size(each->number);
    } else if (each->kind == WEFT_FACT_TEXT) {
        print_escaped(each->text);
    } else if (before && strlen(each->text) > VALUE_WIDTH && !strcmp(before->text, each->text)) {
        fputs("-", stdout); /* a long reason is given once */
    } else {
        fputs("- ", stdout);
        print_escaped(each->text);
    }
    putchar('\n');
}

static int print_setting(const weft_setting *setting, void *unused) {
    (void)unused;
    print_name(setting->name);
    int width = print_escaped(setting->value);
    if (!strcmp(setting->value, "auto") && setting->number >= 0) {
        width += printf(" = "); /* a number above 65536 can only be a size in bytes */
        width += setting->number > 1 << 16 ? print_size(setting->number)
                                           : printf("%" PRId64, setting->number);
    }
    printf("%*s", width < VALUE_WIDTH ? VALUE_WIDTH - width : 1, "");
    if (setting->error)
        printf("default, since %s is bad\n", setting->variable);
    else
        puts(setting->origin == WEFT_SETTING_ENVIRONMENT ? setting->variable : "default");
    return 0;
}

static void print_advice(const char *text) {
    for (int length; *text; text += length + (text[length] == ' ')) {
        length = (int)strlen(text);
        if (length > LINE_WIDTH - VALUE_COLUMN)
            for (length = LINE_WIDTH - VALUE_COLUMN; text[length] != ' ';) length--;
        printf("%*s%.*s\n", VALUE_COLUMN, "", length, text);
    }
}

static void print_verdict(const verdict *each) {
    print_name(each->check);
    printf("%s%s", each->grade == FAILED ? "FAILED" : grade_name(each->grade),
           *each->message ? ": " : "");
    print_escaped(each->message);
    putchar('\n');
    if (each->advice) print_advice(each->advice);
}

void print_text(const findings *found) {
    const fact *facts = found->facts.items;
    for (int i = 0; i < found->facts.count; i++) print_fact(&facts[i], i ? &facts[i - 1] : NULL);
    puts("settings");
    weft_settings_visit(print_setting, NULL);
    puts("checks");
    for (int i = 0; i < found->verdict_count; i++) print_verdict(&found->verdicts[i]);
    int failed = findings_count(found, FAILED), warned = findings_count(found, WARNED);
    if (failed)
        printf("%d check%s failed.\n", failed, failed == 1 ? "" : "s");
    else if (warned)
        printf("Weft works here, with %d warning%s.\n", warned, warned == 1 ? "" : "s");
    else
        puts("Weft works here.");
}
