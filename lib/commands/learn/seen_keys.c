/* Lays every key that `learn` saw of a tier beside its rows. That gives the query's conditions, the
 * TTL, and the keys that are safe to warm: those that hold what the query gives them. */

#include "base/formulas.h"
#include "base/key_set.h"
#include "commands/learn/conditions.h"
#include "commands/learn/draft.h"

enum { KEYS_A_LOOKUP = 500 };

struct seen_key {
    struct slice parts;
    enum { KEY_UNREAD, KEY_HOLDS_ROWS, KEY_HOLDS_OTHER } holds;
    size_t cached_rows;
    size_t rows, uncached_rows; /* that the last lookup gave */
    bool is_noted;              /* a lookup that is tried again must not count its rows twice */
};

struct study {
    struct session *session;
    const struct draft *draft;
    struct seen_keys *out;
    struct conditions conditions;
    struct arena arena;
    struct seen_key *keys;
    size_t count;
    struct slice *names;
    struct number_map by_parts; /* the hash of a key's parts, to its index + 1 */
    struct key_set members;     /* of the lists; the salt is the hash of the key's parts */
    double *ttls;
    size_t ttl_count;
    enum lookup_use { FOR_CONDITIONS, FOR_GAPS, FOR_LISTING } use;
    struct seen_key *batch, *batch_end;
    struct buffer text;
};

static void study_free(struct study *study) {
    conditions_free(&study->conditions);
    arena_free(&study->arena);
    number_map_free(&study->by_parts);
    key_set_free(&study->members);
    buffer_free(&study->text);
}

static struct slice joined(struct study *study, const struct slice *cells, size_t count) {
    study->text.length = 0;
    parts_join(cells, count, &study->text);
    return buffer_slice(&study->text);
}

/* Takes the keys whose parts a row could have given. */
static void take_keys(struct study *study, const struct key_group *group) {
    const struct draft *draft = study->draft;
    study->keys = arena_allocate(&study->arena, group->count, sizeof *study->keys);
    study->names = arena_allocate(&study->arena, group->count, sizeof *study->names);
    study->ttls = arena_allocate(&study->arena, group->count, sizeof *study->ttls);
    FOR_EACH (key, group->keys, group->count) {
        struct slice values[TEMPLATE_MAX_NAMES];
        bool fits = draft->whole_key.text != NULL &&
                    template_match(&draft->whole_key, key->name, values) == MATCH_ONE;
        for (size_t i = 0; fits && i < draft->key_column_count; i++)
            fits = is_spelled_as_a_row(draft->key_columns[i].column->type, values[i], &study->text);
        if (!fits)
            continue;
        const struct slice parts =
            arena_slice(study->conditions.kept, joined(study, values, draft->key_column_count));
        study->names[study->count] = key->name;
        study->keys[study->count++] = (struct seen_key){.parts = parts};
        *number_map_at(&study->by_parts, slice_hash(parts, 0)) = (uint32_t)study->count;
    }
}

/* An application may say "not found" in any way, so a value must have the form of the others. */
static bool has_the_form(const struct value_form *form, const struct recognition *seen) {
    if (seen->is_null_marker || seen->rule.type != form->type ||
        (form->is_list && seen->datum.kind < DATUM_LIST))
        return false;
    const struct datum *row = datum_first_row(&seen->datum);
    if (form->fields.count == 0 || row == NULL)
        return form->fields.count == 0 || form->is_list;
    size_t present = 0;
    for (size_t i = 0; i < form->fields.count; i++)
        present += datum_get(row, slice_of(form->fields.at[i])) != NULL;
    /* A hash has no field for a NULL. */
    return form->type == STORED_HASH ? present == row->count / 2 : 2 * present > form->fields.count;
}

