#include "source/rows.h"

#include "base/log.h"
#include "value/codec.h"

/* How many times larger than their value the rows behind it may be. */
enum { RAW_FACTOR = 8, COMPRESSED_RAW_FACTOR = 64, MOST_RAW_BYTES = 1 << 30 };

/* A column's name may hold a bar, so {a|md5} could mean the column "a|md5". */
static bool check_filters(const struct template *key, const struct columns *columns,
                          struct error *err) {
    FOR_EACH (placeholder, key->placeholders, key->placeholder_count) {
        for (size_t j = 0; placeholder->filters.count > 0 && j < columns->count; j++) {
            if (strcmp(columns->at[j].name, placeholder->text) == 0) {
                error_set(err, ERROR_PLAN, "{%s} ends in a filter, but it is a column's name too",
                          placeholder->text);
                return failure_hint(err, "rename the column with AS");
            }
        }
    }
    return true;
}

static bool bind_columns(struct source *source, struct error *err) {
    const struct tier *tier = source->tier;
    const struct columns *columns = &source->statement.description.columns;
    if (!check_filters(&tier->key, columns, err))
        return tier_failure(tier, tier->key_place, err);
    for (size_t i = 0; i < tier->key.name_count; i++) {
        if (columns_find(columns, tier->key.names[i],
                         show("the key uses {%s}", tier->key.names[i]).text, &source->key_cells[i],
                         err))
            continue;
        if (strchr(tier->key.names[i], '|') != NULL)
            error_hint(err, "the filters are " KEY_FILTER_WORDS);
        return tier_failure(tier, tier->key_place, err);
    }
    for (size_t i = 0; i < tier->key.name_count; i++)
        source->form->is_integer[i] = type_is_integer(columns->at[source->key_cells[i]].type);
    return encoder_bind(&source->encoder, &tier->value, columns, &source->arena, err) ||
           tier_failure(tier, tier->value_place, err);
}

static void build_sql(struct source *source) {
    const struct encoder *encoder = &source->encoder;
    SCOPED(buffer) select = {0};
    buffer_add(&select, LITERAL("SELECT q.*"));
    for (size_t i = 0; i < encoder->server_json_count; i++)
        buffer_printf(&select, ", pg_catalog.to_json(q.c%zu)", encoder->server_json[i]);
    buffer_add(&select, LITERAL(" FROM "));
    statement_add_as_table(&source->statement, &select);
    source->cell_count = source->statement.description.columns.count + encoder->server_json_count;
    source->sql = encoder->server_json_count == 0
                      ? source->statement.body
                      : arena_printf(&source->arena, "%s", buffer_text(&select));
}

/* The most that one key's rows may take before they are encoded. It keeps memory bounded. */
static uint64_t row_item_most_raw_bytes(const struct tier *tier) {
    const uint64_t factor = value_may_shrink(&tier->value) ? COMPRESSED_RAW_FACTOR : RAW_FACTOR;
    return MIN(MAX(tier->write.max_value_size, SPOOL_MEMORY) * factor, MOST_RAW_BYTES);
}

/* With value.command, the value here is only the row that the command will get. */
static uint64_t most_value_bytes(const struct tier *tier) {
    return tier->value.command.count > 0 ? row_item_most_raw_bytes(tier)
                                         : tier->write.max_value_size;
}

static enum item_kind refuse_size(size_t size, bool is_exact, size_t start, struct buffer *out) {
    out->length = start;
    buffer_printf(out, "the value has %s%s, which is over write.max_value_size",
                  is_exact ? "" : "at least ", show_counted(size, "byte").text);
    return ITEM_BAD;
}

/* Turns an item whose value is all the packed rows of its key into their list, or into a bad row.
 * The new value lies in `out`. */
static void row_item_encode_list(struct source *source, struct item *item, struct buffer *out) {
    out->length = 0;
    item->kind = !encoder_encode_list(&source->encoder, item->value, out) ? ITEM_BAD
                 : out->length > most_value_bytes(source->tier)
                     ? refuse_size(out->length, true, 0, out)
                     : ITEM_VALUE;
    item->value = buffer_slice(out);
}

static void encode_empty_list(struct source *source) {
    SCOPED(buffer) bytes = {0};
    source->empty_list.value = LITERAL("");
    row_item_encode_list(source, &source->empty_list, &bytes);
    source->empty_list.value = arena_slice(&source->arena, source->empty_list.value);
}

