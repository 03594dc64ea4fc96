/* Finds WEFT_ variables that have a bad value or name no setting, and suggests the setting that a
 * misspelled name was meant for. Only one thread runs here, so the environment may be read and
 * changed. */
#include "tools/doctor/doctor.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_SIZE = 128, MAX_DISTANCE = 3 };

static int least(int a, int b) { return a < b ? a : b; }

/* The Levenshtein distance between the two names, ignoring letter case. */
static int edit_distance(const char *typed, const char *known) {
    int row[NAME_SIZE], length = (int)strlen(typed);
    for (int i = 0; i <= length; i++) row[i] = i;
    for (; *known; known++) {
        int diagonal = row[0]++;
        for (int i = 1; i <= length; i++) {
            int replaced = diagonal + (toupper((unsigned char)typed[i - 1]) != *known);
            diagonal = row[i];
            row[i] = least(replaced, least(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

typedef struct guess {
    char typed[NAME_SIZE], meant[NAME_SIZE];
    int distance;
} guess;

/* Keeps the closest setting so far in the guess. An exact match returns nonzero, which ends the
 * visit. */
static int compare(const weft_setting *setting, void *arg) {
    guess *best = arg;
    int distance = edit_distance(best->typed, setting->variable);
    if (strcasestr(best->typed, setting->name))
        distance = least(distance, 2); /* as in WEFT_NUM_THREADS */
    if (distance < best->distance && 2 * (size_t)distance <= strlen(setting->name)) {
        best->distance = distance;
        snprintf(best->meant, sizeof best->meant, "%s", setting->variable);
    }
    return strcmp(best->typed, setting->variable) == 0;
}

void variables_visit_unknown(void (*visit)(const char *name, const char *meant, void *arg),
                             void *arg) {
    for (char **entry = environ; *entry; entry++) {
        if (strncasecmp(*entry, "WEFT_", strlen("WEFT_")) != 0) continue;
        guess best = {.distance = MAX_DISTANCE + 1};
        snprintf(best.typed, sizeof best.typed, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (!weft_settings_visit(compare, &best))
            visit(best.typed, *best.meant ? best.meant : NULL, arg);
    }
}

static void add(verdict *result, const char *text) {
    size_t used = strlen(result->message);
    snprintf(result->message + used, sizeof result->message - used, "%s%s", used ? "\n" : "", text);
}

static int note_bad(const weft_setting *setting, void *arg) {
    verdict *result = arg;
    if (!setting->error) return 0;
    add(result, setting->error);
    result->grade = FAILED;
    result->advice = "Correct or unset each of these. Weft does not start with a bad value; the "
                     "other checks ran without them.";
    return 0;
}

static void note_unknown(const char *name, const char *meant, void *arg) {
    verdict *result = arg;
    char text[3 * NAME_SIZE];
    snprintf(text, sizeof text, "%s is not a setting%s%s%s", name, meant ? "; did you mean " : "",
             meant ? meant : "", meant ? "?" : "");
    add(result, text);
    if (result->grade == FAILED) return;
    result->grade = WARNED;
    result->advice =
        "Weft ignores such a variable. Correct its name, which is in capitals, or unset it.";
}

void variables_check(verdict *result) {
    weft_settings_visit(note_bad, result);
    variables_visit_unknown(note_unknown, result);
}

static int unset_if_bad(const weft_setting *setting, void *unused) {
    (void)unused;
    if (setting->error) unsetenv(setting->variable);
    return 0;
}

void variables_unset_harmful(void) {
    weft_settings_visit(unset_if_bad, NULL);
    unsetenv("WEFT_TRACE");
}
