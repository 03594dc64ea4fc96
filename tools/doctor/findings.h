/* What `weft doctor` has found. Sizes are fixed, so that it works when memory is short, and so that
 * a check can leave its findings in memory that it shares with the command. One thread has it. */
#pragma once
#include <limits.h>
#include <weft.h>

enum { MOST_FACTS = 64, MOST_CHECKS = 8, TEXT_SIZE = PATH_MAX };

typedef struct fact {
    char topic[16], name[32];
    weft_fact_kind kind;
    int64_t number;
    char text[TEXT_SIZE];
} fact;

/* Those of one topic lie together. */
typedef struct fact_list {
    int count;
    fact items[MOST_FACTS];
} fact_list;

typedef enum grade { PASSED, SKIPPED, WARNED, FAILED } grade;

typedef struct verdict {
    const char *check;
    grade grade;
    const char *advice; /* a literal, or NULL */
    char message[TEXT_SIZE];
} verdict;

typedef struct findings {
    fact_list facts;
    int verdict_count;
    verdict verdicts[MOST_CHECKS];
} findings;

void facts_gather(fact_list *facts, const char *topic);
const fact *facts_find(const fact_list *facts, const char *topic, const char *name); /* or NULL */

const char *grade_name(grade given);
int findings_count(const findings *found, grade wanted);
