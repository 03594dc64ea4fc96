/* The report for people. The checks come last, where a terminal leaves them in view. */
#include "tools/doctor/print.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
