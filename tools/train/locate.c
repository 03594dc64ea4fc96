/* Searches a folder for files that are named as MNIST's are, and sorts them into data sets. The
 * files of a set have the same folder and the same prefix, such as "emnist-digits". No file is
 * opened here. All strings and records are collected. */
#include "tools/train/locate.h"
#include "tools/train/system.h"
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <weft.h>

enum { LEVELS = 3 }; /* of subfolders; torchvision has had ROOT/EMNIST/raw/gzip */

typedef struct data_set {
    const char *folder, *prefix; /* the folder is relative to the top, and is empty or ends in / */
    path_list *files[ROLE_COUNT];
    int levels[ROLE_COUNT]; /* how far down each role's files are */
    struct data_set *next;
} data_set;

typedef struct search {
    const char *top; /* the folder that is searched; empty, or ends in / */
    bool goes_deep;  /* into every subfolder, not only those that hold a part of a set */
    data_set *sets;
    const char *other; /* the first file in a format of other_formats, or NULL */
    bool out_of_memory;
} search;

/* Returns an empty text if there is no room, which the search then records. */
WEFT_PRINTF(2, 3) static const char *text(search *self, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *result = weft_gc_alloc_data(size);
    self->out_of_memory |= !result;
    if (!result) return "";
    va_start(args, format);
    vsnprintf(result, size, format, args);
    va_end(args);
    return result;
}

static bool is_separator(char letter) { return letter == '-' || letter == '.' || letter == '_'; }

/* Whether the name matches the pattern up to its first '|', in any letter case. '*' stands for any
 * text, '#' for a digit, and '-' for any separator. */
static bool matches_first(const char *pattern, const char *name) {
    for (; *pattern && *pattern != '|'; pattern++, name++) {
        if (*pattern == '*')
            return matches_first(pattern + 1, name) || (*name && matches_first(pattern, name + 1));
        unsigned char letter = (unsigned char)*name;
        if (!(*pattern == '#'   ? isdigit(letter)
              : *pattern == '-' ? is_separator(*name)
                                : tolower(letter) == *pattern))
            return false;
    }
    return !*name;
}

/* The same for any of the patterns, between which are '|'. */
static bool matches(const char *patterns, const char *name) {
    const char *next = strchr(patterns, '|');
    return matches_first(patterns, name) || (next && matches(next + 1, name));
}

/* ---- Files that are not IDX. ---- */

static const struct {
    const char *pattern, *what;
} other_formats[] = {
    {"*.csv|*.tsv|*.csv.gz|*.tsv.gz", "a CSV file"},
    {"*.npy|*.npz", "a NumPy file"},
    {"*.parquet|*.arrow|*.h5|*.hdf5|*.mat|*.pt|*.pkl|*.pkl.gz|*.arff|*.xlsx", "in another format"},
    {"*.zip|*.tar|*.tgz|*.tar.gz|*.xz|*.bz2|*.7z|*.zst",
     "an archive, which must be unpacked first"},
};

static const char *other_format(const char *name) {
    for (size_t i = 0; i < sizeof other_formats / sizeof *other_formats; i++)
        if (matches(other_formats[i].pattern, name)) return other_formats[i].what;
    return NULL;
}

static int fail_for_format(const char *path, const char *what) {
    return weft_fail(WEFT_EINVAL,
                     "%s is %s; the data must be in the IDX format of MNIST, as four files: "
                     "train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte and "
                     "t10k-labels-idx1-ubyte",
                     path, what);
}

/* ---- Searching. ---- */

/* Returns the prefix and sets the role, or returns NULL if this is not the name of an IDX file. */
static const char *parse_name(search *self, const char *name, file_role *role) {
    for (const char *rest = name; *rest; rest++) {
        bool may_start = rest == name || is_separator(rest[-1]);
        if (!may_start || !matches("train-*|t10k-*|test-*", rest)) continue;
        const char *kind = rest + strcspn(rest, "-._") + 1;
        if (!matches("images-*|labels-*", kind) ||
            !matches("idx#-ubyte|idx#-int|idx#-ubyte.gz|idx#-int.gz", kind + strlen("images-")))
            continue;
        *role = (matches("train*", rest) ? TRAIN_IMAGES : TEST_IMAGES) + matches("labels*", kind);
        return text(self, "%.*s", rest == name ? 0 : (int)(rest - name - 1), name);
    }
    return NULL;
}

/* The link that points to the set, or else the list's last link, which is NULL. */
static data_set **find_set(search *self, const char *folder, const char *prefix) {
    data_set **link = &self->sets;
    while (*link &&
           (strcmp((*link)->folder, folder) != 0 || strcasecmp((*link)->prefix, prefix) != 0))
        link = &(*link)->next;
    return link;
}

/* Of a role's files, only those nearest to the top count. */
static void add_file(search *self, data_set blank, file_role role, const char *path, int level) {
    data_set **link = find_set(self, blank.folder, blank.prefix);
    if (!*link && (*link = weft_gc_alloc(sizeof blank))) **link = blank;
    data_set *set = *link;
    path_list *file = weft_gc_alloc(sizeof *file);
    self->out_of_memory |= !set || !file;
    if (!set || !file || (set->files[role] && set->levels[role] < level)) return;
    *file = (path_list){path, set->levels[role] == level ? set->files[role] : NULL};
    set->files[role] = file;
    set->levels[role] = level;
}

static bool is_folder(const char *path) {
    struct stat status;
    char inside[PATH_MAX]; /* Windows's stat fails for a path that ends with a separator */
    snprintf(inside, sizeof inside, "%s/.", path);
    return (!stat(path, &status) || !stat(inside, &status)) && S_ISDIR(status.st_mode);
}

