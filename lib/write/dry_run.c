#include "write/dry_run.h"

#include "compare/stored_value.h"
#include "protocol/resp.h"
#include "session/session.h"
#include "source/query.h"
#include "source/ranges.h"
#include "source/source.h"
#include "sql/explain.h"
#include "store/store.h"
#include "transfer/transfer.h"
#include "write/memory_fit.h"

#include <ctype.h>

/* The sample keys that `preview` shows. */

/* Its texts lie in the result's arena. They are whole for --values and --json, and else cut. */
struct example example_of(const struct write *write, struct session *session);

enum { EXAMPLE_BYTES = 400 };

static void add_words(struct buffer *out, const struct item *item, size_t limit) {
    struct slice words = item->value;
    for (uint32_t i = 0; i < item->words && out->length <= limit; i++) {
        buffer_add(out, i > 0 ? LITERAL(" ") : LITERAL(""));
        text_add_quoted(out, resp_take(&words));
    }
}

/* Returns whether people can read the stored bytes as they are. */
static bool add_decoded(struct buffer *out, const struct write *write) {
    const struct tier *tier = write->tier;
    SCOPED(arena) arena = {0};
    struct stored_value stored = stored_value_of_item(tier, write->item, &arena);
    struct tier_value value;
    stored.bytes = write->string;
    const bool is_decoded = tier_value_read(tier, &stored, true, &arena, &value);
    if (is_decoded)
        datum_show(out, &value.datum);
    return !is_decoded || write->item->words > 0 ||
           (value.format <= FORMAT_COLUMN && text_is_valid(write->string));
}

struct example example_of(const struct write *write, struct session *session) {
    const struct options *options = session->options;
    const size_t limit = options->values || options->reports_json ? SIZE_MAX : EXAMPLE_BYTES;
    struct arena *arena = &session->result->arena;
    SCOPED(buffer) text = {0};
    add_words(&text, write->item, limit);
    const struct slice value = write->item->words > 0 ? buffer_slice(&text) : write->string;
    struct example example = {.key = arena_slice(arena, write->name),
                              .value = arena_slice(arena, text_prefix(value, limit)),
                              .ttl = write->expiry.ttl,
                              .is_shown_whole = options->values};
    text.length = 0;
    if (!write->tier->can.has_rows)
        example.is_encoded = !text_is_valid(value);
    else if (write->item->words == 0 || limit == SIZE_MAX)
        example.is_encoded = !add_decoded(&text, write);
    if (text.length > 0)
        example.decoded = arena_slice(arena, text_prefix(buffer_slice(&text), limit));
    return example;
}

/* Steps and the check of memory both need the plan's size. A run takes it from a row count
 * of the largest query tier, so that Redis does not idle while that tier is read. */

/* Has PostgreSQL count a query tier's rows, and bound their size, so that writing can begin before
 * the last row is read. Only for a query source that `can_stream`. */

/* In the planner's units. A filter that drops most rows passes it, and so do very wide rows. */
static const double MOST_COST_OF_A_ROW = 0.25;

static bool is_plain_node(struct slice line) {
    static const char *const nodes[] = {"Seq Scan ", "Index Scan ", "Index Only Scan ", "Limit ",
                                        "Append "};
    if (slice_starts(line, LITERAL("->")))
        line = slice_trim(slice_from(line, strlen("->")));
    for (size_t i = 0; i < LENGTH(nodes); i++)
        if (slice_starts(line, slice_of(nodes[i])))
            return true;
    return false;
}

/* The planner knows neither what a function costs, nor what else it does. */
static bool calls_something(struct slice line) {
    for (size_t i = 1; i < line.length; i++) {
        const unsigned char before = (unsigned char)line.data[i - 1];
        if (line.data[i] == '(' && (isalnum(before) || before == '_' || before == '"'))
            return true;
    }
    return slice_starts(line, LITERAL("SubPlan")) || slice_starts(line, LITERAL("InitPlan"));
}

static double rows_of_plain_scan(struct slice lines) {
    struct planner_estimate estimate = {0};
    while (lines.length > 0) {
        const struct slice line = slice_trim(slice_split(&lines, '\0'));
        if (planner_estimate_read(&estimate, line) ? !is_plain_node(line) : calls_something(line))
            return 0;
    }
    return estimate.cost <= estimate.rows * MOST_COST_OF_A_ROW ? estimate.rows : 0;
}

/* `*rows` is the planner's guess if the query is a plain scan, and else 0. Counting any other query
 * could cost as much as running it again. */
