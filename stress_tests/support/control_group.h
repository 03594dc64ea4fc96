/* A control group below the scenario's own, for one process that the scenario starts. */
#pragma once
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

typedef struct control_group {
    char path[PATH_MAX]; /* empty if the process is in no control group */
    bool unified;
} control_group;

/* Gives the path for a new group below the caller's own, named for the process `owner`. A cgroup v1
 * hierarchy is preferred, since a controller that is mounted there cannot also be in v2. */
static inline control_group name_control_group(const char *controller, pid_t owner) {
    control_group group = {0};
    FILE *file = fopen("/proc/self/cgroup", "re");
    for (char line[PATH_MAX - 128]; file && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest) continue;
        bool unified = !*controllers, listed = false;
        while (controllers) listed |= strcmp(strsep(&controllers, ","), controller) == 0;
        if (!listed && !unified) continue;
        group.unified = unified;
        snprintf(group.path, sizeof group.path, "/sys/fs/cgroup/%s%s/weft-stress-%d",
                 unified ? "" : controller, strsep(&rest, "\n"), owner);
        if (listed) break;
    }
    if (file) fclose(file);
    return group;
}

/* Returns 0 or errno. */
static inline int write_control(const control_group *group, const char *name, long value) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", group->path, name);
    FILE *file = fopen(path, "r+e");
    if (!file) return errno;
    fprintf(file, "%ld", value);
    return fclose(file) == 0 ? 0 : errno;
}
