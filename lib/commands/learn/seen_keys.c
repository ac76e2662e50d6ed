#include "commands/learn/seen_keys.h"

#include "base/key_set.h"
#include "commands/learn/gaps.h"
#include "stats/formulas.h"

enum { KEYS_A_LOOKUP = 500 };

struct seen_key {
    struct slice name, parts;
    enum { KEY_UNREAD, KEY_HOLDS_ROWS, KEY_HOLDS_OTHER } holds;
    size_t cached_rows;
    size_t rows, uncached_rows; /* that the last lookup gave */
    bool is_noted;              /* a lookup that is tried again must not count its rows twice */
};

struct study {
    struct session *session;
    const struct draft *draft;
    struct seen_key *keys;
    size_t count;
    struct slice *names;
    struct number_map by_parts; /* the hash of a key's parts, to its index + 1 */
    struct key_set members;     /* of the lists; the salt is the hash of the key's parts */
    double *ttls;
    size_t ttl_count;
    bool lacks_ttl;
    struct conditions conditions;
    bool notes_rows;
    struct gaps *gaps; /* takes the noted rows in place of `conditions`, unless it is NULL */
    size_t gap_step;   /* it takes those of one key in so many */
    struct seen_key *batch, *batch_end;
    struct buffer text;
};

/* Takes the keys whose parts a row could have given. */
static void take_keys(struct study *study, const struct key_group *group, struct arena *arena) {
    const struct draft *draft = study->draft;
    FOR_EACH (key, group->keys, group->count) {
        struct slice values[TEMPLATE_MAX_NAMES];
        bool fits = draft->whole_key.text != NULL &&
                    template_match(&draft->whole_key, key->name, values) == MATCH_ONE;
        for (size_t j = 0; fits && j < draft->key_column_count; j++)
            fits = text_is_valid(values[j]) &&
                   is_spelled_as_a_row(draft->table->columns.at[draft->key_columns[j]].type,
                                       values[j], &study->text);
        if (!fits)
            continue;
        study->text.length = 0;
        parts_join(values, draft->key_column_count, &study->text);
        const struct slice parts = arena_slice(arena, buffer_slice(&study->text));
        study->names[study->count] = key->name;
        study->keys[study->count++] = (struct seen_key){key->name, .parts = parts};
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
    study->lacks_ttl |= value->ttl < 0;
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
    study->text.length = 0;
    parts_join(cells + 1, study->draft->key_column_count, &study->text);
    const uint64_t hash = slice_hash(buffer_slice(&study->text), 0);
    const uint32_t number = number_map_get(&study->by_parts, hash);
    if (number == 0)
        return true;
    struct seen_key *key = &study->keys[number - 1];
    study->text.length = 0;
    parts_join(identity, form->identity_count, &study->text);
    /* Without an id, a row that was edited cannot be found, so a list of full length has all. */
    uint64_t rows = 0;
    decimal_read(cells[0], UINT32_MAX, &rows);
    const bool is_cached =
        key->holds == KEY_HOLDS_ROWS &&
        (!form->is_list || (!form->has_unique_identity && rows == key->cached_rows) ||
         (form->identity_count > 0 &&
          key_set_has(&study->members, buffer_slice(&study->text), hash)));
    key->rows++;
    key->uncached_rows += !is_cached;
    if (!study->notes_rows || key->is_noted || key->holds != KEY_HOLDS_ROWS)
        return true;
    if (study->gaps == NULL && is_cached)
        conditions_note_cached(&study->conditions, identity + form->identity_count);
    else if (study->gaps != NULL && hash % study->gap_step == 0 &&
             study->gaps->row_count < (size_t)5 * GAPS_ROWS)
        gaps_note(study->gaps, identity + form->identity_count, is_cached);
    return true;
}

static void add_lookup(struct buffer *sql, const struct study *study,
                       const struct names *conditions) {
    const struct draft *draft = study->draft;
    SCOPED(buffer) columns = {0};
    draft_add_key_columns(&columns, draft);
    if (columns.length > 0)
        buffer_printf(sql, "SELECT count(*) OVER (PARTITION BY %s), %s", buffer_text(&columns),
                      buffer_text(&columns));
    else
        buffer_add(sql, LITERAL("SELECT count(*) OVER ()"));
    for (size_t i = 0; i < draft->form.identity_count; i++)
        buffer_printf(sql, ", %s", draft->table->facts[draft->form.identity[i].column].sql_name);
    if (study->notes_rows)
        conditions_add_selection(&study->conditions, sql);
    draft_add_source(sql, draft, true, conditions);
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
                             .cell_count = 1 + arrays.count + study->draft->form.identity_count +
                                           (study->notes_rows ? study->conditions.trait_count : 0),
                             .on_start = forget_rows,
                             .on_row = take_row,
                             .context = study};
    const bool ok = pg_run(session->pg, &query, err);
    if (ok || strncmp(query.sqlstate, "22", 2) != 0)
        return ok && session_pace(session, &session->row_pacer, query.rows, err);
    return count == 1 || (look_up_batch(study, sql, keys, count / 2, err) &&
                          look_up_batch(study, sql, keys + count / 2, count - count / 2, err));
}

