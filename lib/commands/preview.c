/* `preview`: reads a plan's rows, and says what a run would write, and which of a capture's
 * reads those keys would serve. */
#include "commands/run/run.h"
#include "compare/compare.h"
#include "key/patterns.h"
#include "key/template.h"
#include "report/forecast.h"
#include "session/capture.h"
#include "transfer/limits.h"
#include "write/dry_run.h"
#include "write/repeatable.h"

#include <math.h>

/* Finds which of a capture's reads the plan's keys would serve. Without --traffic, its functions do
 * nothing. */
struct traffic_replay {
    struct session *session;
    struct spool reads;        /* each a database's number and a key */
    struct number_map writers; /* from a name's hash to the step and tier that write it */
    size_t step;               /* the one whose keys the dry run is giving */
};

enum { COLD_PATTERNS_KEPT = 10 };

/* Each figure counts reads. An MGET has one for each of its keys. */
struct traffic_forecast {
    uint32_t database;
    uint64_t reads;
    uint64_t plan_reads; /* of keys in `database` that fit a tier's template, listed or not */
    uint64_t served, by_markers, by_filters;
    uint64_t of_other_databases, of_other_shards;
    uint64_t *served_after_step, *served_by_tier; /* by tiers' keys alone, as is `served` */
    struct cold_pattern {
        struct slice glob;
        uint64_t reads, plan_reads;
    } cold[COLD_PATTERNS_KEPT];
    size_t cold_count;
};

/* A value of `writers`: the step's number from 1, the tier's index, and a bit for a marker. */
enum { STEP_SHIFT = 16, TIER_SHIFT = 1, TIER_MASK = 0x7fff, IS_MARKER = 1 };
enum { READS_A_TURN = 4096 };

struct tally_of_reads {
    const struct traffic_replay *replay;
    const struct sources *sources;
    struct traffic_forecast *forecast;
    struct patterns cold;          /* the payload counts the reads that fit a template */
    struct number_map by_database; /* the reads that fit a template */
};

typedef void read_visitor(struct tally_of_reads *tally, uint32_t database, struct slice name);

static bool keep_read(void *context, uint32_t database, struct slice key, struct error *err) {
    char *record = spool_append(context, sizeof database + key.length, err);
    if (record == NULL)
        return false;
    memcpy(record, &database, sizeof database);
    memcpy(record + sizeof database, key.data, key.length);
    return true;
}

/* Takes in the whole capture, if there is one. Call it before any slow work: a MONITOR that feeds
 * a pipe which nobody reads piles up its output in Redis's memory. */
static bool traffic_replay_open(struct traffic_replay *replay, struct session *session,
                                struct error *err) {
    const char *path = session->options->from;
    if (path == NULL)
        return true;
    replay->session = session;
    if (!capture_read(session, path, keep_read, &replay->reads, err))
        return false;
    if (spool_size(&replay->reads) > 0)
        return true;
    error_set(err, ERROR_PLAN, "the capture %s has no read of a key",
              show_quoted(slice_of(path)).text);
    return failure_hint(err, "run MONITOR while the application is busy, on the nodes that it "
                             "reads from");
}

static void note_name(void *context, size_t tier_index, const struct write *write) {
    struct traffic_replay *replay = context;
    uint32_t *writer = number_map_at(&replay->writers, slice_hash(write->name, 0));
    if (*writer == 0)
        *writer = (uint32_t)((replay->step + 1) << STEP_SHIFT | tier_index << TIER_SHIFT) |
                  (write->item->kind == ITEM_MISSING ? IS_MARKER : 0);
}

/* Learns the keys that the dry run gives from here on. */
static void traffic_replay_follow(struct traffic_replay *replay, struct dry_run *dry_run) {
    if (replay->session == NULL)
        return;
    dry_run->on_name = note_name;
    dry_run->on_name_context = replay;
}

static bool visit_reads(struct traffic_replay *replay, read_visitor *visit,
                        struct tally_of_reads *tally, struct error *err) {
    for (uint64_t offset = 0, count = 1; offset < spool_size(&replay->reads); count++) {
        struct slice record;
        uint32_t database;
        if (!spool_read(&replay->reads, &offset, &record, err))
            return false;
        memcpy(&database, record.data, sizeof database);
        visit(tally, database, slice_from(record, sizeof database));
        if (count % READS_A_TURN == 0 && !loop_wait(&replay->session->loop, 0, err))
            return false;
    }
    return true;
}

