#include "commands/learn/origin.h"

#include "postgres/explain.h"

/* The rows that a guess gives the sampled keys. */
struct key_rows {
    struct session *session;
    const struct key_guess *guess;
    const struct live_values *values;
    struct arena *arena;
    struct key_with_rows samples[LIVE_KEYS_READ]; /* one for each value */
    struct evidence evidence;
    /* Cells in a row: the columns, their to_json, and perhaps the ranks that row_order_find asks
     * for. */
    size_t width;
    size_t keys_with_rows, most_rows;
    const char *obstacle; /* why the rows could not be read, or NULL */
    const char *sql,
        *unlimited_sql;  /* LIMIT would hide from the planner the cost of a key with no rows */
    bool is_costly;      /* so some key's rows were not read */
    struct buffer cells; /* of one key, while they arrive */
    size_t bytes;
};

/* In the planner's units, for one key. The first is a table of about 50,000 short rows. */
static const double MOST_COST_OF_A_WALK = 1000, MOST_COST = 10000;
enum { MOST_BYTES_A_KEY = 4 << 20, MOST_FIRST_MISSES = 12 };

static void write_queries(struct key_rows *rows, const char *order, bool with_ranks) {
    const struct readable_table *table = rows->guess->table;
    struct arena *arena = rows->arena;
    size_t *server_json = arena_allocate(arena, table->columns.count, sizeof *server_json);
    struct names cells = {0};
    SCOPED(buffer) source = {0};
    buffer_printf(&source, "FROM %s", table->sql_name);
    for (size_t i = 0, used = 0; i < rows->guess->parts->count; i++) {
        if (rows->guess->columns[i] != NO_COLUMN) {
            used++;
            buffer_printf(&source, " %s %s = $%zu", used == 1 ? "WHERE" : "AND",
                          table->facts[rows->guess->columns[i]].sql_name, used);
        }
    }
    FOR_EACH (facts, table->facts, table->columns.count)
        names_add(&cells, facts->sql_name, arena);
    for (size_t i = 0; i < table->columns.count; i++) {
        if (table->columns.at[i].type == TYPE_OTHER) {
            server_json[rows->evidence.server_json_count++] = i;
            const char *name = table->facts[i].sql_name;
            names_printf(&cells, arena, "pg_catalog.to_json(%s)", name);
        }
    }
    rows->evidence.server_json = server_json;
    rows->unlimited_sql = arena_printf(arena, "SELECT %s %s", names_joined(&cells, ", ", arena),
                                       buffer_text(&source));
    for (size_t i = 0; with_ranks && i < table->columns.count; i++) {
        const enum column_type type = table->columns.at[i].type;
        const bool has_order = type != TYPE_OTHER && type != TYPE_JSON && type != TYPE_BYTES;
        const char *rank =
            arena_printf(arena, "rank() OVER (ORDER BY %s)", table->facts[i].sql_name);
        names_add(&cells, has_order ? rank : "NULL", arena);
    }
    rows->width = cells.count;
    rows->sql = arena_printf(arena, "SELECT %s %s%s%s LIMIT %d", names_joined(&cells, ", ", arena),
                             buffer_text(&source), *order ? " ORDER BY " : "", order,
                             LIVE_MOST_MEMBERS + 1);
}

static void forget_rows(void *context) {
    struct key_rows *rows = context;
    rows->cells.length = rows->bytes = 0;
}

static bool keep_row(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct key_rows *rows = context;
    for (size_t i = 0; i < rows->width && (rows->bytes += cells[i].length) <= MOST_BYTES_A_KEY;
         i++) {
        const struct slice kept =
            cells[i].data != NULL ? arena_slice(rows->arena, cells[i]) : cells[i];
        buffer_add(&rows->cells, (struct slice){(const char *)&kept, sizeof kept});
    }
    return true;
}

/* A value that its column cannot hold has no row. Any other refusal rules out the guess. */
static bool take_refusal(struct key_rows *rows, const struct pg_query *query, struct error *err) {
    if (!pg_has_refused(err) || query->sqlstate[0] == '\0')
        return false;
    if (strncmp(query->sqlstate, "22", 2) != 0)
        rows->obstacle = arena_printf(rows->arena, "%s", err->message);
    return recovered(err);
}

