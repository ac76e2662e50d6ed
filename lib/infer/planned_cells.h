/* What the application would read, if a plan wrote one column of each record's row. */
#pragma once

#include "infer/records.h"

enum cast { CAST_NONE, CAST_TEXT, CAST_FLOAT8, CAST_BIGINT, CAST_JSON, CAST_COUNT };

/* The type as SQL names it; NULL for CAST_NONE. */
const char *cast_name(enum cast cast);

/* One for each record, NULL where the cell would make a bad row. The whole is NULL if the column
 * does not take the cast. */
const struct datum **planned_cells(const struct evidence *evidence, const struct records *records,
                                   const struct value_rule *rule, size_t column, enum cast cast,
                                   struct arena *arena);
