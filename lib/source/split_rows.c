#include "source/split_rows.h"

#include "source/row_item.h"
#include "source/split_cursor.h"
#include "source/split_names.h"
#include "source/split_range.h"
#include "source/split_size.h"

enum { SAMPLE_VALUES = 100, SAMPLE_ROWS = 2000, UNLUCKY_MISSES = 3 };
/* The limits of a second sample. Only dense integers can be drawn in such numbers. */
enum { MOST_SAMPLE_VALUES = 2000, MOST_SAMPLE_ROWS = 20000 };
static const double PACED_SECONDS = 0.25;

struct split {
    struct split_survey survey;
    struct split_cursor cursor;
    struct range next;
    bool is_reading;       /* `next` has been started */
    struct buffer current; /* the statement that gave the source's items */
    struct split_size size;
    uint64_t offset; /* without an index: of the first item of `next` that has not been handed on */
    uint64_t total, count; /* the items so far, as in the source */
    struct source_sample sample;
    uint64_t sample_values;
};

static bool start_next(struct split *split, uint64_t wanted, double pace, struct error *err) {
    struct range *next = &split->next;
    const struct source *source = next->source;
    const double rows =
        (double)wanted *
        (value_takes_many_rows(&source->tier->value) ? split->survey.rows_per_value : 1);
    const uint64_t span = split_size_next(&split->size, fmin(rows, pace * PACED_SECONDS));
    split->is_reading = true;
    return split_cursor_next(&split->cursor, span, &next->sql, err) && range_start(next, err);
}

/* Leaves the next range's items in `next`. */
static bool read_next(struct split *split, uint64_t wanted, double pace, struct error *err) {
    struct range *next = &split->next;
    const struct source *source = next->source;
    if ((!split->is_reading && !start_next(split, wanted, pace, err)) || !range_finish(next, err))
        return false;
    split->is_reading = false;
    const double seconds = next->heard_at - next->query.started_at;
    if (split_size_is_skewed(&split->size, next->query.rows, seconds))
        session_warn(source->session,
                     "tier %s: one value of %s has so many rows that their statement took over a "
                     "second; split by a column with more values",
                     show_quoted(slice_of(source->tier->name)).text, source->tier->split_by);
    return split_size_learn(&split->size, next->query.rows, seconds) ||
           !split_cursor_take_back(&split->cursor) || read_next(split, wanted, pace, err);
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

/* Without an index there is only one range, and each step takes its share of that. */
static bool advance_in_only_range(struct source *source, uint64_t wanted, struct error *err) {
    struct split *split = source->split;
    struct range *only = &split->next;
    if (!split->is_reading && !(start_next(split, wanted, NEVER, err) && range_finish(only, err)))
        return false;
    source->sql = buffer_text(&only->sql);
    spool_clear(&source->items);
    for (; wanted > 0 && split->count < only->count; wanted--, split->count++) {
        struct item item;
        if (!item_load(&only->items, &split->offset, &item, err) ||
            !item_store(&source->items, &item, err))
            return false;
    }
    source->count = split->total = only->count;
    split->is_reading = split->count < only->count;
    return split->is_reading || end_counts(source, err);
}

bool split_advance(struct source *source, uint64_t wanted, double pace, struct error *err) {
    struct split *split = source->split;
    struct range *next = &split->next;
    if (!split->survey.is_indexed)
        return advance_in_only_range(source, wanted, err);
    if (!read_next(split, wanted, pace, err))
        return false;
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

bool split_gives_whole_values(const struct source *source) {
    return source->split->survey.is_indexed;
}

void split_rewind(struct source *source) {
    struct split *split = source->split;
    pg_abandon(source->session->pg, &split->next.query);
    split_cursor_free(&split->cursor);
    split->cursor = (struct split_cursor){
        source, &split->survey,
        .shard = source->shards_by_value ? source->session->options->shard : WHOLE_PLAN};
    split->is_reading = false;
    split_size_reset(&split->size);
    split->total = split->count = split->offset = 0;
}

static bool store(void *context, const struct item *item, struct error *err) {
    return item_store(context, item, err);
}

bool split_read_whole(struct source *source, struct error *err) {
    struct session *session = source->session;
    struct pacer *pacer = &session->row_pacer;
    struct spool all = {0};
    bool ok = true;
    for (split_rewind(source); ok && !split_has_ended(source);) {
        const uint64_t before = source->split->total;
        ok = split_advance(source, UINT64_MAX, pacer->rate > 0 ? pacer->rate : NEVER, err) &&
             items_visit(&source->items, &session->loop, store, &all, err) &&
             session_pace(session, pacer, source->split->total - before, err);
    }
    spool_free(&source->items);
    source->items = all;
    return ok;
}

static struct source_sample *sample_of(const struct source *source) {
    return source->split != NULL ? &source->split->sample : NULL;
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

/* A sample of a few keys proves nothing, so it would let any plan pass the check of memory. That
 * happens if a condition drops most rows, or if a key has many. */
static bool draw_sample(struct split *split, struct range *range, struct error *err) {
    const struct split_survey *survey = &split->survey;
    const double values = fmin(ceil(SAMPLE_ROWS / survey->rows_per_value), SAMPLE_VALUES);
    split->sample_values = (uint64_t)values;
    if (!read_sample(range, err))
        return false;
    const double growth = fmin(SAMPLE_VALUES / fmax((double)range->count, 1),
                               MOST_SAMPLE_ROWS / fmax((double)range->query.rows, 1));
    const double more =
        fmin(values * growth, survey->is_dense ? MOST_SAMPLE_VALUES : SAMPLE_VALUES);
    if (more < 2 * values)
        return true;
    split->sample_values = (uint64_t)more;
    return read_sample(range, err);
}

/* The planner only guesses at some conditions, so the share of the sampled values that had a row
 * caps its figure. Too high a figure could refuse a plan that fits. */
static bool estimate(struct source *source, struct error *err) {
    struct split *split = source->split;
    const struct split_survey *survey = &split->survey;
    struct range range = {.source = source};
    const bool ok = draw_sample(split, &range, err);
    const double rows = (double)range.query.rows;
    const double drawn_from = survey->is_dense ? split_span(survey) : survey->table_rows;
    const double most = drawn_from * (rows + UNLUCKY_MISSES) / (double)split->sample_values;
    const double keys_a_row = rows > 0 ? (double)range.count / rows : 1;
    split->sample = (struct source_sample){range.items, range.count};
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
                     "statement; index the column and the joins, and take out any LIMIT, window "
                     "or joined GROUP BY",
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

const struct source_kind split_source = {.load = load,
                                         .read = read_range_again,
                                         .read_whole = split_read_whole,
                                         .sample = sample_of,
                                         .close = split_free};
