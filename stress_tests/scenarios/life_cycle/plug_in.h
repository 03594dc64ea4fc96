/* A plug-in that uses Weft. It is built on the shared library, and again around the static one. */
#pragma once

/* Each function returns NULL on success, and otherwise the cause of the failure. */
typedef struct plug_in {
    const char *(*open)(void);
    const char *(*work)(void); /* from any thread */
    const char *(*close)(void);
} plug_in;

__attribute__((visibility("default"))) extern const plug_in the_plug_in;
