/* What PostgreSQL's planner and statistics say of a tier with split_by. It decides how the tier is
 * read and how large it seems, but never which rows are read or which shard owns them. */
#pragma once

#include "source/source.h"

struct split_survey {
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

static inline double split_span(const struct split_survey *survey) {
    return (double)((uint64_t)survey->greatest - (uint64_t)survey->least) + 1;
}

/* For a source whose `select` is set. Fails with ERROR_PLAN if the column cannot be split by. */
bool split_survey(struct split_survey *survey, struct source *source, struct error *err);
