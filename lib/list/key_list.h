/* A tier's hot keys, from the plan or from files, as values for the key's placeholders. */
#pragma once

#include "plan/plan.h"

enum { KEY_LIST_LINE_LIMIT = 64 * 1024 };

/* Gets one value for each of the key's placeholders, once for each combination of hot_keys.each.
 * After a failure with ERROR_PLAN, the entry is skipped or noted as a problem, and reading goes on.
 */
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
    bool is_unexpanded;            /* the handler gets only an entry's first combination */
    struct buffer *warnings;       /* gets each, with a NUL after it */
};

/* Faults in the list go to its problems. It fails only if something else stopped it. */
bool key_list_read(const struct key_list *list, struct error *err);

/* Turns a fault of the list into a problem, so that reading can go on. False for other errors. */
bool key_list_note(const struct key_list *list, struct place place, struct error *err);
void key_list_warn(const struct key_list *list, const char *format, ...) PRINTF_LIKE(2);
/* Hands on one entry: a bare value, or a key with or without its framework's prefix. */
bool key_list_take_text(const struct key_list *list, struct slice text, struct place place,
                        struct error *err);
/* Hands on one entry that has a value for each of listed_names. */
bool key_list_take_values(const struct key_list *list, const struct slice *values,
                          struct place place, struct error *err);
/* Adds `key` as a line that reads back as the same entry. */
void key_list_add_line(struct buffer *out, struct slice key);

/* What becomes of an entry that the key's columns cannot hold. */
enum { SKIPPED_NAMED = 3 };

struct skipped {
    uint64_t count;
    uint64_t below_top; /* the good entries that `top` left out */
    struct error first[SKIPPED_NAMED];
};

/* Adds the values to `parts` in PostgreSQL's text form, as far as the list's `types` say what that
 * is. Fails with ERROR_PLAN if a type cannot hold its value. */
bool key_list_spell(const struct key_list *list, const struct slice *values, struct buffer *parts,
                    struct error *err);

/* Fails with ERROR_PLAN if a type cannot hold a value of hot_keys.each. */
bool key_list_check_each(const struct key_list *list, struct error *err);

/* Whether a cell is what exports call their total row. */
bool is_total_label(struct slice cell);

/* Deals with an entry that failed with `err`. A total row is passed over. Another entry is skipped
 * if the tier has max_skipped, and is else a problem. False if `err` is not ERROR_PLAN. */
bool key_list_skip(const struct key_list *list, const struct slice *values, size_t count,
                   struct place place, struct error *err);

/* Notes problems if more entries were skipped than max_skipped allows. Returns true, with a
 * `warning`, if some were skipped within that limit. `kept` counts every combination. */
bool key_list_judge_skipped(const struct key_list *list, uint64_t kept, struct error *warning);

/* Whether a bare value looks like a whole key with another prefix than the template's. */
bool has_other_prefix(const struct template *key, struct slice value);
