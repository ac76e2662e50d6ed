#include "source/split_rows.h"

#include "source/row_groups.h"
#include "source/row_item.h"
#include "source/split_cursor.h"
#include "source/split_names.h"

enum { FIRST_ROWS = 256, LEAST_ROWS = 16, MOST_ROWS = 20000, GROWTH = 4, ROWS_A_TIMING = 16 };
enum { SAMPLE_VALUES = 100, SAMPLE_ROWS = 2000, UNLUCKY_MISSES = 3 };
/* A range grows towards AIM seconds. It shrinks only from SLOW on, since part of its time is the
 * network's, which a smaller range would not save. */
static const double AIM = 0.2, SLOW = 0.5, TOO_LONG = 1, PACED_SECONDS = 0.25;

/* One statement. It never pauses, so its transaction ends however long Redis makes the job wait. */
struct range {
    struct source *source;
    struct buffer sql;
    struct pg_query query;
    struct groups groups;
    struct spool items;
    uint64_t size, count; /* the rows that were asked for, and the items that came */
    double heard_at;
};

struct split {
    struct split_survey survey;
    struct split_cursor cursor;
    struct range next;
    bool is_reading;       /* `next` has been started */
    struct buffer current; /* the statement that gave the source's items */
    uint64_t size;         /* of a range, in rows */
    uint64_t total, count; /* the items so far, as in the source */
    struct split_sample sample;
    uint64_t sample_values;
};

static void on_start(void *context) {
    struct range *range = context;
    groups_clear(&range->groups);
    spool_clear(&range->items);
    range->count = 0;
    range->heard_at = clock_now();
}

static bool keep(void *context, const struct item *item, struct error *err) {
    struct range *range = context;
    range->count++;
    return item_store(&range->items, item, err);
}

static bool on_row(void *context, const struct slice *cells, struct error *err) {
    struct range *range = context;
    const struct item item = row_item(range->source, cells);
    if (range->query.rows % ROWS_A_TIMING == 1)
        range->heard_at = clock_now();
    const bool ok =
        value_takes_many_rows(&range->source->tier->value) && item.key.length > 0
            ? groups_add(&range->groups, groups_open(&range->groups, item.key), &item, err)
            : keep(range, &item, err);
    buffer_reset(&range->source->scratch);
    return ok;
}

static bool range_start(struct range *range, struct error *err) {
    range->query = (struct pg_query){.mode = PG_COPY,
                                     .sql = buffer_text(&range->sql),
                                     .cell_count = range->source->cell_count,
                                     .avoids_jit = true,
                                     .on_start = on_start,
                                     .on_row = on_row,
                                     .context = range};
    return pg_start(range->source->session->pg, &range->query, err);
}

static bool range_finish(struct range *range, struct error *err) {
    struct source *source = range->source;
    const bool waits = range->query.state != PG_DONE;
    bool ok = pg_finish(source->session->pg, &range->query, err) ||
              source_failure(source, &range->query, err);
    if (waits)
        range->heard_at = clock_now();
    for (size_t i = 0; ok && i < range->groups.count; i++)
        ok = groups_emit(&range->groups, i, source, keep, range, err);
    return ok;
}

static void range_free(struct range *range) {
    if (range->source->session->pg != NULL)
        pg_abandon(range->source->session->pg, &range->query);
    buffer_free(&range->sql);
    groups_free(&range->groups);
    spool_free(&range->items);
}

static bool start_next(struct split *split, uint64_t wanted, double pace, struct error *err) {
    struct range *next = &split->next;
    const struct source *source = next->source;
    const double rows =
        (double)wanted *
        (value_takes_many_rows(&source->tier->value) ? split->survey.rows_per_value : 1);
    next->size = (uint64_t)fmin(fmin((double)split->size, rows), ceil(pace * PACED_SECONDS));
    split->is_reading = true;
    return split_cursor_next(&split->cursor, next->size, &next->sql, err) && range_start(next, err);
}

static void adapt_size(struct split *split) {
    const struct range *done = &split->next;
    const struct source *source = done->source;
    const double seconds = fmax(done->heard_at - done->query.started_at, 1e-6);
    const double fitting = (double)done->size * fmin(AIM / seconds, GROWTH);
    const double size = seconds > SLOW ? fitting : fmax(fitting, (double)split->size);
    split->size = (uint64_t)fmin(fmax(size, LEAST_ROWS), MOST_ROWS);
    if (seconds > TOO_LONG && done->query.rows > MAX(done->size * GROWTH, MOST_ROWS) &&
        split->survey.is_indexed)
        session_warn(source->session,
                     "tier %s: one value of %s has so many rows that their statement took over a "
                     "second; split by a column with more values",
                     show_quoted(slice_of(source->tier->name)).text, source->tier->split_by);
}

static bool count_own(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct source *source = context;
    source->split->count += source_owns(source, source->session->options->shard, item->key);
    return true;
}

/* A tier is empty only if no shard has a row. */
static bool end_counts(struct source *source, struct error *err) {
    const struct split *split = source->split;
    source->count = split->count;
    if (!source->shards_by_value || split->total > 0) {
        source->total = source->shards_by_value ? MAX(source->total, split->total) : split->total;
        return true;
    }
    struct pg_query any = {.sql = arena_printf(&source->arena, "%s LIMIT 1", split->survey.rows),
                           .cell_count = source->cell_count};
    const bool ok = pg_run(source->session->pg, &any, err) || source_failure(source, &any, err);
    source->total = any.rows > 0 ? MAX(source->total, 1) : 0;
    return ok;
}

