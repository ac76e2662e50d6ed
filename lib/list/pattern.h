/* Finds hot_keys.pattern in a line or a cell. */
#pragma once

#include "list/key_list.h"

struct list_pattern {
    struct template shape;
    enum capture_kind kinds[TEMPLATE_MAX_NAMES];
    bool seeks_id[TEMPLATE_MAX_NAMES]; /* the word before it is unused, and may hold the divider */
    struct slice anchor;           /* the bytes that every match begins with, which may be none */
    bool ends[256], ends_url[256]; /* the bytes that end a word, and a URL */
    bool is_path;
    bool spells_escapes; /* so it is matched against the text as it stands */
    struct buffer unescaped;
};

/* The plan's checks must have accepted the list's pattern. */
void list_pattern_parse(struct list_pattern *pattern, const struct key_list *list,
                        struct arena *arena);

/* Finds the first match. `values` gets one for each of the shape's names. They last as long as
 * `text` and until the next call, and are not yet percent-decoded. */
bool list_pattern_find(struct list_pattern *pattern, struct slice text, struct slice *values);
void list_pattern_free(struct list_pattern *pattern);