static int alphabetically(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* Lists the folder's names in order, and returns how many there are, or -1 with errno set. Hidden
 * names are left out, such as the ._NAME that macOS leaves beside each file. */
static int list_folder(search *self, const char *path, const char ***names) {
    DIR *folder = opendir(path);
    if (!folder) return -1;
    int count = 0, room = 0;
    for (const struct dirent *entry; !self->out_of_memory && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        if (count == room) {
            const char **grown = weft_gc_alloc((room = 2 * room + 16) * sizeof *grown);
            self->out_of_memory |= !grown;
            if (!grown) break;
            *names = count > 0 ? memcpy(grown, *names, count * sizeof *grown) : grown;
        }
        (*names)[count++] = text(self, "%s", entry->d_name);
    }
    closedir(folder);
    if (count > 0) qsort(*names, count, sizeof **names, alphabetically);
    return count;
}

static bool any_matches(const char *patterns, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (matches(patterns, names[i])) return true;
    return false;
}

/* Adds the files in `folder` to the sets of `set_folder`. The two differ inside a folder that holds
 * only a part of a set: one named for a split, or for the file that was unpacked into it. Returns
 * false, with errno set, if the folder cannot be read. */
static bool scan(search *self, const char *folder, const char *set_folder, int level) {
    const char **entries = NULL;
    int count = list_folder(self, text(self, "%s%s.", self->top, folder), &entries);
    if (count < 0) return false;
    if (any_matches("*train-images-idx*", entries, count) &&
        any_matches("*t10k-images-idx*|*test-images-idx*", entries, count))
        set_folder = folder; /* a whole set, even if its folder is called "test" */
    for (int i = 0; i < count; i++) {
        const char *name = entries[i], *path = text(self, "%s%s%s", self->top, folder, name);
        file_role role = TRAIN_IMAGES;
        const char *prefix = parse_name(self, name, &role);
        if (is_folder(path)) {
            const char *inner = text(self, "%s%s/", folder, name);
            bool is_part = prefix || matches("train|training|t10k|test|testing", name);
            if (level < LEVELS && (is_part || self->goes_deep))
                scan(self, inner, is_part ? set_folder : inner, level + 1);
        } else if (prefix) {
            add_file(self, (data_set){set_folder, prefix}, role, path, level);
        } else if (!self->other && other_format(name)) {
            self->other = path;
        }
    }
    return true;
}

static int find_sets(search *self) {
    self->sets = NULL;
    if (!scan(self, "", "", 0))
        return weft_fail(WEFT_EIO, "cannot open the data folder %s: %m", self->top);
    return self->out_of_memory ? WEFT_ENOMEM : 0;
}

/* ---- Choosing. ---- */

/* What follows the top folder in a path that names the set. */
static const char *name_of(search *self, const data_set *set) {
    return text(self, "%s%s", set->folder, set->prefix);
}

static int fail_for_several(search *self) {
    const char *first = name_of(self, self->sets), *names = first;
    for (data_set *set = self->sets->next; set; set = set->next)
        names = text(self, "%s, %s", names, name_of(self, set));
    return weft_fail(WEFT_EINVAL, "%s holds several data sets: %s; name one, as in --data %s%s",
                     self->top, names, self->top, first);
}

/* A set without a prefix in the folder itself is the one that the path names. Subfolders may be
 * large, so they are searched only if there is none. */
static int choose_in_folder(search *self, const char *path, data_set **found) {
    self->top = text(self, "%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    int error = find_sets(self);
    *found = *find_set(self, "", "");
    if (error || *found) return error;
    self->goes_deep = true;
    error = find_sets(self);
    if (error) return error;
    *found = self->sets;
    if (*found) return (*found)->next ? fail_for_several(self) : 0;
    if (self->other) return fail_for_format(self->other, other_format(self->other));
    return fail_for_format(path, "a folder with no IDX files");
}

/* The path's last part is one of a set's files, or its prefix, with or without the separator. */
static int choose_by_name(search *self, const char *path, data_set **found) {
    const char *name = path + strlen(path);
    while (name > path && !strchr(system_path_separators, name[-1])) name--;
    self->top = text(self, "%.*s", (int)(name - path), path);
    struct stat status;
    int cause = stat(path, &status) ? errno : 0, length = (int)strlen(name);
    const char *prefix = cause ? text(self, "%.*s", length - matches("*-", name), name)
                               : parse_name(self, name, &(file_role){0});
    if (!cause && !prefix) {
        const char *what = other_format(name);
        return fail_for_format(path, what ? what : "not named as a file of a data set");
    }
    int error = find_sets(self);
    if (!cause || *prefix) *found = *find_set(self, "", prefix);
    if (*found || (error && !cause)) return error;
    errno = cause ? cause : ENOENT;
    return weft_fail(WEFT_EIO, "cannot open the data folder %s: %m", path);
}

static int check_complete(search *self, const data_set *set) {
    static const char *const names[] = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                        "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};
    file_role role = TRAIN_IMAGES;
    while (role < ROLE_COUNT && set->files[role]) role++;
    if (role == ROLE_COUNT) return 0;
    const char *folder = text(self, "%s%s", self->top, set->folder);
    return weft_fail(WEFT_EIO, "%s has no %s%s%s, plain or gzipped", *folder ? folder : "./",
                     set->prefix, *set->prefix ? "-" : "", names[role]);
}

int locate_data(path_list *files[ROLE_COUNT], const char *path) {
    search self = {0};
    data_set *set = NULL;
    int error = (is_folder(path) ? choose_in_folder : choose_by_name)(&self, path, &set);
    if (error || !set) return error;
    memcpy(files, set->files, sizeof set->files);
    return check_complete(&self, set);
}
