#include "commands/preview.h"

#include "commands/rollout.h"
#include "protocol/resp.h"
#include "source/query_rows.h"
#include "store/store.h"
#include "value/footprint.h"
#include "write/fit.h"
#include "write/tier_ttls.h"

enum { LIST_SAMPLE = 2000, SAMPLE_SEED = 1, EXAMPLE_BYTES = 400 };

struct survey {
    struct session *session;
    struct shard shard; /* this process's, even while the whole plan is looked at */
    struct transfer transfer;
    struct tier_ttls tier_ttls;
    struct fit fit;
    struct buffer name, string;
};

static void keep_example(struct survey *survey, struct tier_result *result,
                         const struct write *write) {
    struct arena *arena = &survey->session->result->arena;
    struct buffer text = {0};
    struct slice words = write->item->value;
    for (uint32_t i = 0; i < write->item->words && text.length < EXAMPLE_BYTES; i++) {
        buffer_add(&text, i > 0 ? LITERAL(" ") : LITERAL(""));
        text_add_quoted(&text, resp_take(&words));
    }
    const struct slice value = write->item->words > 0 ? buffer_slice(&text) : write->string;
    const size_t kept = text_prefix(value, EXAMPLE_BYTES).length;
    result->examples[result->example_count++] = (struct example){
        {arena_copy(arena, write->name.data, write->name.length), write->name.length},
        {arena_copy(arena, value.data, kept), kept},
        write->expiry.ttl,
        kept < value.length};
    buffer_free(&text);
}

static bool take(void *context, struct flow *flow, const struct item *item, struct error *err) {
    struct survey *survey = context;
    const struct source *source = flow->source;
    uint64_t *counts = flow->result->tally.counts;
    struct write write = {.tier = source->tier, .item = item};
    const double stands_for = flow->sample == UINT64_MAX ? 1 : (double)source->count / LIST_SAMPLE;
    for (size_t copy = 0; copy < tier_copies(write.tier); copy++) {
        if (!tier_ttls_next(&survey->tier_ttls, flow, item, &write.expiry, err))
            return false;
        write.name = store_name(write.tier, item->key, copy, &survey->name);
        write.string = store_string(write.tier, item, &write.expiry, &survey->string);
        fit_add(&survey->fit, write.name,
                (double)footprint(survey->fit.layout, write.tier->value.type, write.name.length,
                                  write.string, item->words),
                stands_for, shard_owns(survey->shard, item->key));
        counts[COUNT_REDIS_KEYS]++;
        counts[COUNT_BYTES] += item->words > 0 ? item_bytes(item) : write.string.length;
        if (flow->result->example_count < EXAMPLES_KEPT &&
            survey->transfer.sink.role == SINK_WRITES)
            keep_example(survey, flow->result, &write);
    }
    counts[item->kind == ITEM_MISSING ? COUNT_MARKERS : COUNT_WRITTEN]++;
    return true;
}

static void survey_open(struct survey *survey, struct session *session,
                        const struct sources *sources, struct tier_result *results,
                        enum sink_role role, struct number_map *ledger,
                        const struct observation *observation) {
    *survey = (struct survey){.session = session, .shard = session->options->shard};
    const struct sink sink = {role, .take = take, .context = survey,
                              .label = role == SINK_WRITES ? "reading" : NULL};
    transfer_open(&survey->transfer, session, sources, results, sink);
    tier_ttls_open(&survey->tier_ttls, session, sources->count, ledger);
    fit_open(&survey->fit, session, observation);
}

static void survey_close(struct survey *survey) {
    transfer_close(&survey->transfer);
    tier_ttls_close(&survey->tier_ttls);
    fit_close(&survey->fit);
    buffer_free(&survey->name);
    buffer_free(&survey->string);
}

/* Another shard's filter counts only if the plan gives its capacity, since its query is costly. */
static bool add_filters(struct survey *survey, const struct bloom_filters *filters,
                        struct error *err) {
    const struct session *session = survey->session;
    for (struct bloom_filter *filter = filters->at; filter < filters->at + filters->count;
         filter++) {
        if (!bloom_filter_size(filter, err))
            return false;
        fit_add(&survey->fit, filter->key, (double)filter->result->bytes, 1, true);
    }
    for (size_t i = 0; i < session->plan->blooms.count && session->options->tiers.count == 0; i++) {
        const struct bloom *rule = &session->plan->blooms.at[i];
        struct bloom_shape shape;
        struct error left_to_its_shard;
        if (!shard_owns(survey->shard, slice_of(rule->key)) && rule->capacity > 0 &&
            bloom_shape_for(rule->capacity, rule->error_rate, &shape, &left_to_its_shard))
            fit_add(&survey->fit, slice_of(rule->key), (double)bloom_size(shape), 1, false);
    }
    return true;
}

static bool count_all_shards(struct source *source, struct error *err) {
    struct item item;
    source->count = 0;
    for (uint64_t offset = 0; offset < spool_size(&source->items);) {
        if (!item_load(&source->items, &offset, &item, err))
            return false;
        source->count++;
    }
    return spool_park(&source->items, err);
}

/* Takes the keys of all shards, since they share the memory. The sample does not depend on the seed
 * or the shard, so that every run of a plan comes to the same verdict. */
