#include "infer/origin.h"

static bool is_list(const struct live_values *values) {
    return values->seen[0].datum.kind == DATUM_LIST && values->seen[0].rule.type != STORED_SET;
}

/* With cart:acme:7 and only acme's keys in the sample, "acme" looks like text. A plan that kept it
 * would cache every tenant's rows under acme's names. */
static void find_fixed_columns(struct key_guess *guess, const struct key_rows *rows) {
    const struct relation *table = guess->table;
    for (size_t i = 0; i < guess->parts->count; i++) {
        const struct slice text = guess->parts->at[i].values[0];
        for (size_t column = 0; guess->columns[i] == NO_COLUMN && column < table->columns.count;
             column++) {
            size_t equal = 0;
            for (size_t j = 0; j < rows->evidence.sample_count; j++)
                equal += rows->samples[j].row_count > 0 &&
                         slice_equal(rows->samples[j].cells[column], text);
            if (equal == rows->keys_with_rows && !key_guess_uses(guess, column) &&
                !text_names_table(text, table))
                guess->columns[i] = column;
        }
    }
}

static size_t rows_in(const struct datum *value) {
    return value->kind == DATUM_MAP    ? value->count / 2
           : value->kind == DATUM_LIST ? value->count
                                       : 1;
}

static bool has_other_rows(const struct live_values *values, const struct key_rows *rows) {
    size_t other = 0;
    for (size_t i = 0; i < values->count; i++)
        other += rows->samples[i].row_count > 0 &&
                 rows_in(&values->seen[i].datum) != rows->samples[i].row_count;
    return 2 * other > rows->keys_with_rows;
}

/* A lock that holds 1 is like any column that is always 1, and a session may hold a user's id. So
 * a table must explain more than the key, and something that varies. */
static bool is_convincing(const struct origin *origin, const struct live_values *values,
                          bool is_named) {
    const struct settings *settings = &origin->settings;
    const struct relation *table = origin->key.table;
    size_t beyond_key = 0;
    for (size_t i = 0; i < settings->field_count; i++) {
        const struct column *column = settings->fields[i].column;
        beyond_key +=
            column != NULL && !key_guess_uses(&origin->key, (size_t)(column - table->columns.at));
    }
    if (settings->unexplained_count > 0 && settings->fields[0].name[0] == '\0')
        return false; /* no plan can be written without its member, score or one column */
    if (is_named)
        return settings->unexplained_count < settings->field_count;
    bool varies = values->seen[0].datum.kind >= DATUM_LIST;
    for (size_t i = 1; i < values->count; i++)
        varies |= !slice_equal(values->stored[i].bytes, values->stored[0].bytes);
    return varies && beyond_key > 0 &&
           (2 * settings->unexplained_count <= settings->field_count ||
            text_names_table(values->stored[0].key, table));
}

static bool read_in_order(struct session *session, struct origin *origin,
                          const struct live_values *values, struct key_rows *rows,
                          struct arena *arena, struct error *err) {
    if (!key_rows_read(session, &origin->key, values, NULL, true, arena, rows, err))
        return false;
    origin->order = row_order_find(&origin->key, values, rows, arena);
    struct buffer order = {0};
    row_order_add(&order, &origin->order, origin->key.table, true);
    const bool ok =
        key_rows_read(session, &origin->key, values, order.length > 0 ? buffer_text(&order) : NULL,
                      false, arena, rows, err);
    buffer_free(&order);
    return ok;
}

/* Takes the table out of `origin` unless its rows bear the guess out. */
static bool try_guess(struct session *session, struct origin *origin,
                      const struct live_values *values, bool is_named, struct arena *arena,
                      struct error *err) {
    struct key_rows *rows = arena_allocate(arena, 1, sizeof *rows);
    if (!key_rows_read(session, &origin->key, values, NULL, false, arena, rows, err) ||
        (is_list(values) && rows->most_rows > 1 &&
         !read_in_order(session, origin, values, rows, arena, err)))
        return false;
    origin->obstacle = rows->obstacle;
    size_t filled = 0;
    for (size_t i = 0; i < values->count; i++)
        filled += rows_in(&values->seen[i].datum) > 0;
    if (rows->obstacle != NULL || rows->keys_with_rows == 0 || 3 * rows->keys_with_rows < filled ||
        !settings_find(&rows->evidence, arena, &origin->settings) ||
        (rows->most_rows > 1 && !value_takes_many_rows(&origin->settings.rule)) ||
        !is_convincing(origin, values, is_named)) {
        origin->key.table = NULL;
        return true;
    }
    origin->has_other_rows =
        value_takes_many_rows(&origin->settings.rule) && has_other_rows(values, rows);
    if (rows->keys_with_rows > 1)
        find_fixed_columns(&origin->key, rows);
    return true;
}

/* The share of fields that are explained counts most, and then the keys that come out the same. */
static double merit_of(const struct origin *origin, const struct live_values *values) {
    const struct settings *settings = &origin->settings;
    if (origin->key.table == NULL)
        return 0;
    return 4 * (1 - (double)settings->unexplained_count / (double)settings->field_count) +
           !origin->has_other_rows + (double)settings->same / (double)values->count;
}

static void keep_the_better(struct origin *kept, struct origin *tried,
                            const struct live_values *values) {
    if (tried->settings.field_count > 0 && merit_of(tried, values) > merit_of(kept, values)) {
        arena_free(&kept->arena);
        *kept = *tried;
    } else {
        arena_free(&tried->arena);
    }
}

static bool is_beyond_doubt(const struct origin *origin) {
    return origin->key.table != NULL && origin->settings.unexplained_count == 0 &&
           origin->settings.same == origin->settings.judged;
}

bool origin_find(struct session *session, const struct tables *tables, bool is_named,
                 const struct live_values *values, struct arena *arena, struct origin *origin,
                 struct error *err) {
    *origin = (struct origin){0};
    const char *obstacle = NULL;
    const struct key_parts *first = NULL;
    for (enum key_cut cut = CUT_STEMS; cut <= CUT_WORDS && origin->key.table == NULL; cut++) {
        struct key_parts *parts = arena_allocate(arena, 1, sizeof *parts);
        if (!key_parts_cut(values, cut, parts) || (first != NULL && key_parts_equal(parts, first)))
            continue;
        first = first != NULL ? first : parts;
        struct key_guesses guesses = {0};
        for (size_t i = 0; i < tables->count; i++)
            key_guesses_add(&guesses, &tables->at[i], is_named, values, parts);
        for (size_t i = 0; i < guesses.count && !is_beyond_doubt(origin); i++) {
            struct origin tried = {.key = guesses.at[i], .order.is_explained = true};
            const bool ok = try_guess(session, &tried, values, is_named, &tried.arena, err);
            if (i == 0 && obstacle == NULL && tried.obstacle != NULL)
                obstacle = arena_printf(arena, "%s", tried.obstacle);
            keep_the_better(origin, &tried, values);
            if (!ok)
                return false;
        }
    }
    origin->obstacle = obstacle;
    return true;
}
