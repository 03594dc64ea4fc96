/* The report for scripts. docs/doctor.md gives the format, in which keys may only be added. */
#include "tools/doctor/doctor.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* ---- JSON, for scripts. ---- */

/* RFC 3629, section 4. */
int character_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4) return 0;
    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & 0x7f >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    static const uint32_t least[] = {[2] = 0x80, 0x800, 0x10000};
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0
                                                                                         : length;
}

static void print_string(const char *text) {
    if (!text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (int length; *text; text += length ? length : 1) {
        length = character_length(text);
        if (!length)
            fputs("\\ufffd", stdout);
        else if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if ((unsigned char)*text < ' ')
            printf("\\u%04x", *text);
        else
            fwrite(text, 1, (size_t)length, stdout);
    }
    putchar('"');
}

static void print_member(const char *before, const char *key, const char *text) {
    printf("%s\"%s\": ", before, key);
    print_string(text);
}

/* Starts a line for the next item of an object or an array. */
static void next_item(int *count, int depth) {
    printf("%s\n%*s", (*count)++ ? "," : "", 2 * depth, "");
}

static void print_facts(const fact_list *facts) {
    int topics = 0, items = 0;
    for (const fact *each = facts->items, *end = each + facts->count; each < end; each++) {
        if (items == 0) {
            next_item(&topics, 2);
            printf("\"%s\": {", each->topic);
        }
        next_item(&items, 3);
        if (each->kind == WEFT_FACT_NUMBER || each->kind == WEFT_FACT_BYTES)
            printf("\"%s\": %" PRId64, each->name, each->number);
        else
            print_member("", each->name, each->kind == WEFT_FACT_TEXT ? each->text : NULL);
        if (each + 1 < end && !strcmp(each->topic, each[1].topic)) continue;
        printf("\n    }");
        items = 0;
    }
}

static void print_reasons(const fact_list *facts) {
    int count = 0;
    for (const fact *each = facts->items; each < facts->items + facts->count; each++) {
        if (each->kind != WEFT_FACT_NONE) continue;
        next_item(&count, 2);
        printf("\"%s.%s\": ", each->topic, each->name);
        print_string(each->text);
    }
}

static int print_setting_json(const weft_setting *setting, void *count) {
    static const char *const origins[] = {"default", "host_default", "environment", "configured"};
    next_item(count, 2);
    printf("\"%s\": ", setting->name);
    print_member("{", "value", setting->value);
    if (setting->number < 0)
        print_member(", ", "number", NULL);
    else
        printf(", \"number\": %" PRId64, setting->number);
    print_member(", ", "origin", origins[setting->origin]);
    print_member(", ", "variable", setting->variable);
    print_member(", ", "error", setting->error);
    putchar('}');
    return 0;
}

static void print_unknown(const char *name, const char *meant, void *count) {
    next_item(count, 2);
    print_member("{", "name", name);
    print_member(", ", "suggestion", meant);
    putchar('}');
}

static void print_verdicts(const findings *found) {
    for (int count = 0; count < found->verdict_count;) {
        const verdict *each = &found->verdicts[count];
        next_item(&count, 2);
        printf("\"%s\": ", each->check);
        print_member("{", "status", grade_name(each->grade));
        print_member(", ", "message", *each->message ? each->message : NULL);
        print_member(", ", "advice", each->advice);
        putchar('}');
    }
}

void print_json(const findings *found) {
    printf("{\n  \"ok\": %s,\n  \"facts\": {", findings_count(found, FAILED) ? "false" : "true");
    print_facts(&found->facts);
    printf("\n  },\n  \"reasons\": {");
    print_reasons(&found->facts);
    printf("\n  },\n  \"settings\": {");
    weft_settings_visit(print_setting_json, &(int){0});
    printf("\n  },\n  \"unknown_variables\": [");
    variables_visit_unknown(print_unknown, &(int){0});
    printf("\n  ],\n  \"checks\": {");
    print_verdicts(found);
    printf("\n  }\n}\n");
}

/* ---- Text, for people. ---- */

/* The report for people. The checks come last, where a terminal leaves them in view. */

enum { NAME_WIDTH = 22, VALUE_COLUMN = NAME_WIDTH + 2, VALUE_WIDTH = 20, LINE_WIDTH = 100 };

/* Bytes that would work a terminal are spelled out. Further lines start under the first. */
static int print_plainly(const char *text) {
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
        print_plainly(each->text);
    } else if (before && strlen(each->text) > VALUE_WIDTH && !strcmp(before->text, each->text)) {
        fputs("-", stdout); /* a long reason is given once */
    } else {
        fputs("- ", stdout);
        print_plainly(each->text);
    }
    putchar('\n');
}

static int print_setting(const weft_setting *setting, void *unused) {
    (void)unused;
    print_name(setting->name);
    int width = print_plainly(setting->value);
    if (!strcmp(setting->value, "auto") && setting->number >= 0) {
        width += printf(" = "); /* no count that is automatic comes to so much */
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
    print_plainly(each->message);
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