/* The first tier whose template the name fits, or NULL. */
static const struct tier *tier_of(const struct sources *sources, struct slice name) {
    for (size_t i = 0; i < sources->count; i++)
        if (key_form_gives(sources->at[i].form, name))
            return sources->at[i].tier;
    return NULL;
}

static void count_by_database(struct tally_of_reads *tally, uint32_t database, struct slice name) {
    if (tier_of(tally->sources, name) == NULL)
        return;
    uint32_t *reads = number_map_at(&tally->by_database, database);
    *reads += *reads < UINT32_MAX;
}

/* With no Redis URL to name it, the database is the one where the plan's keys are read most. */
static uint32_t choose_database(struct session *session, const struct number_map *reads) {
    uint32_t busiest = 0, most = 0;
    for (size_t i = 0; i < reads->capacity; i++) {
        if (reads->values[i] > most) {
            most = reads->values[i];
            busiest = (uint32_t)reads->keys[i];
        }
    }
    if (session->redis == NULL)
        return busiest;
    const uint32_t named = (uint32_t)session->redis_settings.url.database;
    if (most > number_map_get(reads, named))
        session_warn(session,
                     "the capture reads the plan's keys mostly in database %u, but a run would "
                     "write to database %u; end the Redis URL with /%u if that is the cache",
                     busiest, named, busiest);
    return named;
}

static bool is_filter(const struct session *session, struct slice name) {
    for (size_t i = 0; i < session->plan->blooms.count && session->options->tiers.count == 0; i++)
        if (slice_equal(name, slice_of(session->plan->blooms.at[i].key)))
            return true;
    return false;
}

/* A key's copies all belong to the shard of the key. */
static bool is_of_other_shard(struct shard shard, const struct tier *tier, struct slice name) {
    uint64_t copy;
    return key_copy_split(&name, tier->copies, &copy) && !shard_owns(shard, name);
}

static void count_unserved(struct tally_of_reads *tally, struct slice name) {
    const struct session *session = tally->replay->session;
    struct traffic_forecast *forecast = tally->forecast;
    if (is_filter(session, name)) {
        forecast->by_filters++;
        return;
    }
    const struct tier *tier = tier_of(tally->sources, name);
    forecast->plan_reads += tier != NULL;
    if (tier != NULL && is_of_other_shard(session->options->shard, tier, name))
        forecast->of_other_shards++;
    else
        *(uint64_t *)patterns_add(&tally->cold, name) += tier != NULL;
}

static void count_read(struct tally_of_reads *tally, uint32_t database, struct slice name) {
    struct traffic_forecast *forecast = tally->forecast;
    const uint32_t writer = number_map_get(&tally->replay->writers, slice_hash(name, 0));
    forecast->reads++;
    if (database != forecast->database) {
        forecast->of_other_databases++;
    } else if (writer == 0) {
        count_unserved(tally, name);
    } else {
        forecast->plan_reads++;
        forecast->served++;
        forecast->by_markers += writer & IS_MARKER;
        forecast->served_after_step[(writer >> STEP_SHIFT) - 1]++;
        forecast->served_by_tier[writer >> TIER_SHIFT & TIER_MASK]++;
    }
}

static void add_counts(void *into, void *from) {
    *(uint64_t *)into += *(uint64_t *)from;
}

static void conclude(struct session *session, struct tally_of_reads *tally) {
    struct traffic_forecast *forecast = tally->forecast;
    for (size_t i = 1; i < session->plan->rollout.count; i++)
        forecast->served_after_step[i] += forecast->served_after_step[i - 1];
    size_t count;
    const struct pattern *cold = patterns_list(&tally->cold, &session->result->arena, &count);
    forecast->cold_count = MIN(count, COLD_PATTERNS_KEPT);
    for (size_t i = 0; i < forecast->cold_count; i++)
        forecast->cold[i] =
            (struct cold_pattern){cold[i].glob, cold[i].count, *(uint64_t *)cold[i].payload};
    if (tally->by_database.count == 0)
        session_warn(session, "no read in the capture fits a tier's key; compare the plan's keys "
                              "with the patterns that are left cold");
}

