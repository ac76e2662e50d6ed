#include "request/filled_keys.h"

#include "expiry.lua.h"
#include "source/request.h"
#include "store/keyspace_scan.h"
#include "value/recognition.h"

enum { LIKELY_VALUE_BYTES = 64 << 10, SCANNED_A_SECOND = 300000, SCANNED_AT_ONCE = 1000 };

/* Where a key's expiry may go. */
enum leeway { STAYS, EARLIER, EITHER_WAY };

/* A pattern's keys. Those that match are known by name, and the others only by their number. */
struct pattern_growth {
    uint64_t before, scan, in_scan, matching;
};

static void merge_growth(void *into, void *from) {
    struct pattern_growth *sum = into;
    const struct pattern_growth *part = from;
    sum->before += part->before;
    sum->matching += part->matching;
    sum->in_scan = (sum->scan >= part->scan ? sum->in_scan : 0) +
                   (part->scan >= sum->scan ? part->in_scan : 0);
    sum->scan = MAX(sum->scan, part->scan);
}

/* Queues a command whose only argument is the key of `earlier`, for a key that may change its type.
 */
static void ask_next(const struct request *earlier, const char *verb, reply_handler *handler,
                     uint64_t tag) {
    const struct filled_keys *filled = earlier->context;
    redis_push(filled->session->redis,
               &(struct request){earlier->key, NULL, handler, earlier->context, tag,
                                 .expected_error = "WRONGTYPE", .verb = verb});
}

static void on_spread(const struct request *request, const reply *answer) {
    const struct filled_keys *filled = request->context;
    redis_note_read(filled->session->redis, true);
    filled->progress->result->requests.spread += reply_number(answer) == 1;
}

static void spread(struct filled_keys *filled, struct slice key, uint64_t left_ms,
                   enum leeway leeway) {
    const bool may_lengthen = leeway == EITHER_WAY;
    struct tier_result *result = filled->progress->result;
    struct session *session = filled->session;
    const struct ttl_rule *rule = &filled->progress->source->tier->ttl;
    const double now = session_time(session), before = now + (double)left_ms / 1000;
    const int64_t second =
        leeway == STAYS ? 0 : spreader_next(&filled->spreader, before, may_lengthen, now);
    const double at = second > 0 ? (double)second + 0.5 : before;
    const struct expiry expiry = {(int64_t)ceil(at - now), .at_ms = (int64_t)(at * 1000)};
    const uint32_t load = ++*number_map_at(filled->ledger, (uint64_t)at);
    filled->misplaced +=
        at < (double)rule->hold_until ||
        (leeway != STAYS && ((filled->spreader.limit > 0 && load > filled->spreader.limit) ||
                             (second == 0 && rule->avoid.count > 0)));
    tier_result_note_ttl(result, expiry.ttl);
    expired_note(filled->lapses, &expiry);
    coverage_note(filled->coverage, filled->progress->index, key, at);
    if (second == 0)
        return;
    EVAL(session->redis, SPREAD_SCRIPT, key, DECIMAL(left_ms), DECIMAL((uint64_t)expiry.at_ms),
         slice_of(may_lengthen ? "1" : "0"),
         slice_of(session->options->shard.count > 1 ? "1" : "0"));
    redis_push(session->redis, &(struct request){key, .handler = on_spread, .context = filled});
}

static void on_value(const struct request *request, const reply *answer) {
    struct filled_keys *filled = request->context;
    struct session *session = filled->session;
    const double now = session_time(session);
    redis_note_read(session->redis, !reply_is_nil(answer));
    spread(filled, request->key, request->tag,
           value_has_own_expiry(reply_text(answer), now, now + (double)request->tag / 1000)
               ? EARLIER
               : EITHER_WAY);
}

static void on_ttl(const struct request *request, const reply *answer) {
    const struct slice key = request->key;
    struct filled_keys *filled = request->context;
    struct session *session = filled->session;
    const long long left = reply_number(answer);
    redis_note_read(session->redis, left != -2);
    filled->progress->result->requests.no_ttl += left == -1;
    filled->longest_ttl = fmax(filled->longest_ttl, left == -1 ? NEVER : (double)left / 1000);
    if (left == -1)
        coverage_note(filled->coverage, filled->progress->index, key, UINT32_MAX);
    if (left <= 0)
        return;
    if (request->tag || filled->is_indexed ||
        session_time(session) + (double)left / 1000 >=
            (double)filled->progress->source->tier->ttl.hold_until) {
        spread(filled, key, (uint64_t)left, request->tag ? STAYS : EARLIER);
        return;
    }
    ask_next(request, "GET", on_value, (uint64_t)left);
}

/* A set often lists the keys to delete when a row changes, as django-cacheops' do. If it expired
 * before them, they would go stale. So a set is never shortened, and its keys never lengthened. */
static void on_type(const struct request *request, const reply *answer) {
    const struct filled_keys *filled = request->context;
    redis_note_read(filled->session->redis, !slice_is_among(reply_text(answer), "none"));
    ask_next(request, "PTTL", on_ttl, slice_is_among(reply_text(answer), "set"));
}

static void on_member(const struct request *request, const reply *answer) {
    struct filled_keys *filled = request->context;
    redis_note_read(filled->session->redis, !reply_is_nil(answer));
    filled->is_indexed |=
        !reply_is_nil(answer) && request_fills(filled->progress->source->tier, reply_text(answer));
}

static void on_set_ttl(const struct request *request, const reply *answer) {
    const struct filled_keys *filled = request->context;
    redis_note_read(filled->session->redis, reply_number(answer) != -2);
    if (reply_number(answer) > 0)
        ask_next(request, "SRANDMEMBER", on_member, 0);
}