static bool row_count_guess(struct source *source, double *rows, struct error *err) {
    SCOPED(buffer) lines = {0};
    struct error fault;
    const bool explained =
        pg_fetch(source->session->pg,
                 arena_printf(&source->arena, "EXPLAIN (VERBOSE) %s", source->statement.body), NULL,
                 1, &lines, &fault);
    *rows = explained ? rows_of_plain_scan(buffer_slice(&lines)) : 0;
    /* A fault of the query is left to its own read, which names the tier. */
    return explained || fault.kind == ERROR_PLAN || fault.kind == ERROR_FAILED ||
           failure_from(err, &fault);
}

static bool on_figures(void *context, const struct slice *cells, struct error *err) {
    struct counted_rows *row_count = context;
    return parse_count(cells[0].data, &row_count->rows, err) &&
           parse_count(cells[1].data, &row_count->most_bytes, err);
}

static void build_sql(const struct source *source, bool with_bytes, struct buffer *sql) {
    buffer_add(sql, LITERAL("SELECT pg_catalog.count(*), "));
    if (with_bytes)
        row_bound_add_sum(&source->row_bound, sql);
    else
        buffer_add_char(sql, '0');
    buffer_add(sql, LITERAL(" FROM "));
    statement_add_as_table(&source->statement, sql);
}

/* Starts the tier's query and the count side by side. Sets the source's `row_count`, unless the
 * count fails or the query ends first. */
static bool row_count_take(struct source *source, bool with_bytes, struct error *err) {
    struct postgres *pg = source->session->pg;
    SCOPED(buffer) sql = {0};
    build_sql(source, with_bytes, &sql);
    struct counted_rows row_count = {.is_taken = true};
    struct pg_query count = {.sql = buffer_text(&sql),
                             .cell_count = 2,
                             .avoids_jit = true,
                             .on_row = on_figures,
                             .context = &row_count};
    bool is_running;
    bool ok = query_rows_read_on(source, &is_running, err) && pg_start(pg, &count, err);
    while (ok && is_running && count.state == PG_RUNNING)
        ok = query_rows_read_on(source, &is_running, err);
    if (ok && is_running && count.state == PG_DONE)
        source->row_count = row_count;
    pg_abandon(pg, &count);
    return ok;
}

/* Fewer rows are read in about the time that a row count takes to start. */
enum { LEAST_ROWS = 50000 };

/* The server measures text in its own encoding, and a shard's count depends on each row's key. */
static bool may_have_row_count(const struct tier_progress *progress, bool must_fit) {
    const struct source *source = progress->source;
    const struct transfer_settings *settings = &progress->transfer->settings;
    const struct session *session = source->session;
    return source->can_stream && !source->is_counted && settings->shard.count == 1 &&
           isinf(source_pace(source, settings->pacers)) && session->pg_settings.connections > 1 &&
           (!must_fit || (source->row_bound.weights != NULL && postgres_is_utf8(session->pg)));
}

/* Takes the row count if a tier allows it, and then has read every other query tier. */
static bool count_largest_tier(struct transfer *writing, bool must_fit, struct error *err) {
    struct tier_progress *const end = writing->tiers + writing->tier_count, *largest = NULL;
    double most = LEAST_ROWS;
    for (struct tier_progress *progress = writing->tiers; progress < end; progress++) {
        double rows = 0;
        if (may_have_row_count(progress, must_fit) &&
            !row_count_guess(progress->source, &rows, err))
            return false;
        if (rows >= most) {
            most = rows;
            largest = progress;
        }
    }
    if (largest == NULL)
        return true;
    for (struct tier_progress *progress = writing->tiers; progress < end; progress++)
        if (progress != largest && !progress_count_rows(progress, err))
            return false;
    return row_count_take(largest->source, must_fit, err);
}

/* The footprint of the first `rows` of a source's items, which end at `offset`. */
struct measured {
    uint64_t rows, offset;
    double bytes;
};

/* With a `stands_for` above 0, the rows also go into `fit`. */
static bool measure_until(struct measured *measured, uint64_t rows, struct source *source,
                          struct fit *fit, double stands_for, struct error *err) {
    for (; measured->rows < rows; measured->rows++) {
        struct item item;
        if (!item_load(&source->items, &measured->offset, &item, err))
            return false;
        if (item.kind == ITEM_BAD)
            continue;
        const double bytes = (double)footprint(fit->layout, source->tier->value.type,
                                               item.key.length, item.value, 0);
        measured->bytes += bytes;
        if (stands_for > 0)
            fit_add(fit, item.key, bytes, stands_for, true);
    }
    return true;
}

