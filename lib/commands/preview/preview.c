/* `preview`: reads a plan's rows, and says what a run would write. */
#include "commands/preview/traffic.h"
#include "compare/compare.h"
#include "write/repeatable.h"

static bool preview_steps(struct dry_run *dry_run, struct traffic_forecast *forecast,
                          struct error *err) {
    const struct plan *plan = dry_run->session->plan;
    struct result *result = dry_run->session->result;
    struct rollout_result *own = result->own;
    own->steps = arena_allocate(&result->arena, plan->rollout.count, sizeof *own->steps);
    traffic_follow(forecast, dry_run);
    for (size_t i = 0; i < plan->rollout.count; i++) {

        const struct step *step = &plan->rollout.at[i];
        const uint64_t before = result_totals(result).counts[COUNT_WRITTEN];
        const bool ok =
            step_is_traffic(step) || transfer_until(&dry_run->transfer, step->keys, err);
        own->steps[own->step_count++] =
            (struct step_result){step->keys, step->traffic,
                                 .written = result_totals(result).counts[COUNT_WRITTEN] - before};
        if (!ok)
            return false;
    }
    return true;
}

/* A preview has read every row of its own shard. The other shards are sampled, as in a run. */
static bool conclude_preview(struct dry_run *dry_run, const struct sources *sources,
                             const struct bloom_filters *filters, bool samples_all_shards,
                             struct error *err) {
    tier_ttls_forecast(&dry_run->tier_ttls, &dry_run->transfer);
    if (!dry_run_add_filters(dry_run, filters, err))
        return false;
    bool fits = true;
    const bool ok = samples_all_shards ? dry_run_check_fit(&dry_run->transfer, sources, filters,
                                                           dry_run->fit.observation, &fits, err)
                                       : fit_judge(&dry_run->fit, sources, err);
    fit_report(&dry_run->fit);
    return ok && fits;
}

static bool check_standby(struct session *session, const struct sources *sources,
                          const struct bloom_filters *filters, struct error *err) {
    struct standby standby = {0};
    const bool ok = writer_open_standby(&standby, session, sources, filters->count > 0, true, err);
    standby_close(&standby);
    return ok;
}

