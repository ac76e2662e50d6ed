#include "job/survey.h"

#include "core/footprint.h"
#include "core/resp.h"
#include "job/fit.h"
#include "job/scan.h"
#include "job/shape.h"
#include "job/timetable.h"

enum { LIST_SAMPLE = 2000, EXAMPLE_BYTES = 400 };

struct survey {
    struct session *session;
    struct transfer transfer;
    struct timetable timetable;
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
    for (size_t copy = 0; copy < shape_copies(write.tier); copy++) {
        if (!timetable_next(&survey->timetable, flow, item, &write.expiry, err))
            return false;
        write.name = shape_name(write.tier, item->key, copy, &survey->name);
        write.string = shape_string(write.tier, item, &write.expiry, &survey->string);
        fit_add(&survey->fit, write.name,
                stands_for * (double)footprint(survey->fit.layout, write.tier->value.format,
                                               write.name.length, write.string, item->words));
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
                        enum sink_role role, const struct observation *observation) {
    *survey = (struct survey){.session = session};
    const struct sink sink = {role, .take = take, .context = survey,
                              .label = role == SINK_WRITES ? "reading" : NULL};
    transfer_open(&survey->transfer, session, sources, results, sink);
    timetable_open(&survey->timetable, session, sources->count, &session->result->expiries);
    fit_open(&survey->fit, session, observation);
}

static void survey_close(struct survey *survey) {
    transfer_close(&survey->transfer);
    timetable_close(&survey->timetable);
    fit_close(&survey->fit);
    buffer_free(&survey->name);
    buffer_free(&survey->string);
}

static bool judge_with_filters(struct survey *survey, const struct sources *sources,
                               struct error *err) {
    for (struct filter *filter = sources->filters;
         filter < sources->filters + sources->filter_count; filter++) {
        if (!filter_size(filter, err))
            return false;
        fit_add(&survey->fit, filter->key, (double)filter->result->bytes);
    }
    return fit_judge(&survey->fit, err);
}

static bool check_fit(struct transfer *writing, const struct sources *sources,
                      const struct observation *observation, struct error *err) {
    struct session *session = writing->session;
    uint64_t total;
    if (!transfer_count(writing, &total, err))
        return false;
    struct tier_result *results = allocate(sources->count, sizeof *results);
    struct survey survey;
    survey_open(&survey, session, sources, results, SINK_GLANCES, observation);
    for (size_t i = 0; i < sources->count; i++)
        if (tier_has_list(sources->at[i].tier) && sources->at[i].count > LIST_SAMPLE)
            survey.transfer.flows[i].sample = LIST_SAMPLE;
    /* The look is brief; at the limits' pace it would take as long as a small run. */
    const struct pacer rows = session->row_pacer, keys = session->key_pacer;
    session->row_pacer.rate = session->key_pacer.rate = 0;
    const bool ok =
        transfer_until(&survey.transfer, 100, err) && judge_with_filters(&survey, sources, err);
    session->row_pacer = rows;
    session->key_pacer = keys;
    survey_close(&survey);
    number_map_clear(&session->result->expiries);
    free(results);
    return ok;
}

bool survey_before_writing(struct transfer *writing, const struct sources *sources,
                           const struct observation *observation, struct error *err) {
    /* A constant key with several rows is a fault of the plan, and those come before any write. */
    for (size_t i = 0; i < sources->count; i++)
        if (sources->at[i].tier->key.name_count == 0 && !scan_stage(&sources->at[i], err))
            return false;
    return timetable_rehearse(writing, err) &&
           (observation == NULL || !fit_has_limit(writing->session, observation) ||
            check_fit(writing, sources, observation, err));
}

static bool preview_steps(struct survey *survey, struct error *err) {
    const struct plan *plan = survey->session->plan;
    struct result *result = survey->session->result;
    result->steps = arena_allocate(&result->arena, plan->rollout.count, sizeof *result->steps);
    for (size_t i = 0; i < plan->rollout.count; i++) {
        const struct step *step = &plan->rollout.at[i];
        const uint64_t before = result_totals(result).counts[COUNT_WRITTEN];
        const bool ok = step_is_traffic(step) || transfer_until(&survey->transfer, step->keys, err);
        result->steps[result->step_count++] =
            (struct step_result){step->keys, step->traffic,
                                 .written = result_totals(result).counts[COUNT_WRITTEN] - before};
        if (!ok)
            return false;
    }
    return true;
}

bool job_preview(struct session *session, struct error *err) {
    struct sources sources = {0};
    struct observation observation = {0};
    struct survey survey = {0};
    bool ok = session_open_redis(session, REDIS_IF_GIVEN, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              (session->redis == NULL ||
               redis_observe(session->redis, OBSERVE_PRIMARIES, &observation, err));
    if (ok) {
        fit_has_limit(session, &observation);
        survey_open(&survey, session, &sources, session->result->tiers, SINK_WRITES, &observation);
        ok = survey_before_writing(&survey.transfer, &sources, NULL, err) &&
             preview_steps(&survey, err) && judge_with_filters(&survey, &sources, err);
    }
    session_settle(session);
    survey_close(&survey);
    observation_free(&observation);
    sources_free(&sources);
    return ok;
}
