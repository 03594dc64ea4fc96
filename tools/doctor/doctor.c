/* weft doctor: reports what Weft finds on this machine, and checks that each subsystem works.
 *
 * This process never starts the runtime. It gathers the facts that are safe to ask for, checks the
 * WEFT_ variables (variables.c), and runs each other check in a child process (isolate.c). So it
 * can still print its report (report.c) when a subsystem crashes or hangs. */
#include "tools/doctor/doctor.h"
#include "tools/child.h"
#include "tools/command.h"
#include <stdio.h>
#include <string.h>

/* ---- Findings. ---- */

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

static int read_seconds(options *chosen, const char *text) {
    uint64_t seconds;
    if (!parse_whole_number(text, 1, MOST_SECONDS, &seconds))
        return weft_fail(WEFT_EINVAL,
                         "--timeout is \"%s\", but it takes a whole number of seconds from 1 to %d",
                         text, MOST_SECONDS);
    chosen->seconds = (int)seconds;
    return 0;
}

static int read_options(options *chosen, int argc, char **argv) {
    enum { JSON, TIMEOUT };
    static const command_option known[] = {
        [JSON] = {"--json"}, [TIMEOUT] = {"--timeout", "a whole number of seconds"}, {0}};
    command_line line = {argc, argv, known};
    for (int error = 0;;) {
        switch (command_line_next(&line)) {
        case JSON: chosen->json = true; break;
        case TIMEOUT: error = read_seconds(chosen, line.value); break;
        case COMMAND_LINE_HELP: chosen->help = true; break;
        case COMMAND_LINE_END: return 0;
        case COMMAND_LINE_OPERAND: return command_line_reject(line.value);
        default: return WEFT_EINVAL;
        }
        if (error) return error;
    }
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
    variables_check(result);

    for (const check *each = checks; each->name; each++, found->verdict_count++) {
        result = &found->verdicts[found->verdict_count];
        if (!each->needs || has_passed(found, each->needs)) {
            run_in_child(each, seconds, result, &found->facts);
        } else {
            *result = (verdict){each->name, SKIPPED};
            snprintf(result->message, sizeof result->message, "the %s check did not pass",
                     each->needs);
        }
    }
}

int doctor_command(int argc, char **argv) {
    options chosen = {.seconds = DEFAULT_SECONDS};
    if (read_options(&chosen, argc, argv)) {
        fprintf(stderr, "weft doctor: %s\n", weft_last_error());
        return EXIT_USAGE;
    }
    if (chosen.help) {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    child_resume();
    static findings found;
    examine(&found, chosen.seconds);
    (chosen.json ? print_json : print_text)(&found);
    return findings_count(&found, FAILED) ? EXIT_FAILURE : EXIT_SUCCESS;
}