/* It asks the planner first. */
static bool read_sample(struct key_rows *rows, size_t index, struct error *err) {
    const char *params[KEY_MOST_PARTS];
    struct pg_query query = {.sql = rows->unlimited_sql, .params = params};
    for (size_t i = 0; i < rows->guess->parts->count; i++) {
        const struct slice value = rows->guess->parts->at[i].values[index];
        if (rows->guess->columns[i] == NO_COLUMN)
            continue;
        if (!text_is_valid(value))
            return true;
        params[query.param_count++] = arena_slice(rows->arena, value).data;
    }
    SCOPED(explanation) plan = {0};
    if (!pg_explain(rows->session->pg, &query, &plan, err))
        return take_refusal(rows, &query, err);
    if (plan.cost >
        (explanation_has(&plan, "Node Type", "Seq Scan") ? MOST_COST_OF_A_WALK : MOST_COST))
        return rows->is_costly = true;
    query = (struct pg_query){.sql = rows->sql,
                              .params = params,
                              .param_count = query.param_count,
                              .cell_count = rows->width,
                              .on_start = forget_rows,
                              .on_row = keep_row,
                              .context = rows};
    if (!pg_run(rows->session->pg, &query, err))
        return take_refusal(rows, &query, err);
    if (query.rows == 0 || query.rows > LIVE_MOST_MEMBERS || rows->bytes > MOST_BYTES_A_KEY)
        return true;
    void *cells = arena_allocate(rows->arena, query.rows * rows->width, sizeof(struct slice));
    rows->samples[index].cells = memcpy(cells, rows->cells.data, rows->cells.length);
    rows->samples[index].row_count = query.rows;
    rows->keys_with_rows++;
    rows->most_rows = MAX(rows->most_rows, query.rows);
    return session_pace(rows->session, &rows->session->row_pacer, query.rows, err);
}

/* `order` is what follows ORDER BY, or is empty. Nothing is read that would take a walk through a
 * large table. It fails only if the job must stop. `rows` must not move afterwards. */
static bool key_rows_read(struct key_rows *rows, const char *order, bool with_ranks,
                          struct error *err) {
    const struct readable_table *table = rows->guess->table;
    *rows = (struct key_rows){rows->session, rows->guess, rows->values, rows->arena,
                              .evidence = {&table->columns, .samples = rows->samples,
                                           .sample_count = rows->values->count}};
    write_queries(rows, order, with_ranks);
    bool ok = true;
    for (size_t i = 0; ok && i < rows->values->count; i++) {
        rows->samples[i].stored = rows->values->stored[i];
        if (rows->obstacle == NULL && (i < MOST_FIRST_MISSES || rows->keys_with_rows > 0))
            ok = read_sample(rows, i, err);
    }
    buffer_free(&rows->cells);
    if (rows->is_costly && rows->keys_with_rows == 0)
        rows->obstacle = arena_printf(
            rows->arena, "%s is large, and no index finds a key's rows in it", table->sql_name);
    return ok;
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

static bool read_in_order(struct key_rows *rows, struct row_order *order, struct error *err) {
    if (!key_rows_read(rows, "", true, err))
        return false;
    *order = row_order_find(rows->guess, rows->values, rows->samples, rows->width);
    return key_rows_read(rows, row_order_text(order, rows->guess->table, true, rows->arena), false,
                         err);
}

/* Takes the table out of `origin` unless its rows bear the guess out. */
static bool try_guess(struct session *session, struct value_origin *origin,
                      const struct live_values *values, bool is_named, struct error *err) {
    struct arena *arena = &origin->arena;
    struct key_rows *rows = arena_allocate(arena, 1, sizeof *rows);
    *rows = (struct key_rows){session, &origin->key, values, .arena = arena};
    if (!key_rows_read(rows, "", false, err) ||
        (is_list(values) && rows->most_rows > 1 && !read_in_order(rows, &origin->order, err)))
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
            const bool ok = try_guess(session, &tried, values, is_named, err);
            if (i == 0 && obstacle == NULL && tried.obstacle != NULL)
                obstacle = arena_printf(arena, "%s", tried.obstacle);
            const bool is_better = tried.settings.field_count > 0 &&
                                   merit_of(&tried, values) > merit_of(origin, values);
            arena_free(is_better ? &origin->arena : &tried.arena);
            if (is_better)
                *origin = tried;
            if (!ok)
                return false;
        }
    }
    origin->obstacle = obstacle;
    return true;
}