/* The rows to come are taken to be as far below their bound as the first ones are. */
static bool add_likely_size(struct source *source, double most, struct fit *fit,
                            struct error *err) {
    const struct counted_rows *row_count = &source->row_count;
    struct measured first = {0};
    if (!measure_until(&first, QUERY_FIRST_ROWS, source, fit, 0, err))
        return false;
    const double stands_for =
        fmin(footprint_most(row_count->rows, row_count->most_bytes) /
                 footprint_most(QUERY_FIRST_ROWS, query_rows_bounds(source).first),
             most / first.bytes);
    return measure_until(&(struct measured){0}, QUERY_FIRST_ROWS, source, fit, fmax(stands_for, 1),
                         err);
}

/* `fit` holds the rest of the plan. Reads on until the rows so far, with a bound on those to come,
 * are sure to fit, and adds the tier's likely size. If that moment does not come, it drops the
 * source's row count. */
static bool add_counted_tier_to_fit(struct source *source, struct fit *fit, struct error *err) {
    const struct counted_rows *row_count = &source->row_count;
    struct measured read = {0};
    for (bool is_running = true; is_running;) {
        if (!measure_until(&read, source->total, source, fit, 0, err))
            return false;
        const uint64_t bound = query_rows_bounds(source).all;
        if (read.rows >= row_count->rows || bound > row_count->most_bytes)
            break;
        const double most =
            read.bytes + footprint_most(row_count->rows - read.rows, row_count->most_bytes - bound);
        if (read.rows >= QUERY_FIRST_ROWS && fit_has_room_for(fit, most))
            return add_likely_size(source, most, fit, err);
        if (!query_rows_read_on(source, &is_running, err))
            return false;
    }
    source->row_count = (struct counted_rows){0};
    return true;
}

enum { LIST_SAMPLE = 2000, SAMPLE_SEED = 1 };

static bool take(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    struct dry_run *dry_run = context;
    const struct source *source = progress->source;
    uint64_t *counts = progress->result->tally.counts;
    struct write write = {.tier = source->tier, .item = item};
    const bool is_split_sample =
        progress->transfer->settings.samples_ranges && source_sample(source) != NULL;
    const double stands_for =
        is_split_sample ? (double)progress_size(progress) / (double)source_sample(source)->count
        : progress->sample == UINT64_MAX ? 1
                                         : (double)progress_size(progress) / LIST_SAMPLE;
    const struct shard shard = dry_run->session->options->shard;
    const bool is_own =
        is_split_sample ? shard_owns(shard, item->key) : source_owns(source, shard, item->key);
    for (size_t copy = 0; copy < tier_copies(write.tier); copy++) {
        if (!tier_ttls_next(&dry_run->tier_ttls, progress, item, &write.expiry, err))
            return false;
        write.name = key_copy_name(item->key, write.tier->copies, copy, &dry_run->name);
        write.string = envelope_wrap(write.tier, item, &write.expiry, &dry_run->string);
        fit_add(&dry_run->fit, write.name,
                (double)footprint(dry_run->fit.layout, write_type(&write), write.name.length,
                                  write.string, item->words),
                stands_for, is_own);
        if (dry_run->on_name != NULL)
            dry_run->on_name(dry_run->on_name_context, progress->index, &write);
        counts[COUNT_REDIS_KEYS]++;
        counts[COUNT_BYTES] += item->words > 0 ? item_bytes(item) : write.string.length;
        if (progress->result->example_count < EXAMPLES_KEPT && dry_run->keeps_examples)
            progress->result->examples[progress->result->example_count++] =
                example_of(&write, dry_run->session);
    }
    counts[item->kind == ITEM_MISSING ? COUNT_MARKERS : COUNT_WRITTEN]++;
    return true;
}

void dry_run_open(struct dry_run *dry_run, struct session *session, const struct sources *sources,
                  struct tier_result *results, struct sink sink, struct number_map *ledger,
                  const struct observation *observation) {
    *dry_run = (struct dry_run){.session = session};
    sink.take = take;
    sink.context = dry_run;
    transfer_open(&dry_run->transfer, session, sources, results, sink);
    tier_ttls_open(&dry_run->tier_ttls, session, sources->count, ledger);
    fit_open(&dry_run->fit, session, observation);
}

void dry_run_close(struct dry_run *dry_run) {
    transfer_close(&dry_run->transfer);
    tier_ttls_close(&dry_run->tier_ttls);
    fit_close(&dry_run->fit);
    buffer_free(&dry_run->name);
    buffer_free(&dry_run->string);
}

