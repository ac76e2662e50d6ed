/* Cuts a column into ranges, in its order, and gives the statement that reads each. A range begins
 * where the last one ended and both ends are open, so every value lies in one, whatever changes. */
#pragma once

#include "source/split_survey.h"

enum split_stage { SPLIT_VALUES, SPLIT_NULLS, SPLIT_ENDED };

/* Set the first three members; the rest is zero. */
struct split_cursor {
    struct source *source;
    const struct split_survey *survey;
    struct shard shard;
    enum split_stage stage;
    bool has_read_nulls;
    struct buffer passed; /* the last value so far as an SQL literal, or empty */
    struct buffer before; /* `passed` as it was before the last range */
};

/* Replaces `sql` with the COPY of the shard's next `rows` rows or so. All rows of one value go
 * together. It may wait. Not for a cursor that has ended. */
bool split_cursor_next(struct split_cursor *cursor, uint64_t rows, struct buffer *sql,
                       struct error *err);
/* Goes back to the start of the last range, unless that held the NULLs, which cannot be cut. */
bool split_cursor_take_back(struct split_cursor *cursor);
/* Replaces `sql` with the COPY of a few values' rows, spread over all shards. */
void split_cursor_sample(const struct split_survey *survey, uint64_t values, struct buffer *sql);
void split_cursor_free(struct split_cursor *cursor);