static void note_member(struct study *study, const struct seen_key *key, const struct datum *item) {
    const struct value_form *form = &study->draft->form;
    study->text.length = 0;
    for (size_t i = 0; i < form->identity_count; i++) {
        const char *field = form->identity[i].field;
        const struct datum *cell = field[0] != '\0' ? datum_get(item, slice_of(field)) : item;
        if (cell != NULL && cell->kind == DATUM_UUID)
            text_add_uuid(&study->text, cell->text);
        else if (cell != NULL && cell->kind < DATUM_UUID)
            buffer_add(&study->text, cell->text);
        buffer_add_char(&study->text, '\0');
    }
    key_set_add(&study->members, buffer_slice(&study->text), slice_hash(key->parts, 0));
}

static void note_value(void *context, size_t index, const struct live_value *value) {
    struct study *study = context;
    struct seen_key *key = &study->keys[index];
    if (value->obstacle != NULL)
        return;
    key->holds = has_the_form(&study->draft->form, &value->seen) ? KEY_HOLDS_ROWS : KEY_HOLDS_OTHER;
    if (key->holds != KEY_HOLDS_ROWS)
        return;
    study->out->lacks_ttl |= value->ttl < 0;
    if (value->ttl > 0)
        study->ttls[study->ttl_count++] = value->ttl;
    const struct datum *list = &value->seen.datum;
    const size_t step = list->kind == DATUM_MAP ? 2 : 1;
    key->cached_rows = study->draft->form.is_list ? list->count / step : 1;
    for (size_t i = 0; study->draft->form.is_list && i < list->count; i += step)
        note_member(study, key, &list->items[i]);
}

/* Keys with one TTL have any time left up to it, evenly. Where the sorted times thin out or break
 * off, a shorter TTL ends. Returns how many keys are below the plainest such place, or `count`. */
static size_t count_shorter(const double *left, size_t count) {
    const double all = (double)count, longest = left[count - 1];
    double most = 5 + log(all);
    size_t shorter = count;
    for (size_t i = 1; i < count; i++) {
        const double surprise =
            fmax(surprise_at_few(all - (double)i, all, 1 - left[i - 1] / longest),
                 surprise_at_few(0, all, (left[i] - left[i - 1]) / longest));
        shorter = surprise > most ? i : shorter;
        most = fmax(most, surprise);
    }
    return shorter;
}

/* What is left of a TTL is never more than the application gave. Of the keys with the shortest TTL,
 * the longest tenth may be odd ones, and the rest is rounded down. */
static uint64_t choose_ttl(struct study *study) {
    static const double units[] = {86400, 3600, 300, 60, 10}, LONGEST = 3000 * 86400.0;
    double left = 0;
    for (size_t count = study->ttl_count, last = 0; count != last;) {
        left = fmin(percentile(study->ttls, count, 0.9), LONGEST); /* which sorts them */
        last = count;
        count = count_shorter(study->ttls, count);
    }
    if (left == 0)
        return 0;
    for (size_t i = 0; i < LENGTH(units); i++)
        if (floor(left / units[i]) * units[i] >= 0.95 * left)
            return (uint64_t)(floor(left / units[i]) * units[i]);
    return (uint64_t)fmax(left, 1);
}

static void forget_rows(void *context) {
    struct study *study = context;
    for (struct seen_key *key = study->batch; key < study->batch_end; key++) {
        key->is_noted |= key->rows > 0;
        key->rows = key->uncached_rows = 0;
    }
}

/* A row has the number of its key's rows, the key's columns, those of its identity, and its
 * traits. */
static bool take_row(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct study *study = context;
    const struct value_form *form = &study->draft->form;
    const struct slice *identity = cells + 1 + study->draft->key_column_count;
    const uint64_t hash = slice_hash(joined(study, cells + 1, study->draft->key_column_count), 0);
    const uint32_t number = number_map_get(&study->by_parts, hash);
    if (number == 0)
        return true;
    struct seen_key *key = &study->keys[number - 1];
    /* Without an id, a row that was edited cannot be found, so a list of full length has all. */
    uint64_t rows = 0;
    decimal_read(cells[0], UINT32_MAX, &rows);
    const bool is_cached =
        key->holds == KEY_HOLDS_ROWS &&
        (!form->is_list || (!form->has_unique_identity && rows == key->cached_rows) ||
         (form->identity_count > 0 &&
          key_set_has(&study->members, joined(study, identity, form->identity_count), hash)));
    key->rows++;
    key->uncached_rows += !is_cached;
    if (key->is_noted || key->holds != KEY_HOLDS_ROWS)
        return true;
    const size_t gap_step = 1 + study->conditions.cached_rows / GAPS_ROWS; /* one key in so many */
    if (study->use == FOR_CONDITIONS && is_cached)
        conditions_note_cached(&study->conditions, identity + form->identity_count);
    else if (study->use == FOR_GAPS && hash % gap_step == 0 &&
             study->conditions.row_count < (size_t)5 * GAPS_ROWS)
        gaps_note(&study->conditions, identity + form->identity_count, is_cached);
    return true;
}

