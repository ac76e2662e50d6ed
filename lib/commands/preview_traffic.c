#include "commands/preview_traffic.h"

#include "key/name.h"
#include "key/patterns.h"
#include "session/capture.h"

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

bool traffic_replay_open(struct traffic_replay *replay, struct session *session,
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

void traffic_replay_follow(struct traffic_replay *replay, struct dry_run *dry_run) {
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

bool traffic_replay_finish(struct traffic_replay *replay, const struct sources *sources,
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

void traffic_replay_close(struct traffic_replay *replay) {
    spool_free(&replay->reads);
    number_map_free(&replay->writers);
}