bool split_advance(struct source *source, uint64_t wanted, double pace, struct error *err) {
    struct split *split = source->split;
    struct range *next = &split->next;
    if ((!split->is_reading && !start_next(split, wanted, pace, err)) || !range_finish(next, err))
        return false;
    split->is_reading = false;
    adapt_size(split);
    const struct spool used = source->items;
    source->items = next->items;
    next->items = used;
    split->current.length = 0;
    buffer_add(&split->current, buffer_slice(&next->sql));
    source->sql = buffer_text(&split->current);

    const uint64_t before = split->count;
    split->total += next->count;
    if (source->shards_by_value || source->session->options->shard.count == 1)
        split->count += next->count;
    else if (!items_visit(&source->items, &source->session->loop, count_own, source, err))
        return false;
    const uint64_t taken = split->count - before;
    if (split->cursor.stage == SPLIT_ENDED)
        return end_counts(source, err);
    source->count = MAX(source->count, split->count);
    source->total = MAX(source->total, split->total);
    return taken >= wanted || start_next(split, wanted - taken, pace, err);
}

bool split_has_ended(const struct source *source) {
    return source->split->cursor.stage == SPLIT_ENDED && !source->split->is_reading;
}

void split_rewind(struct source *source) {
    struct split *split = source->split;
    pg_abandon(source->session->pg, &split->next.query);
    split_cursor_free(&split->cursor);
    split->cursor = (struct split_cursor){
        source, &split->survey,
        .shard = source->shards_by_value ? source->session->options->shard : WHOLE_PLAN};
    split->is_reading = false;
    split->size = FIRST_ROWS;
    split->total = split->count = 0;
}

static bool store(void *context, const struct item *item, struct error *err) {
    return item_store(context, item, err);
}

bool split_read_whole(struct source *source, struct error *err) {
    struct session *session = source->session;
    struct pacer *pacer = &session->row_pacer;
    struct spool all = {0};
    bool ok = true;
    for (split_rewind(source); ok && !split_has_ended(source);)
        ok = split_advance(source, UINT64_MAX, pacer->rate > 0 ? pacer->rate : NEVER, err) &&
             items_visit(&source->items, &session->loop, store, &all, err) &&
             session_pace(session, pacer, source->split->next.size, err);
    spool_free(&source->items);
    source->items = all;
    return ok;
}

struct split_sample *split_sample(const struct source *source) {
    return &source->split->sample;
}

static bool read_sample(struct range *range, struct error *err) {
    const struct split *split = range->source->split;
    split_cursor_sample(&split->survey, split->sample_values, &range->sql);
    return range_start(range, err) && range_finish(range, err);
}

bool split_read_sample(struct source *source, item_handler *handler, void *context,
                       struct error *err) {
    struct range range = {.source = source};
    const bool ok = read_sample(&range, err) &&
                    items_visit(&range.items, &source->session->loop, handler, context, err);
    range_free(&range);
    return ok;
}

/* The planner only guesses at some conditions, so the share of the sampled values that had a row
 * caps its figure. Too high a figure could refuse a plan that fits. */
static bool estimate(struct source *source, struct error *err) {
    struct split *split = source->split;
    const struct split_survey *survey = &split->survey;
    split->sample_values =
        (uint64_t)fmin(ceil(SAMPLE_ROWS / survey->rows_per_value), SAMPLE_VALUES);
    struct range range = {.source = source};
    const bool ok = read_sample(&range, err);
    const double rows = (double)range.query.rows;
    const double drawn_from = survey->is_dense ? split_span(survey) : survey->table_rows;
    const double most = drawn_from * (rows + UNLUCKY_MISSES) / (double)split->sample_values;
    const double keys_a_row = rows > 0 ? (double)range.count / rows : 1;
    split->sample = (struct split_sample){range.items, range.count};
    range.items = (struct spool){0};
    range_free(&range);
    source->total = MAX((uint64_t)(fmin(survey->query_rows, most) * keys_a_row), range.count);
    source->count = source->total / source->session->options->shard.count;
    return ok;
}

static bool load(struct source *source, struct error *err) {
    struct session *session = source->session;
    const struct shown name = show_quoted(slice_of(source->tier->name));
    if (!row_item_bind(source, err))
        return false;
    source->select = source->sql;
    struct split *split = source->split = allocate(1, sizeof *split);
    split->next.source = source;
    if (!split_survey(&split->survey, source, err))
        return false;
    if (!split->survey.is_indexed)
        session_warn(session,
                     "tier %s: no index finds a range of %s for this query, so it is read in one "
                     "statement; index the column, and take any LIMIT or window out of the query",
                     name.text, source->tier->split_by);
    source->shards_by_value = session->options->shard.count > 1 && !split_may_share_names(source);
    if (session->options->shard.count > 1 && !source->shards_by_value)
        session_warn(session,
                     "tier %s: another tier or row may give the same key names, so each shard "
                     "reads every range, and writes the names that are its own",
                     name.text);
    if (split->survey.is_indexed || source->shards_by_value)
        return estimate(source, err);
    split_free(source);
    source->kind = &query_source;
    return query_source.load(source, err);
}

static bool read_range_again(struct source *source, struct spool *entries, item_handler *handler,
                             void (*restart)(void *context), void *context, struct error *err) {
    return query_source.read(source, entries, handler, restart, context, err);
}

void split_free(struct source *source) {
    struct split *split = source->split;
    if (split == NULL)
        return;
    range_free(&split->next);
    split_cursor_free(&split->cursor);
    buffer_free(&split->current);
    spool_free(&split->sample.items);
    free(split);
    source->split = NULL;
}

const struct source_kind split_source = {.load = load, .read = read_range_again};
