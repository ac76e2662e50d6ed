/* Cuts the column of split_by into ranges, by what PostgreSQL's planner and statistics say, and
 * gives the statement that reads each. A range begins where the last one ended and both ends are
 * open, so every value lies in one, whatever changes. */
#pragma once

#include "source/source.h"

/* What PostgreSQL's planner and statistics say of a tier with split_by. It decides how the tier is
 * read and how large it seems, but never which rows are read or which shard owns them. */
struct split_facts {
    size_t cell;        /* the column's place in the query */
    const char *type;   /* ready for a cast */
    const char *rows;   /* SQL: the query's rows, up to a condition on the column `cN` */
    const char *values; /* SQL: a table with the column `v`, which has every value of the query */
    const char *statistics; /* SQL: an array of values from pg_stats, or NULL */
    bool is_integer;
    bool is_indexed; /* a range costs less than the whole query, or the whole is cheap */
    bool is_dense; /* the values are distinct integers from `least` to `greatest`, with few gaps */
    int64_t least, greatest;
    double query_rows, table_rows, rows_per_value; /* estimates */
};

static inline double split_span(const struct split_facts *facts) {
    return (double)((uint64_t)facts->greatest - (uint64_t)facts->least) + 1;
}

/* For a source whose `select` is set. Fails with ERROR_PLAN if the column cannot be split by. */
bool split_facts(struct split_facts *facts, struct source *source, struct error *err);

enum split_stage { SPLIT_VALUES, SPLIT_NULLS, SPLIT_ENDED };

/* Set the first three members; the rest is zero. */
struct split_cursor {
    struct source *source;
    const struct split_facts *facts;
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
void split_cursor_sample(const struct split_facts *facts, uint64_t values, struct buffer *sql);
void split_cursor_free(struct split_cursor *cursor);