/* One key may hold what its column cannot, such as a day that is no date. Halving finds it. */
static bool look_up_batch(struct study *study, const char *sql, struct seen_key *keys, size_t count,
                          struct error *err) {
    struct session *session = study->session;
    SCOPED(arrays) arrays = {.count = study->draft->key_column_count};
    const char *params[TEMPLATE_MAX_NAMES];
    for (size_t i = 0; i < count; i++)
        arrays_add(&arrays, keys[i].parts);
    arrays_close(&arrays, params);
    study->batch = keys;
    study->batch_end = keys + count;
    struct pg_query query = {.sql = sql,
                             .params = params,
                             .param_count = arrays.count,
                             .cell_count =
                                 1 + arrays.count + study->draft->form.identity_count +
                                 (study->use != FOR_LISTING ? study->conditions.trait_count : 0),
                             .on_start = forget_rows,
                             .on_row = take_row,
                             .context = study};
    const bool ok = pg_run(session->pg, &query, err);
    if (ok || strncmp(query.sqlstate, "22", 2) != 0)
        return ok && session_pace(session, &session->row_pacer, query.rows, err);
    return count == 1 || (look_up_batch(study, sql, keys, count / 2, err) &&
                          look_up_batch(study, sql, keys + count / 2, count - count / 2, err));
}

/* Reads the rows that meet the conditions so far. */
static bool look_up_rows(struct study *study, enum lookup_use use, struct error *err) {
    const struct draft *draft = study->draft;
    SCOPED(buffer) sql = {0};
    if (draft->key_column_count > 0)
        buffer_printf(&sql, "SELECT count(*) OVER (PARTITION BY %s), %s", draft->key_sql,
                      draft->key_sql);
    else
        buffer_add(&sql, LITERAL("SELECT count(*) OVER ()"));
    FOR_EACH (identity, draft->form.identity, draft->form.identity_count)
        buffer_printf(&sql, ", %s", draft->table->facts[identity->column].sql_name);
    buffer_printf(&sql, "%s%s", use != FOR_LISTING ? study->conditions.selection : "",
                  draft_source(draft, true, &study->out->conditions, &study->arena));
    study->use = use;
    FOR_EACH (key, study->keys, study->count)
        *key = (struct seen_key){key->parts, key->holds, .cached_rows = key->cached_rows};
    bool ok = true;
    for (size_t first = 0; ok && first < study->count; first += KEYS_A_LOOKUP)
        ok = look_up_batch(study, buffer_text(&sql), study->keys + first,
                           MIN(KEYS_A_LOOKUP, study->count - first), err);
    return ok;
}

static bool is_refused(const struct seen_key *key) {
    return key->holds == KEY_HOLDS_OTHER && key->rows > 0;
}

static void list_keys(const struct study *study, struct seen_keys *out) {
    const bool is_list = study->draft->form.is_list;
    FOR_EACH (key, study->keys, study->count) {
        const bool agrees = key->holds == KEY_HOLDS_ROWS && key->uncached_rows == 0 &&
                            (is_list ? key->rows == key->cached_rows : key->rows > 0);
        out->refused += is_refused(key);
        out->lists += is_list && key->holds == KEY_HOLDS_ROWS;
        out->other_lists += is_list && key->holds == KEY_HOLDS_ROWS && !agrees;
        if (agrees)
            out->entries[out->count++] = key->parts;
        if (agrees && out->proof_count < KEYS_IN_A_PROOF)
            out->proof[out->proof_count++] = study->names[key - study->keys];
    }
}

