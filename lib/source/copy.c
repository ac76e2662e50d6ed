/* A copy tier's source: its entries are the names of another Redis's keys, and a lookup reads those
 * keys. */
#include "base/key_set.h"
#include "base/log.h"
#include "protocol/info.h"
#include "protocol/resp.h"
#include "redis/observe.h"
#include "session/session.h"
#include "source/source.h"
#include "store/key_read.h"
#include "store/keyspace_scan.h"

#include <inttypes.h>

/* The Redis that a copy tier reads. */
struct origin_redis {
    struct redis_settings settings;
    struct redis *redis;                /* NULL while it is not connected */
    bool shares_server;                 /* it is another database of the target's server */
    struct losses losses;               /* outlasts the connection */
    bool has_tried_dump, refuses_dumps; /* the target does */
};

struct copy_lookup {
    struct lookup common;
    struct origin_redis *origin;
    struct key_reading reading;
    struct key_reader *reader; /* NULL until the first entry */
};

/* How the primaries of the source and of the target are related. */
struct kinship {
    bool shares_server, shares_data, is_unknown;
};

static bool find_kinship(struct redis *source, struct redis *target, struct kinship *kinship,
                         struct error *err) {
    SCOPED(observation) sources = {0}, targets = {0};
    if (!redis_observe(target, OBSERVE_PRIMARIES, &targets, err) ||
        !redis_observe(source, OBSERVE_PRIMARIES, &sources, err))
        return false;
    FOR_EACH (a, sources.nodes, sources.count) {
        FOR_EACH (b, targets.nodes, targets.count) {
            const bool is_known = a->info.run_id[0] != '\0' && b->info.run_id[0] != '\0';
            kinship->is_unknown |= !is_known;
            kinship->shares_server |= is_known && strcmp(a->info.run_id, b->info.run_id) == 0;
            kinship->shares_data |= a->info.replication_id[0] != '\0' &&
                                    strcmp(a->info.replication_id, b->info.replication_id) == 0;
        }
    }
    return true;
}

static bool call_about(struct redis *redis, struct slice key, long long *number,
                       struct error *err) {
    SCOPED_REPLY *answer = redis_call(redis, (struct request){.key = key}, err);
    *number = reply_number(answer);
    return answer != NULL;
}

/* Where INFO cannot tell, a key of our own is put in the target, and looked for in the source. */
static bool shows_our_key(struct redis *source, struct redis *target, bool *is_same,
                          struct error *err) {
    const struct shown name = show("preheat:probe:%" PRIx64, random_entropy());
    const struct slice key = slice_of(name.text);
    long long ttl, ignored;
    RESP(redis_command(target), LITERAL("SET"), key, LITERAL(""), LITERAL("EX"), LITERAL("60"));
    if (!call_about(target, key, &ignored, err))
        return false;
    RESP(redis_command(source), LITERAL("PTTL"), key);
    if (!call_about(source, key, &ttl, err))
        return false;
    *is_same = ttl != -2;
    RESP(redis_command(target), LITERAL("DEL"), key);
    return call_about(target, key, &ignored, err);
}

static bool refuse_target(struct origin_redis *origin, struct session *session, struct error *err) {
    const struct redis_settings *settings = &session->redis_settings;
    struct kinship kinship = {
        .shares_server = address_equal(&origin->settings.url.address, &settings->url.address)};
    bool ok = find_kinship(origin->redis, session->redis, &kinship, err);
    bool is_same = (kinship.shares_server || kinship.shares_data) &&
                   origin->settings.url.database == settings->url.database;
    if (ok && !is_same && kinship.is_unknown) {
        if (settings->writes)
            ok = shows_our_key(origin->redis, session->redis, &is_same, err);
        else
            session_skip_check(session, "that copy.from is not the target, which needs INFO");
    }
    origin->shares_server = kinship.shares_server;
    if (!ok || !is_same)
        return ok;
    error_set(err, ERROR_PLAN, "copy.from is the target itself, or one replicates the other");
    return failure_hint(err, "name the old Redis in copy.from, and the new one in redis.url");
}

