/* The report for scripts. docs/doctor.md gives the format, in which keys may only be added. */
#include "tools/doctor/print.h"
#include "tools/doctor/variables.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

static int print_setting(const weft_setting *setting, void *count) {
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
    weft_settings_visit(print_setting, &(int){0});
    printf("\n  },\n  \"unknown_variables\": [");
    variables_visit_unknown(print_unknown, &(int){0});
    printf("\n  ],\n  \"checks\": {");
    print_verdicts(found);
    printf("\n  }\n}\n");
}
