#include "source/copy_origin.h"

#include "base/key_set.h"
#include "protocol/info.h"
#include "protocol/resp.h"

#include <inttypes.h>

/* What a client's primaries say about themselves. */
struct identity {
    struct key_set run_ids, histories; /* a replica has the replication ID of its primary */
    bool is_unknown;
};

struct kinship {
    bool shares_server, shares_data;
};

/* Adds each primary to `own`, and looks for it in `other`. */
static bool identify(struct redis *redis, struct identity *own, const struct identity *other,
                     struct kinship *kinship, struct error *err) {
    struct redis_node *node;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        RESP(redis_command(redis), LITERAL("INFO"));
        reply *answer =
            redis_call(redis, (struct request){.node = node, .expected_error = ""}, err);
        if (answer == NULL)
            return false;
        const struct slice run_id = info_value(reply_text(answer), "run_id"),
                           history = info_value(reply_text(answer), "master_replid");
        own->is_unknown |= run_id.length == 0;
        if (run_id.length > 0) {
            key_set_add(&own->run_ids, run_id, 0);
            kinship->shares_server |= key_set_has(&other->run_ids, run_id, 0);
        }
        if (history.length > 0) {
            key_set_add(&own->histories, history, 0);
            kinship->shares_data |= key_set_has(&other->histories, history, 0);
        }
        reply_free(answer);
    }
    return true;
}

static bool call_about(struct redis *redis, struct slice key, long long *number,
                       struct error *err) {
    reply *answer = redis_call(redis, (struct request){.key = key}, err);
    const bool is_answered = answer != NULL;
    *number = reply_number(answer);
    reply_free(answer);
    return is_answered;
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
    struct identity *target = allocate(2, sizeof *target), *source = target + 1;
    struct kinship kinship = {
        .shares_server = address_equal(&origin->settings.url.address, &settings->url.address)};
    target->is_unknown = settings->proxy;
    bool ok = (settings->proxy || identify(session->redis, target, source, &kinship, err)) &&
              identify(origin->redis, source, target, &kinship, err);
    bool is_same = (kinship.shares_server || kinship.shares_data) &&
                   origin->settings.url.database == settings->url.database;
    if (ok && !is_same && (target->is_unknown || source->is_unknown)) {
        if (settings->writes)
            ok = shows_our_key(origin->redis, session->redis, &is_same, err);
        else
            session_skip_check(session, "that copy.from is not the target, which needs INFO");
    }
    origin->shares_server = kinship.shares_server;
    for (struct identity *identity = target; identity <= source; identity++) {
        key_set_free(&identity->run_ids);
        key_set_free(&identity->histories);
    }
    free(target);
    if (!ok || !is_same)
        return ok;
    error_set(err, ERROR_PLAN, "copy.from is the target itself, or one replicates the other");
    return failure_hint(err, "name the old Redis in copy.from, and the new one in redis.url");
}

bool copy_origin_open(struct origin_redis *origin, struct session *session, const struct tier *tier,
                      struct arena *arena, struct error *err) {
    if (origin->redis != NULL)
        return true;
    struct redis_settings *settings = &origin->settings;
    *settings = (struct redis_settings){.timeout = session->plan->redis.timeout,
                                        .retry_timeout = session->plan->retry.timeout};
    const char *url;
    if (!setting_get(&tier->copy.from, &url, err))
        return false;
    if (!redis_url_parse(&settings->url, url, arena, err) ||
        !session_read_tls(&tier->copy.tls, settings, err) ||
        (origin->redis = redis_open(settings, &session->loop, err)) == NULL) {
        error_prefix(err, "copy.from");
        return tier_failure(tier, (struct place){0}, err);
    }
    return session->redis == NULL || refuse_target(origin, session, err) ||
           tier_failure(tier, tier->copy.from.place, err);
}

bool copy_origin_check_intact(struct origin_redis *origin, const struct tier *tier,
                              struct error *err) {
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
    return tier_failure(tier, (struct place){0}, err);
}

void copy_origin_close(struct origin_redis *origin) {
    redis_close(origin->redis);
    origin->redis = NULL;
}
