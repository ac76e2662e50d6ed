/* What becomes of an entry that the key's columns cannot hold. */
#pragma once

#include "list/key_list.h"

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

/* Whether a cell is what exports call their total row. */
bool is_total_label(struct slice cell);

/* Deals with an entry that failed with `err`. A total row is passed over. Another entry is skipped
 * if the tier has max_skipped, and is else a problem. False if `err` is not ERROR_PLAN. */
bool key_list_skip(const struct key_list *list, const struct slice *values, size_t count,
                   struct place place, struct error *err);

/* Notes problems if more entries were skipped than max_skipped allows. Returns true, with a
 * `warning`, if some were skipped within that limit. */
bool key_list_judge_skipped(const struct key_list *list, uint64_t kept, struct error *warning);

/* Whether a bare value looks like a whole key with another prefix than the template's. */
bool has_other_prefix(const struct template *key, struct slice value);
