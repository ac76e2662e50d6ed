/* Looks up the rows that a guess gives the sampled keys. */
#pragma once

#include "infer/key_guess.h"
#include "infer/settings.h"

struct key_rows {
    struct sample samples[LIVE_KEYS_READ]; /* one for each value */
    struct evidence evidence;
    /* Cells in a row: the columns, their to_json, and with `with_ranks` each column's place in the
     * server's ascending order of the key's rows, or NULL if it has no order. */
    size_t width;
    size_t keys_with_rows, most_rows;
    const char *obstacle; /* why the rows could not be read, or NULL */
};

/* `order` is what follows ORDER BY, or NULL. Nothing is read that would take a walk through a
 * large table. It fails only if the job must stop. `rows` must not move afterwards. */
bool key_rows_read(struct session *session, const struct key_guess *guess,
                   const struct live_values *values, const char *order, bool with_ranks,
                   struct arena *arena, struct key_rows *rows, struct error *err);
