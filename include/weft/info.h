/* System information and settings, for a host's own `versioninfo()`. `weft doctor` prints the same,
 * and docs/doctor.md lists the names.
 *
 * Each function calls visit once for each record, in the calling task and with no lock held. If
 * visit returns nonzero, the function stops and returns that result. A record and its strings are
 * valid only until visit returns, and the strings may hold any bytes that a path or an environment
 * variable can. Later versions may add fields at a record's end, add records, topics and kinds, and
 * change their order. */
#pragma once
#include <weft/api.h>

/* ---- System information. A fact is one named value. ---- */

typedef enum weft_fact_kind {
    WEFT_FACT_NONE, /* absent on this machine, or unknown; text says why */
    WEFT_FACT_TEXT,
    WEFT_FACT_NUMBER,
    WEFT_FACT_BYTES, /* a number too */
} weft_fact_kind;

typedef struct weft_fact {
    size_t size;              /* of this record */
    const char *topic, *name; /* "cpu" and "cores" */
    weft_fact_kind kind;
    const char *text; /* for every kind; a number is in decimal */
    int64_t number;
} weft_fact;

/* Visits the facts of "runtime", "cpu", "memory", "cfunction" or "gpu", or all if topic is NULL. A
 * topic has the same names on every machine. Only "gpu" starts anything: it loads NVIDIA's
 * libraries and opens the task's device. WEFT_EINVAL for an unknown topic, or for the topic of a
 * subsystem that a static link has left out.
 * Any thread; may wait and collect. */
WEFT_API int weft_facts_visit(const char *topic, int (*visit)(const weft_fact *fact, void *arg),
                              void *arg);

/* ---- Settings. ---- */

/* Each origin overrides those listed before it. */
typedef enum weft_setting_origin {
    WEFT_SETTING_DEFAULT,
    WEFT_SETTING_HOST_DEFAULT, /* weft_configure_default */
    WEFT_SETTING_ENVIRONMENT,
    WEFT_SETTING_CONFIGURED, /* weft_configure */
} weft_setting_origin;

typedef struct weft_setting {
    size_t size;                 /* of this record */
    const char *name, *variable; /* "threads" and "WEFT_THREADS" */
    const char *value;           /* as weft_configure takes it */
    int64_t number;              /* a count or a size, or the value of "auto" if known; else -1 */
    weft_setting_origin origin;
    const char *error; /* NULL, or why the variable is bad; the other fields then ignore it */
} weft_setting;

/* Visits each setting, with its current value or the value that it will have once its subsystem
 * starts. This starts nothing, and works even while a bad environment variable makes other calls
 * fail.
 * Any thread; never waits or collects. */
WEFT_API int weft_settings_visit(int (*visit)(const weft_setting *setting, void *arg), void *arg);
