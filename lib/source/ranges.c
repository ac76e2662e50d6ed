#include "source/ranges.h"

#include "source/keyed.h"
#include "source/query.h"
#include "source/range_bounds.h"
#include "source/rows.h"

/* Chooses how many of a column's rows the next range spans, from how the last ones went. */

struct split_size {
    double most;     /* the span that makes a short statement */
    double stretch;  /* the span for each row that is wanted, where a condition drops rows */
    double overhead; /* the seconds that even a range of one row takes, or NAN before a trial */
    bool needs_trial;
    double wanted, span; /* of the range that was chosen last */
};

enum { FIRST_ROWS = 256, LEAST_ROWS = 16, MOST_ROWS = 20000, GROWTH = 4 };
/* A range grows towards AIM seconds, and shrinks from SLOW on. */
static const double AIM = 0.2, SLOW = 0.5, TOO_LONG = 1;

static void split_size_reset(struct split_size *size) {
    *size = (struct split_size){.most = FIRST_ROWS, .stretch = 1, .overhead = NAN};
}

static uint64_t split_size_next(struct split_size *size, double wanted_rows) {
    size->wanted = ceil(wanted_rows);
    size->span = size->needs_trial ? 1 : floor(fmin(size->most, size->wanted * size->stretch));
    return (uint64_t)size->span;
}

/* A smaller range would not save the time of the network, or of work that the query does whatever
 * its range. So the first slow range is followed by a trial, which measures that part. */
static void learn_from_time(struct split_size *size, double seconds) {
    if (size->needs_trial || seconds < size->overhead)
        size->overhead = seconds;
    size->needs_trial = isnan(size->overhead) && seconds > AIM;
    const double overhead = isnan(size->overhead) ? 0 : size->overhead;
    const double own = fmax(seconds - overhead, 1e-6);
    const double fitting = size->span * fmin(fmax(AIM, overhead) / own, GROWTH);
    const double most = own > fmax(SLOW, 2 * overhead) ? fitting : fmax(fitting, size->most);
    size->most = fmin(fmax(most, LEAST_ROWS), MOST_ROWS);
}

/* Takes the outcome of that range; `seconds` may be NAN. Returns false if it was stretched and gave
 * too many rows. It should then be dropped, and a narrower one read from the same place. Without
 * the stretch, a step that lacks one row would cross a gap one value at a time. */
static bool split_size_learn(struct split_size *size, uint64_t rows, double seconds) {
    const bool is_trial = size->needs_trial;
    learn_from_time(size, seconds);
    if (is_trial)
        return true;
    const double stretch = fmax(size->span / size->wanted, 1);
    const bool is_too_wide = stretch > 1 && (double)rows > size->wanted;
    size->stretch = is_too_wide                            ? fmax(stretch / GROWTH, 1)
                    : (double)rows * GROWTH < size->wanted ? stretch * 2
                                                           : stretch;
    return !is_too_wide;
}

/* Whether that outcome shows a single value with too many rows for a short statement. */
static bool split_size_is_skewed(const struct split_size *size, uint64_t rows, double seconds) {
    return seconds > TOO_LONG && (double)rows > fmax(size->span * GROWTH, MOST_ROWS);
}

/* One statement of a tier with split_by, read into items. It never pauses, so its transaction ends
 * however long Redis makes the job wait. */

struct range {
    struct row_read read; /* set its `source`, and `sql`, which is a COPY; the rest is zero */
    struct buffer sql;
    struct spool items;
    uint64_t count; /* of the items */
};

static void on_start(void *context) {
    struct range *range = context;
    spool_clear(&range->items);
    range->count = 0;
}

static bool keep(void *context, const struct item *item, struct error *err) {
    struct range *range = context;
    range->count++;
    return item_store(&range->items, item, err);
}

static bool range_start(struct range *range, struct error *err) {
    range->read.handler = keep;
    range->read.restart = on_start;
    range->read.context = range;
    row_read_query(&range->read, PG_COPY, buffer_text(&range->sql))->avoids_jit = true;
    return pg_start(range->read.source->session->pg, &range->read.query, err);
}

/* Waits for the last row. After an outage it reads the range again. */
static bool range_finish(struct range *range, struct error *err) {
    struct row_read *read = &range->read;
    return pg_finish(read->source->session->pg, &read->query, err)
               ? row_read_emit(read, err)
               : source_failure(read->source, &read->query, err);
}

static void range_free(struct range *range) {
    row_read_free(&range->read);
    buffer_free(&range->sql);
    spool_free(&range->items);
}

/* "cart:acme:{id}" overlaps "cart:{tenant}:{id}", but "item:{id}:reviews" leaves "item:{id}" alone.
 */