/* The application has said that it does not serve these rows, for a reason that no column shows. */
static const char *condition_against_refused(struct study *study) {
    struct arena *arena = &study->arena;
    struct names rows = {0};
    FOR_EACH (key, study->keys, study->count) {
        struct names literals = {0};
        for (struct slice rest = key->parts; is_refused(key) && rest.length > 0;) {
            const enum column_type type = study->draft->key_columns[literals.count].column->type;
            names_add(&literals, sql_literal(slice_split(&rest, '\0').data, type, arena), arena);
        }
        names_add(&rows, literals.count > 0 ? names_joined(&literals, ", ", arena) : NULL, arena);
    }
    return rows.count == 0
               ? NULL
               : arena_printf(study->conditions.kept, "(%s) NOT IN ((%s))", study->draft->key_sql,
                              names_joined(&rows, "), (", arena));
}

static bool count_rows(struct study *study, struct seen_keys *out, struct error *err) {
    SCOPED(buffer) counts = {0};
    const char *sql =
        arena_printf(&study->arena, "SELECT (SELECT count(*) FROM %s) || ' ' || count(*)%s",
                     study->draft->table->sql_name,
                     draft_source(study->draft, false, &out->conditions, &study->arena));
    const bool ok = pg_fetch(study->session->pg, sql, NULL, 1, &counts, err);
    char *next = buffer_text(&counts);
    out->rows = strtoull(next, &next, 10);
    out->rows_left_out = out->rows - strtoull(next, NULL, 10);
    return ok;
}

/* A list shows which rows it lacks. Other cached rows are compared with a sample of the table. */
static bool find_conditions(struct study *study, struct seen_keys *out, struct error *err) {
    const struct draft *draft = study->draft;
    bool *is_in_key = arena_allocate(&study->arena, draft->table->columns.count, sizeof *is_in_key);
    FOR_EACH (key, draft->key_columns, draft->key_column_count)
        is_in_key[key->facts - draft->table->facts] = true;
    FOR_EACH (condition, draft->conditions.at, draft->conditions.count)
        names_add(&out->conditions, *condition, study->conditions.kept);
    study->conditions.reads_all_rows = out->is_widened;
    conditions_begin(&study->conditions, is_in_key, out->ttl > 0 ? out->ttl : GUESSED_TTL);
    if (!look_up_rows(study, FOR_CONDITIONS, err) || !conditions_find(&study->conditions, err) ||
        !look_up_rows(study, FOR_GAPS, err) ||
        (!draft->form.is_list && !gaps_sample(&study->conditions, err)))
        return false;
    const char *open_gap = gaps_close(&study->conditions);
    out->open_gap = out->is_widened ? open_gap : NULL;
    return true;
}

bool seen_keys_study(struct session *session, const struct draft *draft,
                     const struct key_group *group, struct arena *arena, struct seen_keys *out,
                     struct error *err) {
    SCOPED(study) study = {session, draft, out,
                           .conditions = {draft->table, session->pg, draft->form.is_list,
                                          .found = &out->conditions, .kept = arena}};
    *out = (struct seen_keys){.entries =
                                  arena_allocate(arena, group->count + 1, sizeof *out->entries)};
    take_keys(&study, group);
    const bool ok =
        live_keys_read(session, study.names, study.count, NULL, note_value, &study, err);
    out->ttl = choose_ttl(&study);
    /* A new key would get a TTL, and what the application then counts in it would expire. */
    out->is_widened = session->options->all_rows && !out->lacks_ttl;
    if (!ok || !find_conditions(&study, out, err) || !look_up_rows(&study, FOR_LISTING, err))
        return false;
    list_keys(&study, out);
    if (out->is_widened && !draft->form.is_list)
        names_add(&out->conditions, condition_against_refused(&study), arena);
    return !out->is_widened || count_rows(&study, out, err);
}
