/* Counts the process's threads and descriptors. It does not use Weft, so unload_host.c can include
 * it. */
#pragma once
#include <dirent.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline int count_entries(const char *path, bool (*counts)(const char *name)) {
    DIR *folder = opendir(path);
    if (!folder) err(1, "%s", path);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.' && (!counts || counts(entry->d_name));
    closedir(folder);
    return count;
}

/* /proc lists a joined thread a little longer, with PF_EXITING among its flags. */
static inline bool is_living_thread(const char *id) {
    enum { FLAGS_FIELD = 7, EXITING = 4 }; /* the field is counted from the thread's name */
    char text[512];
    snprintf(text, sizeof text, "/proc/self/task/%s/stat", id);
    FILE *file = fopen(text, "re");
    if (!file) return false;
    const char *at = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    for (int field = 0; at && field < FLAGS_FIELD; field++) at = strchr(at + 1, ' ');
    return at && !(strtoul(at, NULL, 10) & EXITING);
}

/* Returns 0 under an emulator, whose own threads outlast the threads that they emulate. */
static inline int count_threads(void) {
    return EMULATED ? 0 : count_entries("/proc/self/task", is_living_thread);
}

static inline int count_descriptors(void) {
#ifdef _WIN32
    return windows_descriptors();
#endif
    return count_entries("/proc/self/fd", NULL);
}
