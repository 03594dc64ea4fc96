/* System information: the functions with which a subsystem's `describe` reports facts to
 * weft_facts_visit. They call the host's visitor, so no lock may be held. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct weft__sysinfo weft__sysinfo;

/* False once the visitor has ended the visit. `describe` must then start nothing, and make no call
 * that could fail and overwrite the visitor's weft_last_error. */
bool weft__sysinfo_is_wanted(const weft__sysinfo *info);

/* A NULL text, or a number above INT64_MAX, reports the fact as absent, with `why_not` as the
 * reason. */
void weft__sysinfo_text(weft__sysinfo *info, const char *name, const char *text,
                        const char *why_not);
void weft__sysinfo_number(weft__sysinfo *info, const char *name, uint64_t number,
                          const char *why_not);
void weft__sysinfo_bytes(weft__sysinfo *info, const char *name, uint64_t bytes,
                         const char *why_not);