bool row_item_bind(struct source *source, struct error *err) {
    struct place place;
    if (!statement_prepare(&source->statement, source->session, &source->tier->query,
                           &source->arena, &place, err))
        return err->kind != ERROR_INTERRUPTED && tier_failure(source->tier, place, err);
    if (!bind_columns(source, err))
        return false;
    build_sql(source);
    const struct columns *columns = &source->statement.description.columns;
    FOR_EACH (column, columns->at, columns->count)
        source->columns_hash =
            slice_hash(slice_of(column->name), random_mix(source->columns_hash + column->oid));
    if (source->tier->value.rows == ROWS_MANY)
        encode_empty_list(source);
    return true;
}

/* Adds the row's value to the scratch buffer, or the reason that it has none. */
static enum item_kind add_value(struct source *source, const struct slice *cells, uint32_t *words) {
    struct buffer *out = &source->scratch;
    const uint64_t most = most_value_bytes(source->tier);
    const size_t start = out->length;
    const struct row_size row = encoder_measure(&source->encoder, cells);
    if (row.copied > MAX(most, SPOOL_MEMORY))
        return refuse_size(row.copied, false, start, out);
    if (row.parsed > row_item_most_raw_bytes(source->tier)) {
        buffer_printf(out, "the row's text has %s, which is far over write.max_value_size",
                      show_counted(row.copied + row.parsed, "byte").text);
        return ITEM_BAD;
    }
    if (source->tier->value.rows == ROWS_MANY) {
        encoder_pack_row(&source->encoder, cells, out);
        return ITEM_VALUE;
    }
    if (!encoder_encode(&source->encoder, cells, out, words))
        return ITEM_BAD;
    const struct slice value = slice_from(buffer_slice(out), start);
    const size_t size = value.length <= most
                            ? value.length
                            : item_bytes(&(struct item){.words = *words, .value = value});
    if (size <= most)
        return ITEM_VALUE;
    *words = 0;
    return refuse_size(size, true, start, out);
}

/* The scratch buffer holds the key. The bad row has none, or it would count as a mere duplicate;
 * its parts say which it wanted. */
static bool find_case_clash(struct source *source, const struct slice *values, struct item *bad) {
    struct buffer *out = &source->scratch, reason = {0};
    const size_t key_end = out->length;
    if (!clashes_note_case(source->clashes, &source->tier->key, values, buffer_slice(out), &reason))
        return false;
    buffer_add(out, buffer_slice(&reason));
    buffer_free(&reason);
    *bad = (struct item){.kind = ITEM_BAD,
                         .key = LITERAL(""),
                         .parts = {out->data, key_end},
                         .value = slice_from(buffer_slice(out), key_end)};
    return true;
}

/* If the framework would shorten the key, and so look elsewhere, adds that as the reason. */
static bool key_is_readable(const struct tier *tier, size_t length, struct buffer *out) {
    const struct framework *framework = frameworks[tier->cache.framework];
    const size_t most =
        framework->longest_key != NULL ? framework->longest_key(&tier->cache) : SIZE_MAX;
    if (length <= most)
        return true;
    buffer_printf(out,
                  "%s shortens keys of more than %s, and would not find this one; use a filter "
                  "such as sha256 in the key, here and in the application%s",
                  framework_names[tier->cache.framework], show_counted(most, "byte").text,
                  tier->cache.version == NULL ? ", or set cache.version if it is an older release"
                                              : "");
    return false;
}

static uint64_t digest_steady_cells(const struct source *source, const struct slice *cells) {
    uint64_t digest = 0;
    for (size_t i = 0; i < source->statement.description.columns.count; i++)
        digest = random_mix(digest + 1) ^
                 (source->changing_cells[i] || cells[i].data == NULL ? 0 : slice_hash(cells[i], 0));
    return digest;
}