static bool visit_set(void *context, struct slice key, struct error *err) {
    const struct filled_keys *filled = context;
    struct redis *redis = filled->session->redis;
    return redis_send(
        redis, &(struct request){key, .verb = "PTTL", .handler = on_set_ttl, .context = context},
        err);
}

static void note_secret_words(struct buffer *secrets, const char *sent) {
    enum { SHORTEST_SECRET = 8 };
    for (size_t length; sent != NULL && *sent != '\0'; sent += MAX(length, 1)) {
        length = strcspn(sent, " \n=;,&");
        if (length >= SHORTEST_SECRET)
            parts_join(&(struct slice){sent, length}, 1, secrets);
    }
}

static void note_secret_headers(struct buffer *secrets, const struct params *headers) {
    FOR_EACH (header, headers->at, headers->count)
        if (strcasecmp(header->name, "Host") != 0)
            note_secret_words(secrets, header->value.text);
}

/* The application may name its keys after what it was sent. */
static void note_secrets(struct buffer *secrets, const struct request_rule *rule) {
    note_secret_words(secrets, rule->secret_query);
    note_secret_headers(secrets, &rule->headers);
    FOR_EACH (variant, rule->variants.at, rule->variants.count)
        note_secret_headers(secrets, variant);
}

/* Each secret becomes an e-mail address, which no pattern shows. */
static struct pattern_growth *growth_of(struct filled_keys *filled, struct slice key) {
    buffer_set(&filled->name, key);
    FOR_EACH_PART (secret, buffer_slice(&filled->secrets), '\0')
        text_replace(&filled->name, secret, LITERAL("a@example.com"));
    return patterns_add(&filled->patterns, buffer_slice(&filled->name));
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct filled_keys *filled = context;
    struct tier_result *result = filled->progress->result;
    const struct tier *tier = filled->progress->source->tier;
    struct session *session = filled->session;
    if (++filled->visited % SCANNED_AT_ONCE == 0 &&
        !session_pace(session, &filled->pacer, SCANNED_AT_ONCE, err))
        return false;
    struct pattern_growth *growth = growth_of(filled, key);
    if (!request_fills(tier, key)) {
        growth->before += filled->scans == 1;
        growth->in_scan = (growth->scan == filled->scans ? growth->in_scan : 0) + 1;
        growth->scan = filled->scans;
        return true;
    }
    filled->present++;
    if (!key_set_add(&filled->known, key, 0) || filled->scans == 1)
        return true;
    growth->matching++;
    result->requests.appeared++;
    if (filled->ledger == NULL)
        return true;
    result->tally.counts[COUNT_REDIS_KEYS]++;
    const bool may_read = (double)tier->ttl.hold_until > session_time(session);
    return redis_send(session->redis,
                      &(struct request){key, .verb = "TYPE", .handler = on_type, .context = filled,
                                        .reply_bytes = may_read ? LIKELY_VALUE_BYTES : 0},
                      err);
}

static void report_patterns(struct filled_keys *filled) {
    struct request_result *result = &filled->progress->result->requests;
    SCOPED(arena) arena = {0};
    size_t count;
    struct pattern *list = patterns_list(&filled->patterns, &arena, &count);
    FOR_EACH (pattern, list, count) {
        const struct pattern_growth *growth = pattern->payload;
        const uint64_t now = growth->scan == filled->scans ? growth->in_scan : 0;
        pattern->count = growth->matching + now - MIN(now, growth->before);
    }
    patterns_sort(list, count);
    result->pattern_count = 0;
    for (size_t i = 0; i < MIN(count, GROWN_PATTERNS_KEPT) && list[i].count > 0; i++)
        result->patterns[result->pattern_count++] = (struct grown_pattern){
            show("%.*s", (int)list[i].glob.length, list[i].glob.data), list[i].count,
            ((const struct pattern_growth *)list[i].payload)->matching > 0};
}

bool filled_keys_scan(struct filled_keys *filled, struct error *err) {
    struct session *session = filled->session = filled->progress->transfer->session;
    const struct tier *tier = filled->progress->source->tier;
    if (session->redis_settings.proxy)
        return true;
    if (filled->scans++ == 0) {
        filled->pacer.rate = SCANNED_A_SECOND;
        note_secrets(&filled->secrets, &tier->request);
        filled->patterns = (struct patterns){sizeof(struct pattern_growth), .merge = merge_growth};
        filled->spreader = spreader_create(&tier->ttl, session->options->shard, filled->ledger,
                                           &session->random, session_time(session));
    }
    filled->present = 0;
    struct keyspace_scan scan = {session,
                                 visit,
                                 filled,
                                 .tolerates_repeats = true,
                                 .other = session->redis,
                                 .may_be_denied = tier->request.match == NULL};
    struct keyspace_scan sets = scan;
    sets.visit = visit_set;
    sets.type = "set";
    const bool may_lengthen = filled->scans > 1 && filled->ledger != NULL &&
                              tier->request.match != NULL && !filled->is_indexed &&
                              (double)tier->ttl.hold_until > session_time(session);
    if ((may_lengthen && !keyspace_scan_run(&sets, err)) || !keyspace_scan_run(&scan, err))
        return false;
    if (filled->scans > 1)
        report_patterns(filled);
    return true;
}

void filled_keys_free(struct filled_keys *filled) {
    key_set_free(&filled->known);
    buffer_free(&filled->secrets);
    buffer_free(&filled->name);
    patterns_free(&filled->patterns, NULL);
    spreader_free(&filled->spreader);
}