static bool look_up_rows(struct study *study, const struct names *conditions, struct error *err) {
    SCOPED(buffer) sql = {0};
    add_lookup(&sql, study, conditions);
    FOR_EACH (key, study->keys, study->count)
        *key =
            (struct seen_key){key->name, key->parts, key->holds, .cached_rows = key->cached_rows};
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
            out->proof[out->proof_count++] = key->name;
    }
}

/* The application has said that it does not serve these rows, for a reason that no column shows. */
static const char *condition_against_refused(const struct study *study, struct arena *arena) {
    const struct draft *draft = study->draft;
    struct buffer sql = {0};
    buffer_add_char(&sql, '(');
    draft_add_key_columns(&sql, draft);
    const char *before = ") NOT IN ((";
    FOR_EACH (key, study->keys, study->count) {
        struct slice values[TEMPLATE_MAX_NAMES];
        parts_split(key->parts, draft->key_column_count, values);
        for (size_t i = 0; is_refused(key) && i < draft->key_column_count; i++) {
            buffer_add(&sql, slice_of(i > 0 ? ", " : before));
            sql_add_literal(&sql, values[i], draft->table->columns.at[draft->key_columns[i]].type);
            before = "), (";
        }
    }
    buffer_add(&sql, LITERAL("))"));
    return buffer_move(&sql, arena).data;
}

static bool count_rows(struct study *study, struct seen_keys *out, struct error *err) {
    SCOPED(buffer) sql = {0}, counts = {0};
    buffer_printf(&sql, "SELECT (SELECT count(*) FROM %s) || ' ' || count(*)",
                  study->draft->table->sql_name);
    draft_add_source(&sql, study->draft, false, &out->conditions);
    const bool ok = pg_fetch(study->session->pg, buffer_text(&sql), NULL, 1, &counts, err);
    char *next = buffer_text(&counts);
    out->rows = strtoull(next, &next, 10);
    out->rows_left_out = out->rows - strtoull(next, NULL, 10);
    return ok;
}

/* A list shows which rows it lacks. Other cached rows are compared with a sample of the table. */
static bool close_gaps(struct study *study, struct seen_keys *out, struct error *err) {
    SCOPED(gaps) gaps = gaps_begin(&study->conditions);
    study->gaps = &gaps;
    study->gap_step = 1 + study->conditions.cached_rows / GAPS_ROWS;
    const bool ok =
        look_up_rows(study, &out->conditions, err) &&
        (study->draft->form.is_list ||
         gaps_sample(&gaps, study->session->pg, out->is_widened, &out->conditions, err));
    const char *open_gap = ok ? gaps_close(&gaps, out->is_widened, &out->conditions) : NULL;
    out->open_gap = out->is_widened ? open_gap : NULL;
    study->gaps = NULL;
    return ok;
}

static bool find_conditions(struct study *study, struct arena *arena, struct seen_keys *out,
                            struct error *err) {
    const struct draft *draft = study->draft;
    bool *is_in_key = arena_allocate(arena, draft->table->columns.count, sizeof *is_in_key);
    for (size_t i = 0; i < draft->key_column_count; i++)
        is_in_key[draft->key_columns[i]] = true;
    study->conditions = conditions_begin(draft->table, is_in_key, draft->form.is_list,
                                         out->ttl > 0 ? out->ttl : GUESSED_TTL, arena);
    study->notes_rows = true;
    const bool ok = look_up_rows(study, &draft->conditions, err) &&
                    conditions_find(&study->conditions, study->session->pg, out->is_widened,
                                    &out->conditions, err) &&
                    close_gaps(study, out, err);
    study->notes_rows = false;
    return ok;
}

bool seen_keys_study(struct session *session, const struct draft *draft,
                     const struct key_group *group, struct arena *arena, struct seen_keys *out,
                     struct error *err) {
    struct study study = {session, draft, allocate(group->count + 1, sizeof *study.keys),
                          .names = allocate(group->count + 1, sizeof *study.names),
                          .ttls = allocate(group->count + 1, sizeof *study.ttls)};
    *out = (struct seen_keys){
        arena_allocate(arena, group->count + 1, sizeof *out->entries),
        .conditions = names_with_room(
            (MOST_TRAITS_A_COLUMN + 1) * draft->table->columns.count + MOST_GAPS + 1, arena)};
    for (size_t i = 0; i < draft->conditions.count; i++)
        out->conditions.at[out->conditions.count++] = draft->conditions.at[i];
    take_keys(&study, group, arena);
    bool ok = live_keys_read(session, study.names, study.count, NULL, note_value, &study, err);
    out->ttl = choose_ttl(&study);
    out->lacks_ttl = study.lacks_ttl;
    /* A new key would get a TTL, and what the application then counts in it would expire. */
    out->is_widened = session->options->all_rows && !study.lacks_ttl;
    ok = ok && find_conditions(&study, arena, out, err) &&
         look_up_rows(&study, &out->conditions, err);
    if (ok)
        list_keys(&study, out);
    if (ok && out->is_widened) {
        if (out->refused > 0 && !draft->form.is_list && draft->key_column_count > 0)
            out->conditions.at[out->conditions.count++] = condition_against_refused(&study, arena);
        ok = count_rows(&study, out, err);
    }
    free(study.keys);
    free(study.names);
    free(study.ttls);
    number_map_free(&study.by_parts);
    key_set_free(&study.members);
    buffer_free(&study.text);
    return ok;
}
