/* What Weft finds on this machine and how it is set, for a host's own `versioninfo()`.
 * `weft doctor` prints the same, and docs/doctor.md lists the facts.
 *
 * A record, with its strings, is Weft's, and lasts until visit returns. Later versions may add
 * fields at its end, and more records, topics and kinds. Their order may change. visit runs in the
 * calling task with no lock held. If it returns nonzero, the visit ends with that result. Text may
 * hold any bytes that a path or a variable does. */
#pragma once
#include <weft/api.h>

/* ---- Facts. ---- */

typedef enum weft_fact_kind {
    WEFT_FACT_NONE, /* there is no such thing here, or it cannot be told; text says why */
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

/* Visits the facts of "runtime", "cpu", "memory", "cfunction" or "gpu", or all if topic is NULL.
 * A topic has the same facts on every machine. Only "gpu" starts anything: it loads NVIDIA's
 * libraries and opens the task's device. An unknown topic gives WEFT_EINVAL, as does that of a part
 * which a static link has left out.
 * Any thread; may wait and collect. */
WEFT_API int weft_facts_visit(const char *topic, int (*visit)(const weft_fact *fact, void *arg),
                              void *arg);

/* ---- Settings. ---- */

/* Each overrides those before it. */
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
    int64_t number;              /* a count or a size, or what "auto" comes to if known; else -1 */
    weft_setting_origin origin;
    const char *error; /* NULL, or why the variable is bad; the other fields then leave it out */
} weft_setting;

/* Visits each setting as it is, or as it will be once its part starts. It starts nothing, and works
 * while a bad variable makes other calls fail.
 * Any thread; never waits or collects. */
WEFT_API int weft_settings_visit(int (*visit)(const weft_setting *setting, void *arg), void *arg);
