#include "infer/key_rows.h"

#include "sql/explain.h"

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

static void add_selection(struct buffer *sql, const struct relation *table, bool with_ranks,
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
        reader->cells =
            grow(reader->cells, reader->cell_count, &reader->capacity, sizeof *reader->cells);
        reader->cells[reader->cell_count++] =
            cells[i].data != NULL ? arena_slice(reader->arena, cells[i]) : cells[i];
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
                        struct sample *sample, struct error *err) {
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

bool key_rows_read(struct session *session, const struct key_guess *guess,
                   const struct live_values *values, const char *order, bool with_ranks,
                   struct arena *arena, struct key_rows *rows, struct error *err) {
    *rows = (struct key_rows){.evidence = {.columns = &guess->table->columns,
                                           .samples = rows->samples,
                                           .sample_count = values->count}};
    struct buffer sql = {0}, explanation = {0};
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
    buffer_free(&sql);
    buffer_free(&explanation);
    return ok;
}