struct item row_item(struct source *source, const struct slice *cells) {
    const struct tier *tier = source->tier;
    struct buffer *out = &source->scratch;
    struct slice values[TEMPLATE_MAX_NAMES];
    out->length = 0;
    for (size_t i = 0; i < tier->key.name_count; i++) {
        values[i] = cells[source->key_cells[i]];
        if (values[i].data == NULL) {
            buffer_printf(out, "key column %s is NULL", tier->key.names[i]);
            return (struct item){.kind = ITEM_BAD, .key = LITERAL(""), .value = buffer_slice(out)};
        }
    }
    key_name(&tier->key, values, out);
    const size_t key_end = out->length;
    struct item clash;
    if (source->form->may_clash && source_find_clash(source, values, buffer_slice(out), &clash))
        return clash;
    if (tier->key.lowers && !value_takes_many_rows(&tier->value) &&
        find_case_clash(source, values, &clash))
        return clash;
    if (tier->write.recheck ||
        tier->write.rebuild_lock.key.text != NULL) /* nothing else needs them */
        parts_join(values, tier->key.name_count, out);
    const size_t parts_end = out->length;
    struct item item = {0};
    item.kind =
        key_is_readable(tier, key_end, out) ? add_value(source, cells, &item.words) : ITEM_BAD;
    item.value = slice_from(buffer_slice(out), parts_end);
    item.key = (struct slice){buffer_slice(out).data, key_end};
    item.parts = (struct slice){item.key.data + key_end, parts_end - key_end};
    if (source->changing_cells != NULL)
        item.row_digest = digest_steady_cells(source, cells);
    if (source->watch_row != NULL)
        source->watch_row(source->watch_context, item.key, cells);
    return item;
}

size_t groups_open(struct groups *groups, struct slice key) {
    uint32_t *number = number_map_at(&groups->numbers, slice_hash(key, 0));
    if (*number == 0) {
        groups->last_rows =
            grow(groups->last_rows, groups->count, &groups->capacity, sizeof *groups->last_rows);
        groups->last_rows[groups->count++] = 0;
        *number = (uint32_t)groups->count;
    }
    return *number - 1;
}

bool groups_find(const struct groups *groups, struct slice key, size_t *number) {
    const uint32_t found = number_map_get(&groups->numbers, slice_hash(key, 0));
    *number = (size_t)found - 1;
    return found > 0;
}

bool groups_add(struct groups *groups, size_t number, const struct item *row, struct error *err) {
    struct item linked = *row;
    linked.previous_row = groups->last_rows[number];
    groups->last_rows[number] = spool_size(&groups->rows) + 1;
    return item_store(&groups->rows, &linked, err);
}

bool groups_has_rows(const struct groups *groups, size_t number) {
    return groups->last_rows[number] != 0;
}

/* Fills `chain` with the offsets of the key's rows, last first. */
static bool follow_chain(struct groups *groups, size_t number, size_t *length, struct error *err) {
    struct item row = {.previous_row = groups->last_rows[number]};
    for (*length = 0; row.previous_row != 0; ++*length) {
        groups->chain =
            grow(groups->chain, *length, &groups->chain_capacity, sizeof *groups->chain);
        groups->chain[*length] = row.previous_row - 1;
        if (!item_load(&groups->rows, &(uint64_t){row.previous_row - 1}, &row, err))
            return false;
    }
    return true;
}

/* `row` becomes all the rows' values, one after another, or the reason that the key has none. */
static bool merge(struct groups *groups, size_t length, const struct tier *tier, struct item *row,
                  struct error *err) {
    const bool is_list = tier->value.rows == ROWS_MANY;
    const uint64_t most = is_list ? row_item_most_raw_bytes(tier) : tier->write.max_value_size;
    groups->merged.length = 0;
    uint32_t words = 0;
    size_t bytes = 0;
    uint64_t digest = 0;
    const bool is_ordered = is_list || tier->value.type == STORED_LIST;
    while (length > 0 && bytes <= most) {
        if (!item_load(&groups->rows, &groups->chain[--length], row, err))
            return false;
        if (row->kind == ITEM_BAD)
            return true;
        buffer_add(&groups->merged, row->value);
        words += row->words;
        digest = (is_ordered && digest != 0 ? random_mix(digest) : digest) + row->row_digest;
        bytes += item_bytes(row);
    }
    const char *fault = bytes > most ? (is_list ? "the key's rows are far over write.max_value_size"
                                                : "the collection is over write.max_value_size")
                        : words == 0 && !is_list
                            ? "every field is NULL, and Redis has no empty hash"
                            : NULL;
    row->kind = fault == NULL ? ITEM_VALUE : ITEM_BAD;
    row->row_digest = digest;
    row->words = fault == NULL ? words : 0;
    row->value = fault == NULL ? buffer_slice(&groups->merged) : slice_of(fault);
    return true;
}

