#include "commands/learn/origin.h"

#include "sql/explain.h"

/* The rows that a guess gives the sampled keys. */
struct key_rows {
    struct key_with_rows samples[LIVE_KEYS_READ]; /* one for each value */
    struct evidence evidence;
    /* Cells in a row: the columns, their to_json, and with `with_ranks` each column's place in the
     * server's ascending order of the key's rows, or NULL if it has no order. */
    size_t width;
    size_t keys_with_rows, most_rows;
    const char *obstacle; /* why the rows could not be read, or NULL */
};

/* In the planner's units, for one key. The first is a table of about 50,000 short rows. */
static const double MOST_COST_OF_A_WALK = 1000, MOST_COST = 10000;
enum { MOST_BYTES_A_KEY = 4 << 20, MOST_FIRST_MISSES = 12 };

struct row_reader {
    struct session *session;
    struct key_rows *rows;
    struct arena *arena;
    struct pg_query query;
    const char *params[KEY_MOST_PARTS];
    struct slice *cells;
    size_t cell_count, capacity, bytes;
    struct planner_estimate estimate;
    bool walks;
};

static bool has_order(enum column_type type) {
    return type != TYPE_OTHER && type != TYPE_JSON && type != TYPE_BYTES;
}

static void add_selection(struct buffer *sql, const struct readable_table *table, bool with_ranks,
                          struct key_rows *rows, struct arena *arena) {
    const size_t count = table->columns.count;
    size_t *server_json = arena_allocate(arena, count, sizeof *server_json);
    for (size_t i = 0; i < count; i++)
        buffer_printf(sql, "%s%s", i > 0 ? ", " : "SELECT ", table->facts[i].sql_name);
    for (size_t i = 0; i < count; i++) {
        if (table->columns.at[i].type != TYPE_OTHER)
            continue;
        server_json[rows->evidence.server_json_count++] = i;
        buffer_printf(sql, ", pg_catalog.to_json(%s)", table->facts[i].sql_name);
    }
    rows->evidence.server_json = server_json;
    rows->width = count + rows->evidence.server_json_count;
    for (size_t i = 0; with_ranks && i < count; i++, rows->width++) {
        if (has_order(table->columns.at[i].type))
            buffer_printf(sql, ", rank() OVER (ORDER BY %s)", table->facts[i].sql_name);
        else
            buffer_add(sql, LITERAL(", NULL"));
    }
}

static void add_source(struct buffer *sql, const struct key_guess *guess) {
    buffer_printf(sql, " FROM %s", guess->table->sql_name);
    for (size_t i = 0, used = 0; i < guess->parts->count; i++) {
        if (guess->columns[i] == NO_COLUMN)
            continue;
        used++;
        buffer_printf(sql, " %s %s = $%zu", used == 1 ? "WHERE" : "AND",
                      guess->table->facts[guess->columns[i]].sql_name, used);
    }
}

/* False if a part of the key is no text that PostgreSQL could take. */
static bool bind_key(struct row_reader *reader, const struct key_guess *guess, size_t sample) {
    reader->query.param_count = 0;
    for (size_t i = 0; i < guess->parts->count; i++) {
        const struct slice value = guess->parts->at[i].values[sample];
        if (guess->columns[i] == NO_COLUMN)
            continue;
        if (!text_is_valid(value))
            return false;
        reader->params[reader->query.param_count++] = arena_slice(reader->arena, value).data;
    }
    return true;
}

static void forget_rows(void *context) {
    struct row_reader *reader = context;
    reader->cell_count = reader->bytes = 0;
}

static bool keep_row(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct row_reader *reader = context;
    for (size_t i = 0; i < reader->rows->width; i++)
        reader->bytes += cells[i].length;
    for (size_t i = 0; reader->bytes <= MOST_BYTES_A_KEY && i < reader->rows->width; i++) {
        APPEND(reader->cells, reader->cell_count, reader->capacity,
               cells[i].data != NULL ? arena_slice(reader->arena, cells[i]) : cells[i]);
    }
    return true;
}

static bool note_plan_line(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct row_reader *reader = context;
    const struct slice line = arena_slice(reader->arena, cells[0]);
    planner_estimate_read(&reader->estimate, line);
    reader->walks |= strstr(line.data, "Seq Scan") != NULL;
    return true;
}

static bool is_too_costly(const struct row_reader *reader) {
    return reader->estimate.cost > (reader->walks ? MOST_COST_OF_A_WALK : MOST_COST);
}

