/* Finds hot_keys.pattern in a line or a cell. */
#pragma once

#include "key/template.h"

struct list_pattern {
    struct template shape;
    struct slice anchor; /* the bytes that every match begins with, which may be none */
    bool ends[256];      /* the bytes that end a placeholder */
    bool is_path;
};

/* `more_ends` are bytes that end a placeholder besides the usual ones. The plan's checks must have
 * accepted `text`. */
void list_pattern_parse(struct list_pattern *pattern, const char *text, const char *more_ends,
                        struct arena *arena);

/* Finds the first match. `values` gets one for each of the shape's names. They point into `text`,
 * and are not yet percent-decoded. */
bool list_pattern_find(const struct list_pattern *pattern, struct slice text, struct slice *values);