/* Sets `*forecast`, which lives in the result, unless there is no capture. */
static bool traffic_replay_finish(struct traffic_replay *replay, const struct sources *sources,
                                  const struct traffic_forecast **forecast, struct error *err) {
    struct session *session = replay->session;
    if (session == NULL)
        return true;
    struct arena *arena = &session->result->arena;
    struct traffic_forecast *found = arena_allocate(arena, 1, sizeof *found);
    found->served_after_step =
        arena_allocate(arena, session->plan->rollout.count, sizeof(uint64_t));
    found->served_by_tier = arena_allocate(arena, sources->count, sizeof(uint64_t));
    struct tally_of_reads tally = {replay, sources, found, .cold = {sizeof(uint64_t), add_counts}};
    bool ok = visit_reads(replay, count_by_database, &tally, err);
    if (ok) {
        found->database = choose_database(session, &tally.by_database);
        ok = visit_reads(replay, count_read, &tally, err);
    }
    if (ok) {
        conclude(session, &tally);
        *forecast = found;
    }
    patterns_free(&tally.cold, NULL);
    number_map_free(&tally.by_database);
    return ok;
}

static void traffic_replay_close(struct traffic_replay *replay) {
    spool_free(&replay->reads);
    number_map_free(&replay->writers);
}

static double share_of(uint64_t part, uint64_t whole) {
    return whole > 0 ? (double)part / (double)whole : (double)NAN;
}

static json_t *served_json(const struct traffic_forecast *forecast, uint64_t served) {
    return json_pack("{so so so}", "served", json_from_count(served), "share_of_all_reads",
                     json_from_figure(share_of(served, forecast->reads)), "share_of_plan_reads",
                     json_from_figure(share_of(served, forecast->plan_reads)));
}

static void add_to_each(json_t *list, const struct traffic_forecast *forecast,
                        const uint64_t *served) {
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_set_new(json_array_get(list, i), "forecast", served_json(forecast, served[i]));
}

/* `root` has its steps and tiers already. */
static void traffic_add_json(json_t *root, const struct rollout_result *own) {
    const struct traffic_forecast *forecast = own->forecast;
    if (forecast == NULL)
        return;
    add_to_each(json_object_get(root, "steps"), forecast, forecast->served_after_step);
    add_to_each(json_object_get(root, "tiers"), forecast, forecast->served_by_tier);
    json_t *whole = served_json(forecast, forecast->served), *patterns = json_array();
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {{"database", forecast->database},
                  {"reads", forecast->reads},
                  {"plan_reads", forecast->plan_reads},
                  {"marker_reads", forecast->by_markers},
                  {"filter_reads", forecast->by_filters},
                  {"other_database_reads", forecast->of_other_databases},
                  {"other_shard_reads", forecast->of_other_shards}};
    for (size_t i = 0; i < LENGTH(counts); i++)
        json_object_set_new(whole, counts[i].name, json_from_count(counts[i].count));
    for (const struct cold_pattern *cold = forecast->cold;
         cold < forecast->cold + forecast->cold_count; cold++)
        json_array_append_new(patterns,
                              json_pack("{so so so so}", "pattern", json_from_bytes(cold->glob),
                                        "reads", json_from_count(cold->reads), "share_of_all_reads",
                                        json_from_figure(share_of(cold->reads, forecast->reads)),
                                        "plan_reads", json_from_count(cold->plan_reads)));
    json_object_set_new(whole, "cold_patterns", patterns);
    json_object_set_new(root, "forecast", whole);
}

static void add_served_row(struct table *table, const struct traffic_forecast *forecast,
                           const char *name, uint64_t served) {
    TABLE_ROW(
        table, name, show_count(served).text, show_share(share_of(served, forecast->reads)).text,
        forecast->plan_reads > 0 ? show_share(share_of(served, forecast->plan_reads)).text : "-");
}

static void print_cold_patterns(FILE *out, const struct traffic_forecast *forecast) {
    struct table table = {.alignment = "lrrl", .is_optional = true};
    TABLE_ROW(&table, "left cold", "reads", "of all reads", "why");
    for (const struct cold_pattern *cold = forecast->cold;
         cold < forecast->cold + forecast->cold_count; cold++)
        TABLE_ROW(&table, show_quoted(cold->glob).text, show_count(cold->reads).text,
                  show_share(share_of(cold->reads, forecast->reads)).text,
                  cold->plan_reads == 0 ? "no tier has such keys"
                  : cold->plan_reads == cold->reads
                      ? "not among the tier's keys"
                      : "some fit a tier, and are not among its keys");
    table_print(&table, out);
}

