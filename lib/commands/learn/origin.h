/* Finds the table, the columns, the order and the settings that a pattern's values come from. */
#pragma once

#include "commands/learn/order.h"
#include "compare/settings.h"

struct value_origin {
    struct key_guess key; /* its table is NULL if none was found */
    struct settings settings;
    struct row_order order;
    bool has_other_rows;  /* most cached collections have more or fewer rows than the table */
    const char *obstacle; /* with no table: why a likely one could not be read, or NULL */
    struct arena arena;   /* holds the rows and the settings; the caller frees it */
};

/* `is_named` says that the user chose the tables. It fails only if the job must stop. */
bool origin_find(struct session *session, const struct tables *tables, bool is_named,
                 const struct live_values *values, struct arena *arena, struct value_origin *origin,
                 struct error *err);