/* A value that its column cannot hold has no row. Any other refusal rules out the guess. */
static bool run(struct row_reader *reader, const char *sql, bool explains, struct error *err) {
    reader->query = (struct pg_query){.sql = sql,
                                      .params = reader->params,
                                      .param_count = reader->query.param_count,
                                      .cell_count = explains ? 1 : reader->rows->width,
                                      .on_start = forget_rows,
                                      .on_row = explains ? note_plan_line : keep_row,
                                      .context = reader};
    struct error refusal;
    if (pg_run(reader->session->pg, &reader->query, &refusal))
        return true;
    if ((refusal.kind != ERROR_PLAN && refusal.kind != ERROR_FAILED) ||
        reader->query.sqlstate[0] == '\0')
        return failure_from(err, &refusal);
    if (strncmp(reader->query.sqlstate, "22", 2) != 0)
        reader->rows->obstacle = arena_printf(reader->arena, "%s", refusal.message);
    return true;
}

static bool read_sample(struct row_reader *reader, const char *explanation, const char *sql,
                        struct key_with_rows *sample, struct error *err) {
    struct key_rows *rows = reader->rows;
    reader->estimate = (struct planner_estimate){0};
    reader->walks = false;
    if (!run(reader, explanation, true, err))
        return false;
    if (reader->query.state != PG_DONE || is_too_costly(reader))
        return true;
    if (!run(reader, sql, false, err))
        return false;
    if (reader->query.state != PG_DONE || reader->query.rows > LIVE_MOST_MEMBERS ||
        reader->bytes > MOST_BYTES_A_KEY || reader->cell_count == 0)
        return true;
    const size_t size = reader->cell_count * sizeof *reader->cells;
    sample->cells = memcpy(arena_allocate(reader->arena, 1, size), reader->cells, size);
    sample->row_count = reader->query.rows;
    rows->keys_with_rows++;
    rows->most_rows = MAX(rows->most_rows, sample->row_count);
    return session_pace(reader->session, &reader->session->row_pacer, sample->row_count, err);
}

/* `order` is what follows ORDER BY, or NULL. Nothing is read that would take a walk through a
 * large table. It fails only if the job must stop. `rows` must not move afterwards. */
static bool key_rows_read(struct session *session, const struct key_guess *guess,
                          const struct live_values *values, const char *order, bool with_ranks,
                          struct arena *arena, struct key_rows *rows, struct error *err) {
    *rows = (struct key_rows){.evidence = {.columns = &guess->table->columns,
                                           .samples = rows->samples,
                                           .sample_count = values->count}};
    SCOPED(buffer) sql = {0}, explanation = {0};
    add_selection(&sql, guess->table, with_ranks, rows, arena);
    add_source(&sql, guess);
    buffer_printf(&sql, "%s%s LIMIT %d", order != NULL ? " ORDER BY " : "",
                  order != NULL ? order : "", LIVE_MOST_MEMBERS + 1);
    /* This has no LIMIT, which would hide the cost of a key that has no rows. */
    buffer_add(&explanation, LITERAL("EXPLAIN "));
    add_selection(&explanation, guess->table, false, &(struct key_rows){0}, arena);
    add_source(&explanation, guess);
    struct row_reader reader = {session, rows, .arena = arena};
    bool ok = true, is_costly = false;
    for (size_t i = 0; i < values->count; i++) {
        rows->samples[i].stored = values->stored[i];
        if (!ok || rows->obstacle != NULL ||
            (i >= MOST_FIRST_MISSES && rows->keys_with_rows == 0) || !bind_key(&reader, guess, i))
            continue;
        ok = read_sample(&reader, buffer_text(&explanation), buffer_text(&sql), &rows->samples[i],
                         err);
        is_costly |= is_too_costly(&reader);
    }
    if (is_costly && rows->keys_with_rows == 0)
        rows->obstacle = arena_printf(arena, "%s is large, and no index finds a key's rows in it",
                                      guess->table->sql_name);
    free(reader.cells);
    return ok;
}

/* A row may have moved since its list was cached, so one pair in ten may be out of order. */
enum { ITEMS_LOOKED_AT = 40, PAIRS_FOR_AN_EXCEPTION = 10 };

/* The ranks of two rows that are neighbours in a cached list. */
struct pair {
    const struct slice *first, *second;
};

struct pairs {
    struct pair *at; /* those that no term has put in order yet */
    size_t count;
};