static bool glance(struct survey *survey, const struct sources *sources, struct error *err) {
    struct session *session = survey->session;
    const struct options *options = session->options;
    const struct random random = session->random;
    const struct pacer rows = session->row_pacer, keys = session->key_pacer;
    struct options unsharded = *options;
    unsharded.shard = WHOLE_PLAN;
    session->options = &unsharded;
    session->random = (struct random){SAMPLE_SEED};
    /* The look is brief; at the limits' pace it would take as long as a small run. */
    session->row_pacer.rate = session->key_pacer.rate = 0;
    uint64_t *own_counts = allocate(sources->count, sizeof *own_counts);
    bool ok = true;
    for (size_t i = 0; i < sources->count; i++) {
        struct source *source = &sources->at[i];
        own_counts[i] = source->count;
        ok = ok && (options->shard.count == 1 || count_all_shards(source, err));
        if (tier_has_list(source->tier) && source->count > LIST_SAMPLE)
            survey->transfer.flows[i].sample = LIST_SAMPLE;
    }
    ok = ok && transfer_until(&survey->transfer, 100, err);
    for (size_t i = 0; i < sources->count; i++)
        sources->at[i].count = own_counts[i];
    free(own_counts);
    session->options = options;
    session->random = random;
    session->row_pacer = rows;
    session->key_pacer = keys;
    return ok;
}

static bool check_fit(struct transfer *writing, const struct sources *sources,
                      const struct bloom_filters *filters, const struct observation *observation,
                      struct error *err) {
    uint64_t total;
    if (!transfer_count(writing, &total, err))
        return false;
    struct tier_result *results = allocate(sources->count, sizeof *results);
    struct number_map ledger = {0};
    struct survey survey;
    survey_open(&survey, writing->session, sources, results, SINK_GLANCES, &ledger, observation);
    bool ok = glance(&survey, sources, err) && add_filters(&survey, filters, err);
    if (ok)
        fit_report(&survey.fit);
    ok = ok && fit_judge(&survey.fit, err);
    survey_close(&survey);
    number_map_free(&ledger);
    free(results);
    return ok;
}

bool survey_before_writing(struct transfer *writing, const struct sources *sources,
                           const struct bloom_filters *filters,
                           const struct observation *observation, struct error *err) {
    /* A constant key with several rows is a fault of the plan, and those come before any write. */
    for (size_t i = 0; i < sources->count; i++)
        if (sources->at[i].tier->key.name_count == 0 && !query_rows_stage(&sources->at[i], err))
            return false;
    return tier_ttls_rehearse(writing, err) &&
           (observation == NULL || !fit_has_limit(writing->session, observation) ||
            check_fit(writing, sources, filters, observation, err));
}

static bool preview_steps(struct survey *survey, struct error *err) {
    const struct plan *plan = survey->session->plan;
    struct result *result = survey->session->result;
    struct rollout_result *own = result->own;
    own->steps = arena_allocate(&result->arena, plan->rollout.count, sizeof *own->steps);
    for (size_t i = 0; i < plan->rollout.count; i++) {
        const struct step *step = &plan->rollout.at[i];
        const uint64_t before = result_totals(result).counts[COUNT_WRITTEN];
        const bool ok = step_is_traffic(step) || transfer_until(&survey->transfer, step->keys, err);
        own->steps[own->step_count++] =
            (struct step_result){step->keys, step->traffic,
                                 .written = result_totals(result).counts[COUNT_WRITTEN] - before};
        if (!ok)
            return false;
    }
    return true;
}

/* A preview has read every row of its own shard. The other shards are glanced at, as in a run. */
static bool conclude_preview(struct survey *survey, const struct sources *sources,
                             const struct bloom_filters *filters, bool glances_at_all,
                             struct error *err) {
    tier_ttls_foretell(&survey->tier_ttls, &survey->transfer);
    if (!add_filters(survey, filters, err))
        return false;
    const bool fits = glances_at_all ? check_fit(&survey->transfer, sources, filters,
                                                 survey->fit.observation, err)
                                     : fit_judge(&survey->fit, err);
    fit_report(&survey->fit);
    return fits;
}

bool command_preview(struct session *session, struct error *err) {
    struct sources sources = {0};
    struct bloom_filters filters = {0};
    struct observation observation = {0};
    struct survey survey = {0};
    bool ok = session_open_redis(session, REDIS_IF_GIVEN, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              bloom_filters_open(&filters, session, err) &&
              (session->redis == NULL ||
               redis_observe(session->redis, OBSERVE_PRIMARIES, &observation, err));
    if (ok) {
        const bool glances_at_all =
            fit_has_limit(session, &observation) && session->options->shard.count > 1;
        uint64_t total;
        survey_open(&survey, session, &sources, session->result->tiers, SINK_WRITES,
                    &session->result->expiries, &observation);
        ok = survey_before_writing(&survey.transfer, &sources, &filters, NULL, err) &&
             (!glances_at_all || transfer_count(&survey.transfer, &total, err)) &&
             preview_steps(&survey, err) &&
             conclude_preview(&survey, &sources, &filters, glances_at_all, err);
    }
    session_settle(session);
    survey_close(&survey);
    observation_free(&observation);
    sources_free(&sources);
    bloom_filters_free(&filters);
    return ok;
}
