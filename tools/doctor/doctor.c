/* weft doctor. This process starts no part of the runtime, so it can report whatever befalls one.
 */
#include "tools/doctor/doctor.h"
#include "tools/command.h"
#include "tools/doctor/doctor.h"
#include <stdio.h>
#include <string.h>

/* ---- Findings. ---- */

/* Keeping facts, and counting verdicts. */

static int keep(const weft_fact *given, void *list) {
    fact_list *facts = list;
    if (facts->count == MOST_FACTS) return 1;
    fact *kept = &facts->items[facts->count];
    snprintf(kept->topic, sizeof kept->topic, "%s", given->topic);
    snprintf(kept->name, sizeof kept->name, "%s", given->name);
    snprintf(kept->text, sizeof kept->text, "%s", given->text);
    kept->kind = given->kind;
    kept->number = given->number;
    facts->count++;
    return 0;
}

void facts_gather(fact_list *facts, const char *topic) { weft_facts_visit(topic, keep, facts); }

const fact *facts_find(const fact_list *facts, const char *topic, const char *name) {
    for (const fact *each = facts->items; each < facts->items + facts->count; each++)
        if (!strcmp(each->topic, topic) && !strcmp(each->name, name)) return each;
    return NULL;
}

const char *grade_name(grade given) {
    static const char *const names[] = {"ok", "skipped", "warning", "failed"};
    return names[given];
}

int findings_count(const findings *found, grade wanted) {
    int count = 0;
    for (int i = 0; i < found->verdict_count; i++) count += found->verdicts[i].grade == wanted;
    return count;
}

/* ---- The command. ---- */

enum { DEFAULT_SECONDS = 30, MOST_SECONDS = 3600 };

static const char help[] =
    "Usage: weft doctor [--json] [--timeout SECONDS]\n\n"
    "Shows what Weft finds on this machine and how it is set, and checks that each part works.\n\n"
    "  --json             print one JSON object instead\n"
    "  --timeout SECONDS  give up on a check after this long (30)\n\n"
    "The exit status is 1 if a check fails. A warning, or having no GPU, is not a failure.\n";

typedef struct options {
    bool help, json;
    int seconds;
} options;

static bool read_seconds(options *chosen, const char *text) {
    char *rest;
    long seconds = strtol(text, &rest, 10);
    chosen->seconds = (int)seconds;
    if (seconds >= 1 && seconds <= MOST_SECONDS && !rest[strspn(rest, " ")]) return true;
    fprintf(
        stderr,
        "weft doctor: --timeout is \"%s\", but it takes a whole number of seconds from 1 to %d\n",
        text, MOST_SECONDS);
    return false;
}

static bool read_options(options *chosen, int count, char **words) {
    static const char joined[] = "--timeout=";
    for (int i = 0; i < count; i++) {
        if (!strcasecmp(words[i], "--help") || !strcasecmp(words[i], "-h")) {
            chosen->help = true;
        } else if (!strcasecmp(words[i], "--json")) {
            chosen->json = true;
        } else if (!strcasecmp(words[i], "--timeout")) {
            if (!read_seconds(chosen, ++i < count ? words[i] : "")) return false;
        } else if (!strncasecmp(words[i], joined, strlen(joined))) {
            if (!read_seconds(chosen, words[i] + strlen(joined))) return false;
        } else {
            fprintf(stderr, "weft doctor: there is no option '%s'; --help lists them\n", words[i]);
            return false;
        }
    }
    return true;
}

static bool has_passed(const findings *found, const char *name) {
    for (int i = 0; i < found->verdict_count; i++)
        if (!strcmp(found->verdicts[i].check, name)) return found->verdicts[i].grade == PASSED;
    return false;
}

static void examine(findings *found, int seconds) {
    static const char *const harmless[] = {"runtime", "cpu", "memory", NULL};
    for (const char *const *topic = harmless; *topic; topic++) facts_gather(&found->facts, *topic);

    verdict *result = &found->verdicts[found->verdict_count++];
    result->check = "settings";
    variables_judge(result);

    for (const check *each = checks; each->name; each++, found->verdict_count++) {
        result = &found->verdicts[found->verdict_count];
        if (!each->needs || has_passed(found, each->needs)) {
            run_apart(each, seconds, result, &found->facts);
        } else {
            *result = (verdict){each->name, SKIPPED};
            snprintf(result->message, sizeof result->message, "the %s check did not pass",
                     each->needs);
        }
    }
}

int doctor_command(int count, char **words) {
    options chosen = {.seconds = DEFAULT_SECONDS};
    if (!read_options(&chosen, count, words)) return EXIT_USAGE;
    if (chosen.help) {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    static findings found;
    examine(&found, chosen.seconds);
    (chosen.json ? print_json : print_text)(&found);
    return findings_count(&found, FAILED) ? EXIT_FAILURE : EXIT_SUCCESS;
}