static bool overlap(const struct template *a, const struct template *b) {
    return slice_count(slice_of(a->text), ':') == slice_count(slice_of(b->text), ':') &&
           (slice_starts(a->literals[0], b->literals[0]) ||
            slice_starts(b->literals[0], a->literals[0]));
}

/* Two texts can trade a piece, as ("x:y", "z") and ("x", "y:z") do. */
static bool is_ambiguous(const struct source *source) {
    size_t texts = 0;
    for (size_t i = 0; i < source->tier->key.name_count; i++) {
        const enum column_type type = source_key_column(source, i)->type;
        texts += !type_is_integer(type) && type != TYPE_UUID && type != TYPE_DATE;
    }
    return texts > 1 || source->tier->key.lowers;
}

/* Whether other cells, or another tier, may give one of the tier's names. Only a process that sees
 * both rows can settle which of them gets it. */
static bool split_may_share_names(const struct source *source) {
    const struct plan *plan = source->session->plan;
    FOR_EACH (other, plan->tiers.at, plan->tiers.count)
        if (other != source->tier &&
            (other->copy.enabled || overlap(&other->key, &source->tier->key)))
            return true;
    return is_ambiguous(source);
}

bool split_keeps_names_apart(const struct source *source) {
    return tier_splits_by_key(source->tier) && !source->tier->key.lowers &&
           !source->form->may_clash && split_gives_whole_values(source);
}

enum { SAMPLE_VALUES = 100, SAMPLE_ROWS = 2000, UNLUCKY_MISSES = 3 };
/* The limits of a second sample. Only dense integers can be drawn in such numbers. */
enum { MOST_SAMPLE_VALUES = 2000, MOST_SAMPLE_ROWS = 20000 };
static const double PACED_SECONDS = 0.25;