static void print_part(FILE *out, const char *words, uint64_t reads) {
    if (reads > 0)
        print_line(out, "  %s: %s", words, show_count(reads).text);
}

static void traffic_print(FILE *out, const struct rollout_result *own,
                          const struct result *result) {
    const struct traffic_forecast *forecast = own->forecast;
    if (forecast == NULL)
        return;
    fputc('\n', out);
    print_line(out, "The capture has %s.", show_counted(forecast->reads, "read").text);
    print_part(out, show("of the plan's templates, in database %u", forecast->database).text,
               forecast->plan_reads);
    print_part(out, "of those, served by a marker", forecast->by_markers);
    print_part(out, "of those, left to other shards", forecast->of_other_shards);
    print_part(out, "of the plan's Bloom filters", forecast->by_filters);
    print_part(out, "in other databases", forecast->of_other_databases);
    struct table table = {.alignment = "lrrr"};
    TABLE_ROW(&table, "would serve", "reads", "of all reads", "of the plan's");
    for (size_t i = 0; i < own->step_count && !isnan(own->steps[i].keys); i++)
        add_served_row(&table, forecast,
                       show("after step %zu: %g%% of keys", i + 1, own->steps[i].keys).text,
                       forecast->served_after_step[i]);
    for (size_t i = 0; i < result->tier_count; i++)
        add_served_row(&table, forecast, show("tier %s", result->tiers[i].name).text,
                       forecast->served_by_tier[i]);
    table_print(&table, out);
    print_cold_patterns(out, forecast);
}

static bool preview_steps(struct dry_run *dry_run, struct traffic_replay *replay,
                          struct error *err) {
    const struct plan *plan = dry_run->session->plan;
    struct result *result = dry_run->session->result;
    struct rollout_result *own = result->own;
    own->steps = arena_allocate(&result->arena, plan->rollout.count, sizeof *own->steps);
    traffic_replay_follow(replay, dry_run);
    for (size_t i = 0; i < plan->rollout.count; i++) {
        replay->step = i;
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
    struct rollout_result *own = session->result->own;
    SCOPED(sources) sources = {0};
    SCOPED(bloom_filters) filters = {0};
    SCOPED(observation) observation = {0};
    struct dry_run dry_run = {0};
    struct traffic_replay replay = {0};
    bool ok = traffic_replay_open(&replay, session, err) &&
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
             preview_steps(&dry_run, &replay, err) &&
             traffic_replay_finish(&replay, &sources, &own->forecast, err) &&
             conclude_preview(&dry_run, &sources, &filters, samples_all_shards, err) &&
             compare_judge(&sources, session, err) &&
             room_check_known(session, &observation, err) &&
             check_standby(session, &sources, &filters, err);
    }
    session_settle(session);
    traffic_replay_close(&replay);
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
        for (size_t j = 0; j < result->tiers[i].example_count; j++) {
            const struct example *example = &result->tiers[i].examples[j];
            json_array_append_new(
                samples, json_pack("{so so so sb so}", "key", json_from_bytes(example->key),
                                   "value", json_from_bytes(example->value), "decoded",
                                   example->decoded.data != NULL ? json_from_bytes(example->decoded)
                                                                 : json_null(),
                                   "value_is_cut", false, "ttl",
                                   example->ttl > 0 ? json_integer(example->ttl) : json_null()));
        }
        json_object_set_new(json_array_get(json_object_get(root, "tiers"), i), "samples", samples);
    }
    json_object_set_new(root, "steps", steps_json(result->own, true));
    traffic_add_json(root, result->own);
    add_outlook_json(root, result);
}

static struct shown show_ttl(const struct example *example) {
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
    struct table table = {.alignment = "lrl", .is_optional = true};
    TABLE_ROW(&table, "sample key", "TTL", "value");
    for (size_t i = 0; i < result->tier_count; i++) {
        for (size_t j = 0; j < result->tiers[i].example_count; j++) {
            const struct example *example = &result->tiers[i].examples[j];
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
    struct table steps = {.alignment = "lr"};
    TABLE_ROW(&steps, "step", "keys");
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
