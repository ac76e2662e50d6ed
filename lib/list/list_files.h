/* Finds the files that hot_keys.file stands for, and tells the form of each by its name. */
#pragma once

#include "base/error.h"

enum list_form { LIST_TEXT, LIST_CSV, LIST_TSV, LIST_JSON, LIST_JSON_LINES };

struct list_files {
    const char **paths;
    size_t count;
};

/* Finds the path itself, or the files that a glob matches, with part-2 before part-10. No match is
 * ERROR_PLAN. */
bool list_files_find(const char *path, struct list_files *files, struct arena *arena,
                     struct error *err);
/* Goes by the extension, without .gz and what rotation adds, as in ids.csv.2.gz. */
enum list_form list_form_of(const char *path);