static bool command_preview(struct session *session, struct error *err) {
    SCOPED(sources) sources = {0};
    SCOPED(bloom_filters) filters = {0};
    SCOPED(observation) observation = {0};
    struct dry_run dry_run = {0};
    struct traffic_forecast *forecast = NULL;
    bool ok = traffic_open(&forecast, session, err) &&
              session_open_redis(session, REDIS_IF_GIVEN, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              bloom_filters_open(&filters, session, err) &&
              (session->redis == NULL ||
               redis_observe(session->redis, OBSERVE_PRIMARIES, &observation, err));
    if (ok) {
        const bool samples_all_shards =
            fit_has_limit(session, &observation) && session->options->shard.count > 1;
        uint64_t total;
        const struct sink sink = {.judge_bad_row = limit_bad_rows,
                                  .judge_tier = refuse_empty_or_missing,
                                  .label = "reading"};
        dry_run_open(&dry_run, session, &sources, session->result->tiers, sink,
                     &session->result->expiries, &observation);
        dry_run.keeps_examples = true;
        ok = repeatable_inspect_all(&sources, err) && compare_sources(&sources, session, err) &&
             dry_run_before_writing(&dry_run.transfer, &sources, &filters, NULL, STEPS_NEED_NOTHING,
                                    NULL, err) &&
             (!samples_all_shards || transfer_count(&dry_run.transfer, &total, err)) &&
             preview_steps(&dry_run, forecast, err) && traffic_finish(forecast, &sources, err) &&
             conclude_preview(&dry_run, &sources, &filters, samples_all_shards, err) &&
             compare_judge(&sources, session, err) &&
             room_check_known(session, &observation, err) &&
             check_standby(session, &sources, &filters, err);
    }
    session_settle(session);
    traffic_close(forecast);
    dry_run_close(&dry_run);
    return ok;
}

static const struct count_name preview_counts[] = {
    {"keys", COUNT_WRITTEN, SHOW_ALWAYS},
    {"missing", COUNT_MISSING, SHOW_UNLESS_ZERO},
    {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
    {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
    {"markers", COUNT_MARKERS, SHOW_UNLESS_ZERO},
    {"redis_keys", COUNT_REDIS_KEYS, SHOW_IN_JSON},
    {"bytes", COUNT_BYTES, SHOW_ALWAYS},
    {0},
};

static void add_preview_json(json_t *root, const struct result *result) {
    tiers_add_json(root, result, preview_counts);
    for (size_t i = 0; i < result->tier_count; i++) {
        json_t *samples = json_array();
        FOR_EACH (example, result->tiers[i].examples, result->tiers[i].example_count)
            JSON_APPEND(samples, PAIR("key", example->key), PAIR("value", example->value),
                        PAIR("decoded", example->decoded.data != NULL
                                            ? json_from_bytes(example->decoded)
                                            : json_null()),
                        PAIR("value_is_cut", json_false()),
                        PAIR("ttl", example->ttl > 0 ? json_integer(example->ttl) : json_null()));
        json_object_set_new(json_array_get(json_object_get(root, "tiers"), i), "samples", samples);
    }
    json_object_set_new(root, "steps", steps_json(result->own, true));
    traffic_add_json(root, result->own);
    add_outlook_json(root, result);
}

static struct shown show_ttl(const struct example *example) {
    if (example->ttl == TTL_OF_APPLICATION)
        return show("set by the application");
    return example->ttl > 0 ? show_duration((double)example->ttl) : show("none");
}

static void print_whole_example(FILE *out, const struct example *example) {
    SCOPED(buffer) value = {0};
    text_add_printable(&value, example->decoded.data != NULL ? example->decoded : example->value);
    fprintf(out, "\n%s, TTL %s\n  %s\n", show_quoted(example->key).text, show_ttl(example).text,
            buffer_text(&value));
}

static void add_example_row(struct table *table, const struct example *example) {
    enum { SHOWN_BYTES = 100 };
    const struct slice whole = example->is_encoded ? example->decoded : example->value,
                       start = text_prefix(whole, SHOWN_BYTES);
    SCOPED(buffer) value = {0};
    text_add_printable(&value, start);
    buffer_add(&value, start.length < whole.length ? LITERAL("...") : LITERAL(""));
    TABLE_ROW(table, show_quoted(example->key).text, show_ttl(example).text, buffer_text(&value));
}

static void print_examples(FILE *out, const struct result *result) {
    struct table table = TABLE("lrl", "sample key", "TTL", "value");
    FOR_EACH (tier, result->tiers, result->tier_count) {
        FOR_EACH (example, tier->examples, tier->example_count) {
            if (example->is_shown_whole)
                print_whole_example(out, example);
            else
                add_example_row(&table, example);
        }
    }
    table_print(&table, out);
}

static void print_preview(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct rollout_result *own = result->own;
    if (own->step_count == 0)
        return;
    print_headline(out, report, "wrote nothing; found %s to write",
                   show_counted(result_totals(result).counts[COUNT_WRITTEN], "key").text);
    tiers_print(out, result, preview_counts);
    struct table steps = TABLE("lr", "step", "keys");
    for (size_t i = 0; i < own->step_count; i++)
        TABLE_ROW(&steps, show_step(&own->steps[i], i).text,
                  isnan(own->steps[i].keys) ? "" : show_count(own->steps[i].written).text);
    table_print(&steps, out);
    traffic_print(out, own, result);
    print_examples(out, result);
    print_memory(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
}

const struct command_ops preview_ops = {
    .perform = command_preview,
    .view = {.add_json = add_preview_json, .print = print_preview},
    .result_size = sizeof(struct rollout_result),
};