/* Another shard's filter counts only if the plan gives its capacity, since its query is costly. */
bool dry_run_add_filters(struct dry_run *dry_run, const struct bloom_filters *filters,
                         struct error *err) {
    const struct session *session = dry_run->session;
    for (struct bloom_filter *filter = filters->at; filter < filters->at + filters->count;
         filter++) {
        if (!bloom_filter_size(filter, err))
            return false;
        fit_add(&dry_run->fit, filter->key, (double)filter->result->bytes, 1, true);
    }
    for (size_t i = 0; i < session->plan->blooms.count && session->options->tiers.count == 0; i++) {
        const struct bloom *rule = &session->plan->blooms.at[i];
        struct bloom_shape shape;
        struct error left_to_its_shard;
        if (!shard_owns(session->options->shard, slice_of(rule->key)) && rule->capacity > 0 &&
            bloom_shape_for(rule->capacity, rule->error_rate, &shape, &left_to_its_shard))
            fit_add(&dry_run->fit, slice_of(rule->key), (double)bloom_size(shape), 1, false);
    }
    return true;
}

/* A query's rows are at hand by now, unless a command has yet to encode them. */
static bool is_costly_to_read(const struct source *source) {
    return source_knows_keys(source) || (source->command != NULL && source_sample(source) == NULL);
}

/* Takes the keys of all shards, since they share the memory. The sample does not depend on the seed
 * or the shard, so that every run of a plan comes to the same verdict. Rate limits are ignored: at
 * their pace the sample would take as long as a small run. */
static bool measure_sample(struct transfer *transfer, struct error *err) {
    struct pacer unlimited = {0};
    struct random random = {SAMPLE_SEED};
    transfer->settings = (struct transfer_settings){
        WHOLE_PLAN, {&unlimited, &unlimited}, &random, .samples_ranges = true};
    for (struct tier_progress *progress = transfer->tiers;
         progress < transfer->tiers + transfer->tier_count; progress++) {
        progress->is_done = progress->source->row_count.is_taken;
        if (is_costly_to_read(progress->source) && progress_size(progress) > LIST_SAMPLE)
            progress->sample = LIST_SAMPLE;
    }
    return transfer_until(transfer, 100, err);
}

bool dry_run_check_fit(struct transfer *writing, const struct sources *sources,
                       const struct bloom_filters *filters, const struct observation *observation,
                       bool *fits, struct error *err) {
    uint64_t total;
    if (!transfer_count(writing, &total, err))
        return false;
    struct tier_result *results = allocate(sources->count, sizeof *results);
    SCOPED(number_map) ledger = {0};
    struct dry_run dry_run;
    dry_run_open(&dry_run, writing->session, sources, results, (struct sink){0}, &ledger,
                 observation);
    bool ok = measure_sample(&dry_run.transfer, err) && dry_run_add_filters(&dry_run, filters, err);
    bool is_whole = true;
    for (struct source *source = sources->at; ok && source < sources->at + sources->count; source++)
        if (source->row_count.is_taken) {
            ok = add_counted_tier_to_fit(source, &dry_run.fit, err);
            is_whole = source->row_count.is_taken;
        }
    if (ok && is_whole) {
        fit_report(&dry_run.fit);
        *fits = fit_judge(&dry_run.fit, sources, err);
        ok = *fits || err->kind == ERROR_BLOCKED;
    }
    dry_run_close(&dry_run);
    free(results);
    return ok && (is_whole || dry_run_check_fit(writing, sources, filters, observation, fits, err));
}

bool dry_run_before_writing(struct transfer *writing, const struct sources *sources,
                            const struct bloom_filters *filters,
                            const struct observation *observation, enum step_needs needs,
                            bool *fits, struct error *err) {
    /* A constant key with several rows is a fault of the plan, and those come before any write. */
    for (size_t i = 0; i < sources->count; i++)
        if (sources->at[i].tier->key.name_count == 0 && !source_count(&sources->at[i], err))
            return false;
    if (!tier_ttls_rehearse(writing, err))
        return false;
    const bool must_fit = observation != NULL && fit_has_limit(writing->session, observation);
    const bool needs_only_size =
        needs == STEPS_NEED_COUNT || (needs == STEPS_NEED_NOTHING && must_fit);
    return (!needs_only_size || count_largest_tier(writing, must_fit, err)) &&
           (!must_fit || dry_run_check_fit(writing, sources, filters, observation, fits, err));
}