static size_t count_agreement(const struct datum *item, const struct readable_table *table,
                              const struct slice *cells) {
    size_t count = 0;
    for (size_t column = 0; column < table->columns.count; column++) {
        count += datum_is_spelled(item, cells[column]);
        for (size_t i = 0; item->kind == DATUM_MAP && i < item->count; i += 2)
            if (datum_is_spelled(&item->items[i + 1], cells[column]))
                count += names_agree(item->items[i].text, slice_of(table->columns.at[column].name))
                             ? 4
                             : 1;
    }
    return count;
}

/* The row that is most like the item, or NULL if no single one is. In a list of single cells, only
 * the column `member` counts. */
static const struct slice *find_likest_row(const struct datum *item,
                                           const struct readable_table *table, size_t member,
                                           const struct key_with_rows *sample, size_t width) {
    const struct slice *best = NULL;
    size_t most = 0;
    for (size_t row = 0; row < sample->row_count; row++) {
        const struct slice *cells = sample->cells + row * width;
        const size_t count = item->kind == DATUM_MAP ? count_agreement(item, table, cells)
                                                     : datum_is_spelled(item, cells[member]);
        if (count >= most)
            best = count > most ? cells : NULL;
        most = MAX(most, count);
    }
    return best;
}

/* The column that holds the most items of lists of single cells. */
static size_t find_member(const struct readable_table *table, const struct live_values *values,
                          const struct key_rows *rows) {
    size_t best = 0, most = 0;
    for (size_t column = 0; column < table->columns.count; column++) {
        size_t count = 0;
        for (size_t i = 0; i < values->count; i++) {
            const struct datum *list = &values->seen[i].datum;
            for (size_t j = 0; list->kind == DATUM_LIST && j < MIN(list->count, ITEMS_LOOKED_AT);
                 j++)
                count +=
                    list->items[j].kind != DATUM_MAP &&
                    find_likest_row(&list->items[j], table, column, &rows->samples[i], rows->width);
        }
        best = count > most ? column : best;
        most = MAX(most, count);
    }
    return best;
}

static struct pairs find_pairs(const struct readable_table *table, const struct live_values *values,
                               const struct key_rows *rows, struct arena *arena) {
    struct pairs pairs = {
        .at = arena_allocate(arena, values->count * ITEMS_LOOKED_AT, sizeof *pairs.at)};
    const size_t ranks = rows->width - table->columns.count,
                 member = find_member(table, values, rows);
    for (size_t i = 0; i < values->count; i++) {
        const struct datum *list = &values->seen[i].datum;
        const struct slice *previous = NULL;
        for (size_t j = 0; list->kind == DATUM_LIST && j < MIN(list->count, ITEMS_LOOKED_AT); j++) {
            const struct slice *row =
                find_likest_row(&list->items[j], table, member, &rows->samples[i], rows->width);
            if (row != NULL && previous != NULL && row != previous)
                pairs.at[pairs.count++] = (struct pair){previous + ranks, row + ranks};
            previous = row != NULL ? row : previous;
        }
    }
    return pairs;
}

/* Above 0 if the term gives the pair its order, below 0 if it gives the opposite. */
static long direction_of(const struct pair *pair, struct order_term term) {
    if (pair->first[term.column].data == NULL)
        return 0;
    const long rise = strtol(pair->second[term.column].data, NULL, 10) -
                      strtol(pair->first[term.column].data, NULL, 10);
    return term.is_descending ? -rise : rise;
}

/* Of the terms that fit, the one with the smallest share of exceptions, and then the most pairs. */
static bool choose_term(const struct pairs *pairs, size_t columns, struct order_term *best) {
    size_t best_right = 0, best_wrong = 0;
    for (size_t i = 0; i < 2 * columns; i++) {
        const struct order_term term = {i / 2, i % 2 == 1};
        size_t right = 0, wrong = 0;
        for (size_t j = 0; j < pairs->count; j++) {
            right += direction_of(&pairs->at[j], term) > 0;
            wrong += direction_of(&pairs->at[j], term) < 0;
        }
        if (right == 0 || wrong * PAIRS_FOR_AN_EXCEPTION > right + wrong)
            continue;
        if (wrong * best_right < best_wrong * right ||
            (wrong * best_right == best_wrong * right && right > best_right)) {
            *best = term;
            best_right = right;
            best_wrong = wrong;
        }
    }
    return best_right > 0;
}

static void break_ties(struct row_order *order, const struct key_guess *guess) {
    const struct unique_key *key = guess->table->unique_keys;
    for (size_t i = 0; guess->table->unique_key_count > 0 && i < key->count; i++) {
        bool is_used = key_guess_uses(guess, key->columns[i]);
        for (size_t j = 0; j < order->count; j++)
            is_used |= order->terms[j].column == key->columns[i];
        if (!is_used && order->count < ORDER_MOST_TERMS)
            order->terms[order->count++] = (struct order_term){.column = key->columns[i]};
    }
}

