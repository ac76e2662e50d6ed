#include "write/dry_run.h"

#include "compare/stored_value.h"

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
    struct recognition value;
    stored.bytes = write->string;
    const bool is_decoded = tier_value_read(tier, &stored, true, &arena, &value);
    if (is_decoded)
        datum_show(out, &value.datum);
    return !is_decoded || write->item->words > 0 ||
           (value.rule.format <= FORMAT_COLUMN && text_is_valid(write->string));
}

/* A sample key for `preview`. Its texts lie in the result's arena. They are whole for --values and
 * --json, and else cut. */
static struct example example_of(const struct write *write, struct session *session) {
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

enum { LIST_SAMPLE = 2000, SAMPLE_SEED = 1 };

static bool take(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    struct dry_run *dry_run = context;
    const struct source *source = progress->source;
    uint64_t *counts = progress->result->tally.counts;
    if (source->tier->can.asks_application) {
        struct tier_result *result = progress->result;
        if (result->example_count < EXAMPLES_KEPT && dry_run->keeps_examples)
            result->examples[result->example_count++] =
                (struct example){arena_slice(&dry_run->session->result->arena, item->key),
                                 LITERAL("(a GET request)"), .ttl = TTL_OF_APPLICATION};
        counts[COUNT_WRITTEN]++;
        return true;
    }
    struct write write = {.tier = source->tier, .item = item};
    const bool is_split_sample =
        progress->transfer->settings.samples_ranges && source->sample != NULL;
    const double stands_for =
        is_split_sample ? (double)progress_size(progress) / (double)source->sample->count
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
    FOR_EACH (filter, filters->at, filters->count) {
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
    return source_knows_keys(source) || (source->command != NULL && source->sample == NULL);
}

/* Takes the keys of all shards, since they share the memory. The sample does not depend on the seed
 * or the shard, so that every run of a plan comes to the same verdict. Rate limits are ignored: at
 * their pace the sample would take as long as a small run. */
static bool measure_sample(struct transfer *transfer, struct error *err) {
    struct pacer unlimited = {0};
    struct random random = {SAMPLE_SEED};
    transfer->settings = (struct transfer_settings){
        WHOLE_PLAN, {&unlimited, &unlimited}, &random, .samples_ranges = true};
    FOR_EACH (progress, transfer->tiers, transfer->tier_count) {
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
