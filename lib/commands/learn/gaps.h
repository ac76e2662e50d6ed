/* Finds the groups of rows that the cache lacks, though chance would have put several of them
 * there. These are the rules that `conditions` cannot see in one column of few values. */
#pragma once

#include "commands/learn/conditions.h"

enum { GAPS_ROWS = 20000 /* of each kind, which is enough */, MOST_GAPS = 16 };

struct gaps {
    const struct conditions *conditions;
    struct arena arena;
    struct gap_trait *traits;
    struct gap_row *rows;
    size_t row_count, capacity;
};

struct gaps gaps_begin(const struct conditions *conditions);
/* Takes the cells of the traits of a row that meets the conditions: a cached one, or one to compare
 * those with. */
void gaps_note(struct gaps *gaps, const struct slice *cells, bool is_cached);
/* Notes a sample of the table's rows that meet `met`. */
bool gaps_sample(struct gaps *gaps, struct postgres *pg, bool all_rows, const struct names *met,
                 struct error *err);
/* Adds to `found` up to MOST_GAPS conditions, each of which leaves a group out. Returns the name of
 * a column with a gap that none of them closes, or NULL. */
const char *gaps_close(struct gaps *gaps, bool all_rows, struct names *found);
void gaps_free(struct gaps *gaps);