static bool find_conflict(struct groups *groups, size_t length, const struct source *source,
                          struct item *row, struct error *err) {
    uint64_t known = 0;
    while (length > 0 && !item_is_conflict(row)) {
        if (!item_load(&groups->rows, &(uint64_t){groups->chain[--length]}, row, err))
            return false;
        const uint64_t fingerprint =
            row->kind == ITEM_VALUE ? source_fingerprint(source, row) : known;
        if (known != 0 && fingerprint != known)
            *row = (struct item){ITEM_BAD, .key = row->key, .parts = row->parts,
                                 .value = CONFLICT_REASON};
        known = fingerprint;
    }
    return true;
}

bool groups_emit(struct groups *groups, size_t number, struct source *source, item_handler *handler,
                 void *context, struct error *err) {
    const struct tier *tier = source->tier;
    struct item row = {0};
    size_t length;
    if (!follow_chain(groups, number, &length, err))
        return false;
    if (value_takes_many_rows(&tier->value)) {
        if (!merge(groups, length, tier, &row, err))
            return false;
        if (tier->value.rows == ROWS_MANY && row.kind == ITEM_VALUE)
            row_item_encode_list(source, &row, &groups->encoded);
        return handler(context, &row, err);
    }
    if (length > 1 && !find_conflict(groups, length, source, &row, err))
        return false;
    if (item_is_conflict(&row))
        return handler(context, &row, err);
    while (length > 0)
        if (!item_load(&groups->rows, &groups->chain[--length], &row, err) ||
            !handler(context, &row, err))
            return false;
    return true;
}

void groups_forget_rows(struct groups *groups) {
    spool_clear(&groups->rows);
    for (size_t i = 0; i < groups->count; i++)
        groups->last_rows[i] = 0;
}

void groups_clear(struct groups *groups) {
    spool_clear(&groups->rows);
    buffer_reset(&groups->merged);
    buffer_reset(&groups->encoded);
    number_map_clear(&groups->numbers);
    groups->count = 0;
}

void groups_free(struct groups *groups) {
    spool_free(&groups->rows);
    number_map_free(&groups->numbers);
    free(groups->last_rows);
    free(groups->chain);
    buffer_free(&groups->merged);
    buffer_free(&groups->encoded);
    *groups = (struct groups){0};
}

enum { PROGRESS_ROWS = 4096 };

static void on_start(void *context) {
    struct row_read *read = context;
    groups_clear(&read->groups);
    if (read->restart != NULL)
        read->restart(read->context);
}

static bool on_row(void *context, const struct slice *cells, struct error *err) {
    struct row_read *read = context;
    const struct tier *tier = read->source->tier;
    const bool takes_many = value_takes_many_rows(&tier->value);
    struct item item = row_item(read->source, cells);
    item.row_number = tier->split_by == NULL ? read->query.rows : 0;
    if (tier->key.name_count == 0 && !takes_many && read->query.rows > 1) {
        error_set(err, ERROR_PLAN, "the key is constant, but the query gives several rows");
        return failure_hint(err, "put a {column} in the key, or gather the rows with json_agg");
    }
    if (tier->split_by == NULL && read->query.rows % PROGRESS_ROWS == 0)
        log_progress("reading", read->query.rows, 0);
    const bool ok =
        takes_many && item.key.length > 0
            ? groups_add(&read->groups, groups_open(&read->groups, item.key), &item, err)
            : read->handler(read->context, &item, err);
    buffer_reset(&read->source->scratch);
    return ok;
}

struct pg_query *row_read_query(struct row_read *read, enum pg_mode mode, const char *sql) {
    read->query = (struct pg_query){.mode = mode,
                                    .sql = sql,
                                    .expected = &read->source->statement.description,
                                    .cell_count = read->source->cell_count,
                                    .on_start = on_start,
                                    .on_row = on_row,
                                    .context = read};
    return &read->query;
}

bool row_read_emit(struct row_read *read, struct error *err) {
    for (size_t i = 0; i < read->groups.count; i++)
        if (!groups_emit(&read->groups, i, read->source, read->handler, read->context, err) ||
            ((i + 1) % PROGRESS_ROWS == 0 && !loop_wait(&read->source->session->loop, 0, err)))
            return false;
    return true;
}

void row_read_free(struct row_read *read) {
    if (read->source->session->pg != NULL)
        pg_abandon(read->source->session->pg, &read->query);
    if (read->query.rows >= PROGRESS_ROWS)
        log_progress_end();
    groups_free(&read->groups);
}