/* Connects, unless it is connected. Fails with ERROR_PLAN if it is the session's own Redis. */
static bool connect_source(struct source *source, struct error *err) {
    struct origin_redis *origin = source->own;
    struct session *session = source->session;
    const struct tier *tier = source->tier;
    if (origin->redis != NULL)
        return true;
    struct redis_settings *settings = &origin->settings;
    *settings = (struct redis_settings){.timeout = session->plan->redis.timeout,
                                        .retry_timeout = session->plan->retry.timeout,
                                        .has_answered = session->has_made_pass};
    const char *url;
    if (!setting_get(&tier->copy.from, &url, err))
        return false;
    if (!redis_url_parse(&settings->url, url, &source->arena, err) ||
        !session_read_tls(&tier->copy.tls, settings, err) ||
        (origin->redis = redis_open(settings, &session->loop, err)) == NULL) {
        error_prefix(err, "copy.from");
        return tier_failure(tier, (struct place){0}, err);
    }
    return session->redis == NULL || refuse_target(origin, session, err) ||
           tier_failure(tier, tier->copy.from.place, err);
}

/* Call it before the first read. Later calls fail with ERROR_BLOCKED if the source may have lost
 * its keys since the one before. */
static bool check_intact(const struct source *source, struct error *err) {
    struct origin_redis *origin = source->own;
    const char *loss;
    if (!losses_look(&origin->losses, origin->redis, &loss, err)) {
        error_prefix(err, "copy.from");
    } else if (loss != NULL) {
        error_set(err, ERROR_BLOCKED, "copy.from: %s during the run, and keys are gone from it",
                  loss);
        error_hint(err, "run again to copy what it holds");
    } else {
        return true;
    }
    return tier_failure(source->tier, (struct place){0}, err);
}

/* Drops every request, as a client that has failed would fail every later wait too. It can be
 * connected again. Returns false. */
static bool hang_up(struct origin_redis *origin) {
    redis_close(origin->redis);
    origin->redis = NULL;
    return false;
}

static bool keep_name(void *context, struct slice key, struct error *err) {
    return source_keep(context, &(struct item){.kind = ITEM_ENTRY, .key = key}, err);
}

static bool keep_hottest(struct source *source, struct keyspace_scan *scan, struct error *err) {
    struct hottest hottest = {.ranking.limit = source->tier->copy.top};
    bool ok =
        hottest_find(&hottest, scan, "without copy.top, every key that matches is copied", err);
    ranking_finish(&hottest.ranking);
    for (size_t i = 0; ok && i < hottest.ranking.count; i++)
        ok = keep_name(source, ranked_key(&hottest.ranking.at[i]), err);
    ranking_free(&hottest.ranking);
    return ok;
}

static bool load(struct source *source, struct error *err) {
    const struct copy_rule *rule = &source->tier->copy;
    struct origin_redis *origin = source->own = arena_allocate(&source->arena, 1, sizeof *origin);
    source->form->may_clash = false;
    bool ok = connect_source(source, err) && check_intact(source, err);
    struct keyspace_scan scan = {source->session,
                                 keep_name,
                                 source,
                                 .tolerates_repeats = ok && !redis_is_cluster(origin->redis),
                                 .other = origin->redis,
                                 .match = rule->match};
    if (ok && !(rule->top > 0 ? keep_hottest(source, &scan, err) : keyspace_scan_run(&scan, err))) {
        error_prefix(err, "copy.from");
        ok = tier_failure(source->tier, (struct place){0}, err);
    }
    source->is_counted = (ok || hang_up(origin)) && spool_park(&source->items, err);
    return source->is_counted;
}

/* With an expiry that has passed, RESTORE checks the dump and loads it, but stores nothing. */
static bool try_dump(struct source *source, struct slice dump, struct error *err) {
    struct origin_redis *origin = source->own;
    struct redis *target = source->session->redis;
    const struct slice key = LITERAL("preheat:probe");
    RESP(redis_command(target), LITERAL("RESTORE"), key, LITERAL("1"), dump, LITERAL("ABSTTL"),
         LITERAL("REPLACE"));
    SCOPED_REPLY *answer =
        redis_call(target, (struct request){.key = key, .expected_error = ""}, err);
    if (answer == NULL)
        return false;
    origin->has_tried_dump = true;
    origin->refuses_dumps = reply_is_error(answer);
    if (reply_is_error(answer)) /* "unknown command" would go on to quote the dump */
        log_line(LOG_INFO, "tier %s: the target refuses RESTORE (%.*s), so keys are copied by type",
                 show_quoted(slice_of(source->tier->name)).text,
                 (int)strcspn(reply_text(answer).data, ","), reply_text(answer).data);
    return true;
}

