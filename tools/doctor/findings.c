/* Keeping facts, and counting verdicts. */
#include "tools/doctor/findings.h"
#include <stdio.h>
#include <string.h>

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