/* `rows` were read with their ranks. The primary key breaks the ties that are left. */
static struct row_order row_order_find(const struct key_guess *guess,
                                       const struct live_values *values,
                                       const struct key_rows *rows, struct arena *arena) {
    struct pairs pairs = find_pairs(guess->table, values, rows, arena);
    const size_t total = pairs.count;
    struct row_order order = {0};
    while (order.count < ORDER_MOST_TERMS &&
           choose_term(&pairs, guess->table->columns.count, &order.terms[order.count])) {
        size_t tied = 0;
        for (size_t i = 0; i < pairs.count; i++)
            if (direction_of(&pairs.at[i], order.terms[order.count]) == 0)
                pairs.at[tied++] = pairs.at[i];
        pairs.count = tied;
        order.count++;
    }
    /* Rows that tie under the application's own ORDER BY may lie in any order. */
    order.is_explained = total == 0 || order.count > 0;
    break_ties(&order, guess);
    return order;
}

void row_order_add(struct buffer *out, const struct row_order *order,
                   const struct readable_table *table, bool qualifies) {
    for (size_t i = 0; i < order->count; i++)
        buffer_printf(out, "%s%s%s%s%s", i > 0 ? ", " : "", qualifies ? table->qualifier : "",
                      qualifies ? "." : "", table->facts[order->terms[i].column].sql_name,
                      order->terms[i].is_descending ? " DESC" : "");
}

static bool is_list(const struct live_values *values) {
    return values->seen[0].datum.kind == DATUM_LIST && values->seen[0].rule.type != STORED_SET;
}

/* With cart:acme:7 and only acme's keys in the sample, "acme" looks like text. A plan that kept it
 * would cache every tenant's rows under acme's names. */
static void find_fixed_columns(struct key_guess *guess, const struct key_rows *rows) {
    const struct readable_table *table = guess->table;
    for (size_t i = 0; i < guess->parts->count; i++) {
        const struct slice text = guess->parts->at[i].values[0];
        for (size_t column = 0; guess->columns[i] == NO_COLUMN && column < table->columns.count;
             column++) {
            size_t equal = 0;
            FOR_EACH (sample, rows->samples, rows->evidence.sample_count)
                equal += sample->row_count > 0 && slice_equal(sample->cells[column], text);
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
static bool is_convincing(const struct value_origin *origin, const struct live_values *values,
                          bool is_named) {
    const struct settings *settings = &origin->settings;
    const struct readable_table *table = origin->key.table;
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

static bool read_in_order(struct session *session, struct value_origin *origin,
                          const struct live_values *values, struct key_rows *rows,
                          struct arena *arena, struct error *err) {
    if (!key_rows_read(session, &origin->key, values, NULL, true, arena, rows, err))
        return false;
    origin->order = row_order_find(&origin->key, values, rows, arena);
    SCOPED(buffer) order = {0};
    row_order_add(&order, &origin->order, origin->key.table, true);
    return key_rows_read(session, &origin->key, values,
                         order.length > 0 ? buffer_text(&order) : NULL, false, arena, rows, err);
}

/* Takes the table out of `origin` unless its rows bear the guess out. */
static bool try_guess(struct session *session, struct value_origin *origin,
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
static double merit_of(const struct value_origin *origin, const struct live_values *values) {
    const struct settings *settings = &origin->settings;
    if (origin->key.table == NULL)
        return 0;
    return 4 * (1 - (double)settings->unexplained_count / (double)settings->field_count) +
           !origin->has_other_rows + (double)settings->same / (double)values->count;
}

static void keep_the_better(struct value_origin *kept, struct value_origin *tried,
                            const struct live_values *values) {
    if (tried->settings.field_count > 0 && merit_of(tried, values) > merit_of(kept, values)) {
        arena_free(&kept->arena);
        *kept = *tried;
    } else {
        arena_free(&tried->arena);
    }
}

static bool explains_all(const struct value_origin *origin) {
    return origin->key.table != NULL && origin->settings.unexplained_count == 0 &&
           origin->settings.same == origin->settings.judged;
}

bool origin_find(struct session *session, const struct tables *tables, bool is_named,
                 const struct live_values *values, struct arena *arena, struct value_origin *origin,
                 struct error *err) {
    *origin = (struct value_origin){0};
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
        for (size_t i = 0; i < guesses.count && !explains_all(origin); i++) {
            struct value_origin tried = {.key = guesses.at[i], .order.is_explained = true};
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