static bool read_by_type(struct copy_lookup *lookup, struct slice key, struct error *err) {
    struct key_reader *reader = key_reader_open(&lookup->reading);
    const bool ok = (key_reader_add(reader, key, err) && key_reader_flush(reader, err)) ||
                    hang_up(lookup->origin);
    key_reader_close(reader);
    return ok;
}

/* The first dump is tried on the target. If it is refused, those at hand are read again. */
static bool pass_on(void *context, const struct item *item, struct error *err) {
    struct copy_lookup *lookup = context;
    const bool is_dump = item->kind == ITEM_VALUE && copied_of(item).form == COPIED_DUMP;
    if (is_dump && !lookup->origin->has_tried_dump &&
        !try_dump(lookup->common.source, item->value, err))
        return false;
    lookup->reading.takes_dumps &= !lookup->origin->refuses_dumps;
    return is_dump && lookup->origin->refuses_dumps
               ? read_by_type(lookup, item->key, err)
               : lookup->common.handler(lookup->common.context, item, err);
}

static bool vouch_for_absence(void *context, struct error *err) {
    return check_intact(((struct lookup *)context)->source, err);
}

static struct lookup *open_lookup(struct lookup common) {
    const struct source *source = common.source;
    const struct write_rule *write = &source->tier->write;
    struct copy_lookup *lookup = allocate(1, sizeof *lookup);
    const struct redis_settings *target = &source->session->redis_settings;
    *lookup = (struct copy_lookup){common, .origin = source->own};
    /* A dump is of no use where values are compared, or where a script has to make the write. */
    lookup->reading = (struct key_reading){
        source->session,
        .batch = pacer_portion(common.pacers.keys, write->batch),
        .most_bytes = write->max_value_size,
        .takes_dumps = target->writes && !target->proxy && write->existing != EXISTING_KEEP &&
                       !source->needs_content && !lookup->origin->refuses_dumps,
        .digests = write->recheck || source->needs_content,
        .counts_reads = lookup->origin->shares_server,
        .handler = pass_on,
        .vouch_for_absence = vouch_for_absence,
        .context = lookup};
    return &lookup->common;
}

static bool add_entry(struct lookup *opaque, const struct item *entry, struct error *err) {
    struct copy_lookup *lookup = (struct copy_lookup *)opaque;
    if (lookup->reader == NULL) {
        if (!connect_source(lookup->common.source, err))
            return false;
        lookup->reading.redis = lookup->origin->redis;
        lookup->reader = key_reader_open(&lookup->reading);
    }
    return key_reader_add(lookup->reader, entry->key, err) || hang_up(lookup->origin);
}

static bool flush(struct lookup *opaque, struct error *err) {
    const struct copy_lookup *lookup = (struct copy_lookup *)opaque;
    return lookup->reader == NULL || key_reader_flush(lookup->reader, err) ||
           hang_up(lookup->origin);
}

static void close_lookup(struct lookup *opaque) {
    struct copy_lookup *lookup = (struct copy_lookup *)opaque;
    if (lookup->reader != NULL && key_reader_is_busy(lookup->reader))
        hang_up(lookup->origin);
    key_reader_close(lookup->reader);
}

static void close_source(struct source *source) {
    struct origin_redis *origin = source->own;
    if (origin != NULL) {
        hang_up(origin);
        losses_free(&origin->losses);
    }
}

static bool serves(const struct tier *tier) {
    return tier->copy.enabled;
}

const struct source_kind copy_source = {.serves = serves,
                                        .load = load,
                                        .lookup_open = open_lookup,
                                        .lookup_add = add_entry,
                                        .lookup_flush = flush,
                                        .lookup_close = close_lookup,
                                        .close = close_source};
