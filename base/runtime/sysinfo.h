/* How a part tells weft_facts_visit about itself. These call the host, so no lock may be held. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct weft__sysinfo weft__sysinfo;

/* False once the host has ended the visit. Nothing may then start, or fail and so replace the
 * host's own cause. */
bool weft__sysinfo_is_wanted(const weft__sysinfo *facts);

/* A NULL text, or a number of UINT64_MAX, is a fact that does not hold, for the reason given. */
void weft__sysinfo_text(weft__sysinfo *facts, const char *name, const char *text,
                        const char *why_not);
void weft__sysinfo_number(weft__sysinfo *facts, const char *name, uint64_t number,
                          const char *why_not);
void weft__sysinfo_bytes(weft__sysinfo *facts, const char *name, uint64_t bytes,
                         const char *why_not);
