#include "commands/preview/traffic.h"

#include "session/capture.h"

enum { COLD_PATTERNS_KEPT = 10 };

struct traffic_forecast {
    struct session *session;
    const struct sources *sources;
    struct spool capture;          /* each read as an item, with its database in `any` */
    struct number_map writers;     /* from a name's hash to the step and tier that write it */
    struct number_map by_database; /* the reads that fit a template */
    struct patterns unserved;      /* the payload counts the reads that fit a template */

    /* Each figure counts reads. An MGET has one for each of its keys. */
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

static void add_counts(void *into, void *from) {
    *(uint64_t *)into += *(uint64_t *)from;
}

static bool keep_read(void *context, uint32_t database, struct slice key, struct error *err) {
    return item_store(context, &(struct item){.key = key, .any = database}, err);
}

bool traffic_open(struct traffic_forecast **forecast, struct session *session, struct error *err) {
    const char *path = session->options->from;
    if (path == NULL)
        return true;
    *forecast = arena_allocate(&session->result->arena, 1, sizeof **forecast);
    **forecast = (struct traffic_forecast){session, .unserved = {sizeof(uint64_t), add_counts}};
    if (!capture_read(session, path, keep_read, &(*forecast)->capture, err))
        return false;
    if (spool_size(&(*forecast)->capture) > 0)
        return true;
    error_set(err, ERROR_PLAN, "the capture %s has no read of a key", in_quotes(path).text);
    return failure_hint(
        err, "run MONITOR while the application is busy, on the nodes that it reads from");
}

static void note_name(void *context, size_t tier_index, const struct write *write) {
    struct traffic_forecast *forecast = context;
    const struct rollout_result *own = forecast->session->result->own;
    uint32_t *writer = number_map_at(&forecast->writers, slice_hash(write->name, 0));
    if (*writer == 0)
        *writer = (uint32_t)((own->step_count + 1) << STEP_SHIFT | tier_index << TIER_SHIFT) |
                  (write->item->kind == ITEM_MISSING ? IS_MARKER : 0);
}

void traffic_follow(struct traffic_forecast *forecast, struct dry_run *dry_run) {
    dry_run->on_name = forecast != NULL ? note_name : NULL;
    dry_run->on_name_context = forecast;
}

/* The first tier whose template the name fits, or NULL. */
static const struct tier *tier_of(const struct sources *sources, struct slice name) {
    for (size_t i = 0; i < sources->count; i++)
        if (key_form_gives(sources->at[i].form, name))
            return sources->at[i].tier;
    return NULL;
}

static bool count_by_database(void *context, const struct item *read, struct error *err) {
    (void)err;
    struct traffic_forecast *forecast = context;
    if (tier_of(forecast->sources, read->key) != NULL) {
        uint32_t *reads = number_map_at(&forecast->by_database, read->any);
        *reads += *reads < UINT32_MAX;
    }
    return true;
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

static void count_unserved(struct traffic_forecast *forecast, struct slice name) {
    const struct tier *tier = tier_of(forecast->sources, name);
    struct slice key = name; /* its copies all belong to its shard */
    forecast->plan_reads += tier != NULL;
    if (tier != NULL && key_copy_split(&key, tier->copies, &(uint64_t){0}) &&
        !shard_owns(forecast->session->options->shard, key))
        forecast->of_other_shards++;
    else
        *(uint64_t *)patterns_add(&forecast->unserved, name) += tier != NULL;
}

static bool count_read(void *context, const struct item *read, struct error *err) {
    (void)err;
    struct traffic_forecast *forecast = context;
    const uint32_t writer = number_map_get(&forecast->writers, slice_hash(read->key, 0));
    forecast->reads++;
    if (read->any != forecast->database) {
        forecast->of_other_databases++;
    } else if (writer != 0) {
        forecast->plan_reads++;
        forecast->served++;
        forecast->by_markers += writer & IS_MARKER;
        forecast->served_after_step[(writer >> STEP_SHIFT) - 1]++;
        forecast->served_by_tier[writer >> TIER_SHIFT & TIER_MASK]++;
    } else if (is_filter(forecast->session, read->key)) {
        forecast->by_filters++;
    } else {
        count_unserved(forecast, read->key);
    }
    return true;
}

bool traffic_finish(struct traffic_forecast *forecast, const struct sources *sources,
                    struct error *err) {
    if (forecast == NULL)
        return true;
    struct session *session = forecast->session;
    struct arena *arena = &session->result->arena;
    forecast->sources = sources;
    forecast->served_after_step =
        arena_allocate(arena, session->plan->rollout.count, sizeof(uint64_t));
    forecast->served_by_tier = arena_allocate(arena, sources->count, sizeof(uint64_t));
    if (!items_visit(&forecast->capture, &session->loop, count_by_database, forecast, err))
        return false;
    forecast->database = choose_database(session, &forecast->by_database);
    if (!items_visit(&forecast->capture, &session->loop, count_read, forecast, err))
        return false;
    for (size_t i = 1; i < session->plan->rollout.count; i++)
        forecast->served_after_step[i] += forecast->served_after_step[i - 1];
    const struct pattern *cold = patterns_list(&forecast->unserved, arena, &forecast->cold_count);
    forecast->cold_count = MIN(forecast->cold_count, COLD_PATTERNS_KEPT);
    for (size_t i = 0; i < forecast->cold_count; i++)
        forecast->cold[i] =
            (struct cold_pattern){cold[i].glob, cold[i].count, *(uint64_t *)cold[i].payload};
    if (forecast->by_database.count == 0)
        session_warn(session, "no read in the capture fits a tier's key; compare the plan's keys "
                              "with the patterns that are left cold");
    ((struct rollout_result *)session->result->own)->forecast = forecast;
    return true;
}

void traffic_close(struct traffic_forecast *forecast) {
    if (forecast == NULL)
        return;
    spool_free(&forecast->capture);
    number_map_free(&forecast->writers);
    number_map_free(&forecast->by_database);
    patterns_free(&forecast->unserved, NULL);
}

static double share_of(uint64_t part, uint64_t whole) {
    return whole > 0 ? (double)part / (double)whole : (double)NAN;
}

static json_t *served_json(const struct traffic_forecast *forecast, uint64_t served) {
    return JSON_OBJECT(PAIR("served", served),
                       PAIR("share_of_all_reads", share_of(served, forecast->reads)),
                       PAIR("share_of_plan_reads", share_of(served, forecast->plan_reads)));
}

static void add_to_each(json_t *list, const struct traffic_forecast *forecast,
                        const uint64_t *served) {
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_set_new(json_array_get(list, i), "forecast", served_json(forecast, served[i]));
}

void traffic_add_json(json_t *root, const struct rollout_result *own) {
    const struct traffic_forecast *forecast = own->forecast;
    if (forecast == NULL)
        return;
    add_to_each(json_object_get(root, "steps"), forecast, forecast->served_after_step);
    add_to_each(json_object_get(root, "tiers"), forecast, forecast->served_by_tier);
    json_t *patterns = json_array();
    FOR_EACH (cold, forecast->cold, forecast->cold_count)
        JSON_APPEND(patterns, PAIR("pattern", cold->glob), PAIR("reads", cold->reads),
                    PAIR("share_of_all_reads", share_of(cold->reads, forecast->reads)),
                    PAIR("plan_reads", cold->plan_reads));
    json_t *whole = JSON_ADD(
        served_json(forecast, forecast->served), PAIR("database", forecast->database),
        PAIR("reads", forecast->reads), PAIR("plan_reads", forecast->plan_reads),
        PAIR("marker_reads", forecast->by_markers), PAIR("filter_reads", forecast->by_filters),
        PAIR("other_database_reads", forecast->of_other_databases),
        PAIR("other_shard_reads", forecast->of_other_shards), PAIR("cold_patterns", patterns));
    JSON_ADD(root, PAIR("forecast", whole));
}

static void add_served_row(struct table *table, const struct traffic_forecast *forecast,
                           const char *name, uint64_t served) {
    TABLE_ROW(
        table, name, show_count(served).text, show_share(share_of(served, forecast->reads)).text,
        forecast->plan_reads > 0 ? show_share(share_of(served, forecast->plan_reads)).text : "-");
}

static void print_cold_patterns(FILE *out, const struct traffic_forecast *forecast) {
    struct table table = TABLE("lrrl", "left cold", "reads", "of all reads", "why");
    FOR_EACH (cold, forecast->cold, forecast->cold_count)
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

void traffic_print(FILE *out, const struct rollout_result *own, const struct result *result) {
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
    struct table table = TABLE("lrrr", "would serve", "reads", "of all reads", "of the plan's");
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
