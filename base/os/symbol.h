/* Naming an address of code. It takes no lock and allocates nothing, so it works in a hang. */
#pragma once
#include "base/os/probe.h"

/* The texts are cut to fit, and are empty where nothing is known. */
typedef struct weft__symbol {
    char function[256], file[512];
    uintptr_t offset; /* in the file, as addr2line takes it */
} weft__symbol;

void weft__symbol_find(weft__probe *probe, uintptr_t address, weft__symbol *symbol);
