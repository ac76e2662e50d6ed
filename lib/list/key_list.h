/* Reads a tier's hot keys from the plan, or from a text, CSV or TSV file. */
#pragma once

#include "plan/plan.h"

enum { KEY_LIST_LINE_LIMIT = 64 * 1024 };

/* Gets one value for each of the key's placeholders. After a failure with ERROR_PLAN, the entry
 * is skipped or noted as a problem, and reading goes on. */
typedef bool entry_handler(void *context, const struct slice *values, struct place place,
                           struct error *err);

struct key_list {
    const struct tier *tier;
    entry_handler *handler;
    void *context;
    struct problems *problems;
    /* The rest is optional. */
    struct skipped *skipped;       /* counts what max_skipped lets pass */
    const enum column_type *types; /* of the key's values; without them, any text is a value */
    bool handler_keeps_top;        /* it may yet skip entries, so it gets all and stops at `top` */
};

/* Faults in the list go to its problems. It fails only if something else stopped it. */
bool key_list_read(const struct key_list *list, struct error *err);

/* Turns a fault of the list into a problem, so that reading can go on. False for other errors. */
bool key_list_note(const struct key_list *list, struct place place, struct error *err);
/* Hands on one entry: a bare value, or a key with or without its framework's prefix. */
bool key_list_take_text(const struct key_list *list, struct slice text, struct place place,
                        struct error *err);
/* Hands on one entry that has a value for each placeholder. */
bool key_list_take_values(const struct key_list *list, const struct slice *values,
                          struct place place, struct error *err);
/* Adds `key` as a line that reads back as the same entry. */
void key_list_add_line(struct buffer *out, struct slice key);