struct split {
    struct split_facts facts;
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

static struct split *split_of(const struct source *source) {
    return source->own;
}

static bool start_next(struct split *split, uint64_t wanted, double pace, struct error *err) {
    struct range *next = &split->next;
    const struct source *source = next->read.source;
    const double rows =
        (double)wanted *
        (value_takes_many_rows(&source->tier->value) ? split->facts.rows_per_value : 1);
    const uint64_t span = split_size_next(&split->size, fmin(rows, pace * PACED_SECONDS));
    split->is_reading = true;
    return split_cursor_next(&split->cursor, span, &next->sql, err) && range_start(next, err);
}

/* Leaves the next range's items in `next`. */
static bool read_next(struct split *split, uint64_t wanted, double pace, struct error *err) {
    struct range *next = &split->next;
    const struct source *source = next->read.source;
    if ((!split->is_reading && !start_next(split, wanted, pace, err)) || !range_finish(next, err))
        return false;
    split->is_reading = false;
    const double seconds = next->read.query.ended_at - next->read.query.started_at;
    if (split_size_is_skewed(&split->size, next->read.query.rows, seconds))
        session_warn(source->session,
                     "tier %s: one value of %s has so many rows that their statement took over a "
                     "second; split by a column with more values",
                     show_quoted(slice_of(source->tier->name)).text, source->tier->split_by);
    return split_size_learn(&split->size, next->read.query.rows, seconds) ||
           !split_cursor_take_back(&split->cursor) || read_next(split, wanted, pace, err);
}

static bool count_own(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct source *source = context;
    split_of(source)->count += source_owns(source, source->session->options->shard, item->key);
    return true;
}

/* A tier is empty only if no shard has a row. */
static bool end_counts(struct source *source, struct error *err) {
    const struct split *split = source->own;
    source->count = split->count;
    if (!source->shards_by_value || split->total > 0) {
        source->total = source->shards_by_value ? MAX(source->total, split->total) : split->total;
        return true;
    }
    struct pg_query any = {.sql = arena_printf(&source->arena, "%s LIMIT 1", split->facts.rows),
                           .cell_count = source->cell_count};
    const bool ok = pg_run(source->session->pg, &any, err) || source_failure(source, &any, err);
    source->total = any.rows > 0 ? MAX(source->total, 1) : 0;
    return ok;
}

/* Without an index there is only one range, and each step takes its share of that. */
static bool advance_in_only_range(struct source *source, uint64_t wanted, struct error *err) {
    struct split *split = source->own;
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
    struct split *split = source->own;
    struct range *next = &split->next;
    if (!split->facts.is_indexed)
        return advance_in_only_range(source, wanted, err);
    if (!read_next(split, wanted, pace, err))
        return false;
    const struct spool used = source->items;
    source->items = next->items;
    next->items = used;
    buffer_set(&split->current, buffer_slice(&next->sql));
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
    return split_of(source)->cursor.stage == SPLIT_ENDED && !split_of(source)->is_reading;
}

bool split_gives_whole_values(const struct source *source) {
    return split_of(source)->facts.is_indexed;
}

void split_rewind(struct source *source) {
    struct split *split = source->own;
    pg_abandon(source->session->pg, &split->next.read.query);
    split_cursor_free(&split->cursor);
    split->cursor = (struct split_cursor){
        source, &split->facts,
        .shard = source->shards_by_value ? source->session->options->shard : WHOLE_PLAN};
    split->is_reading = false;
    split_size_reset(&split->size);
    split->total = split->count = split->offset = 0;
}

/* Reads every range into the items. */
static bool split_read_whole(struct source *source, struct error *err) {
    struct session *session = source->session;
    struct pacer *pacer = &session->row_pacer;
    struct spool all = {0};
    bool ok = true;
    for (split_rewind(source); ok && !split_has_ended(source);) {
        const uint64_t before = split_of(source)->total;
        ok = split_advance(source, UINT64_MAX, pacer->rate > 0 ? pacer->rate : NEVER, err) &&
             items_visit(&source->items, &session->loop, item_store_in, &all, err) &&
             session_pace(session, pacer, split_of(source)->total - before, err);
    }
    spool_free(&source->items);
    source->items = all;
    return ok;
}

static bool read_sample(struct range *range, struct error *err) {
    const struct split *split = range->read.source->own;
    split_cursor_sample(&split->facts, split->sample_values, &range->sql);
    return range_start(range, err) && range_finish(range, err);
}

bool split_read_sample(struct source *source, item_handler *handler, void *context,
                       struct error *err) {
    SCOPED(range) range = {.read.source = source};
    return read_sample(&range, err) &&
           items_visit(&range.items, &source->session->loop, handler, context, err);
}

/* A sample of a few keys proves nothing, so it would let any plan pass the check of memory. That
 * happens if a condition drops most rows, or if a key has many. */
static bool draw_sample(struct split *split, struct range *range, struct error *err) {
    const struct split_facts *facts = &split->facts;
    const double values = fmin(ceil(SAMPLE_ROWS / facts->rows_per_value), SAMPLE_VALUES);
    split->sample_values = (uint64_t)values;
    if (!read_sample(range, err))
        return false;
    const double growth = fmin(SAMPLE_VALUES / fmax((double)range->count, 1),
                               MOST_SAMPLE_ROWS / fmax((double)range->read.query.rows, 1));
    const double more = fmin(values * growth, facts->is_dense ? MOST_SAMPLE_VALUES : SAMPLE_VALUES);
    if (more < 2 * values)
        return true;
    split->sample_values = (uint64_t)more;
    return read_sample(range, err);
}

/* The planner only guesses at some conditions, so the share of the sampled values that had a row
 * caps its figure. Too high a figure could refuse a plan that fits. */
static bool estimate(struct source *source, struct error *err) {
    struct split *split = source->own;
    const struct split_facts *facts = &split->facts;
    SCOPED(range) range = {.read.source = source};
    const bool ok = draw_sample(split, &range, err);
    const double rows = (double)range.read.query.rows;
    const double drawn_from = facts->is_dense ? split_span(facts) : facts->table_rows;
    const double most = drawn_from * (rows + UNLUCKY_MISSES) / (double)split->sample_values;
    const double keys_a_row = rows > 0 ? (double)range.count / rows : 1;
    split->sample = (struct source_sample){range.items, range.count};
    range.items = (struct spool){0};
    source->sample = &split->sample;
    source->total = MAX((uint64_t)(fmin(facts->query_rows, most) * keys_a_row), range.count);
    source->count = source->total / source->session->options->shard.count;
    return ok;
}

/* Cancels what is running. Takes any source. */
static void split_free(struct source *source) {
    struct split *split = source->own;
    if (split == NULL)
        return;
    range_free(&split->next);
    split_cursor_free(&split->cursor);
    buffer_free(&split->current);
    spool_free(&split->sample.items);
    source->own = NULL;
}

static bool load(struct source *source, struct error *err) {
    struct session *session = source->session;
    const struct shown name = show_quoted(slice_of(source->tier->name));
    if (!row_item_bind(source, err))
        return false;
    source->select = source->sql;
    struct split *split = source->own = arena_allocate(&source->arena, 1, sizeof *split);
    split->next.read.source = source;
    if (!split_facts(&split->facts, source, err))
        return false;
    if (!split->facts.is_indexed)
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
    if (split->facts.is_indexed || source->shards_by_value)
        return estimate(source, err);
    split_free(source);
    source->kind = &query_source;
    return query_source.load(source, err);
}

static bool serves(const struct tier *tier) {
    return tier->split_by != NULL;
}

const struct source_kind ranges_source = {.serves = serves,
                                          .load = load,
                                          .read = query_rows_read,
                                          .read_whole = split_read_whole,
                                          .close = split_free};
