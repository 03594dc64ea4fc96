/* Finds the four IDX files of a data set, from the path that the user gave. */
#pragma once

typedef enum { TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS, ROLE_COUNT } file_role;

/* The files that have one role. Downloads often leave a file beside its gzipped copy. Collected. */
typedef struct path_list {
    const char *path;
    struct path_list *next;
} path_list;

/* The path is a folder that holds one set, directly or in subfolders; or a folder and the prefix of
 * a set's names; or one of a set's files. On success no list is empty. */
int locate_data(path_list *files[ROLE_COUNT], const char *path);
