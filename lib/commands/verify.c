#include "commands/verify.h"

#include "bloom/verify.h"
#include "store/store.h"
#include "transfer/judges.h"
#include "value/digest.h"

/* Replies wait in Redis's memory until we take them, so only so much is asked for at once. */
enum { REPLY_BYTES = 4 << 20, FINDINGS_NAMED = 10 };
/* Applications cache "no such row" too, and give that a short TTL. */
static const long long LONGEST_NULL_MARKER_MS = 300000;

struct verifier {
    struct session *session;
    struct transfer transfer;
    size_t asked_bytes, value_bytes; /* since the last drain; of the key that is being read */
    struct buffer name, scratch;
};

static struct verifier *verifier_of(const struct flow *flow) {
    return flow->transfer->sink.context;
}

static void find(const struct flow *flow, enum count finding, struct slice key, const char *words) {
    struct result *result = flow->transfer->session->result;
    flow->result->failed = true;
    if (++flow->result->tally.counts[finding] <= FINDINGS_NAMED)
        result_note(result, &result->findings,
                    arena_printf(&result->arena, "%s %s", show_quoted(key).text, words));
}

static uint64_t digest_reply(enum stored_type type, const reply *answer) {
    const size_t count = reply_count(answer);
    struct slice *words = allocate(count, sizeof *words);
    for (size_t i = 0; i < count;
         i++) /* ZRANGE gives member and score, and ZADD takes the reverse */
        words[i] = reply_text(reply_at(answer, type == STORED_ZSET ? i ^ 1 : i));
    const uint64_t digest = digest_words(type, words, count);
    free(words);
    return digest;
}

static void on_value(void *context, uint64_t expected, struct slice key, const reply *answer) {
    const struct flow *flow = context;
    const struct tier *tier = flow->source->tier;
    struct session *session = flow->transfer->session;
    const enum stored_type type = tier->value.type;
    const bool has_stamp = envelope_has_stamp(tier);
    const struct slice text =
        has_stamp ? envelope_unwrap(tier, reply_text(answer), &verifier_of(flow)->scratch)
                  : reply_text(answer);
    flow->result->tally.counts[COUNT_REDIS_KEYS]++;
    if (reply_is_error(answer))
        find(flow, COUNT_WRONG_TYPE, key, show("is not a %s", stored_type_name(type)).text);
    else if (store_is_absent(type, answer))
        find(flow, COUNT_ABSENT, key, "is absent");
    else if (text.data == NULL ||
             expected != (stored_is_bytes(type) ? slice_hash(text, 0) : digest_reply(type, answer)))
        find(flow, COUNT_DIFFERENT, key, "is different from its row");
    else if (has_stamp && !(envelope_stamp(tier, reply_text(answer)) > session_time(session)))
        find(flow, COUNT_ABSENT, key, "is past its logical expiry");
}

/* A marker may have expired, which is fine. A value in its place belongs to a deleted row. */
static void on_marker(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    const struct flow *flow = context;
    if (reply_is_error(answer))
        find(flow, COUNT_WRONG_TYPE, key,
             show("is not a %s", stored_type_name(flow->source->tier->value.type)).text);
    else if (!reply_is_nil(answer) && !envelope_is_marker(flow->source->tier, reply_text(answer),
                                                          &verifier_of(flow)->scratch))
        find(flow, COUNT_DIFFERENT, key, "holds a value, but has no row");
}

static void on_ttl(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    if (reply_number(answer) == -1)
        find(context, COUNT_NO_TTL, key, "has no TTL");
}

static void on_ttl_without_row(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    if (reply_number(answer) == -1 || reply_number(answer) > LONGEST_NULL_MARKER_MS)
        find(context, COUNT_DIFFERENT, key, "holds a value, but has no row");
}

/* With --tier, a tier that was left out may have the row. */
static bool is_shared_with_other_tier(const struct session *session, const struct tier *tier) {
    for (size_t i = 0; session->options->tiers.count > 0 && i < session->plan->tiers.count; i++) {
        const struct tier *other = &session->plan->tiers.at[i];
        if (!names_select(&session->options->tiers, other->name) &&
            strcmp(other->key.text, tier->key.text) == 0)
            return true;
    }
    return false;
}

static bool pace(void *context, struct slice name, struct error *err) {
    (void)name;
    struct session *session = verifier_of(context)->session;
    return session_pace(session, &session->key_pacer, 1, err);
}

static struct store_call call_for(struct flow *flow, struct slice key, reply_handler *handler) {
    struct verifier *verifier = verifier_of(flow);
    return (struct store_call){verifier->session->redis,
                               flow->source->tier,
                               key,
                               &verifier->name,
                               {.handler = handler, .context = flow},
                               pace};
}

/* For a key that has no row, in a tier without markers. */
static bool check_gone(struct flow *flow, struct slice key, struct error *err) {
    const struct store_call call = call_for(flow, key, on_ttl_without_row);
    return is_shared_with_other_tier(verifier_of(flow)->session, call.tier) ||
           store_ttl(&call, err);
}

/* A constant key is known without its rows, as a listed one is. */
static bool check_constant_key(void *context, struct flow *flow, struct error *err) {
    const struct verifier *verifier = context;
    const struct template *key = &flow->source->tier->key;
    return key->name_count > 0 || flow->has_rows ||
           !shard_owns(verifier->session->options->shard, key->literals[0]) ||
           key_set_has(&verifier->transfer.claims, key->literals[0], 0) ||
           check_gone(flow, key->literals[0], err);
}

static bool before_read(void *context, struct slice name, struct error *err) {
    struct verifier *verifier = verifier_of(context);
    if (verifier->asked_bytes >= REPLY_BYTES) {
        verifier->asked_bytes = 0;
        if (!redis_drain(verifier->session->redis, err))
            return false;
    }
    verifier->asked_bytes += verifier->value_bytes;
    return pace(context, name, err);
}

static bool take(void *context, struct flow *flow, const struct item *item, struct error *err) {
    struct verifier *verifier = context;
    const struct tier *tier = flow->source->tier;
    if (item->kind == ITEM_MISSING && tier->missing.bytes.data == NULL)
        return check_gone(flow, item->key, err);
    const bool is_marker = item->kind == ITEM_MISSING;
    const bool expires =
        is_marker || !tier->logical_expiry.enabled || !isinf(tier->logical_expiry.grace);
    struct store_call ttl = call_for(flow, item->key, on_ttl),
                      read = call_for(flow, item->key, is_marker ? on_marker : on_value);
    ttl.before_copy = NULL; /* the read pays the rate limit for both */
    read.before_copy = before_read;
    read.request.tag = digest_value(tier->value.type, item->value, item->words);
    read.request.expected_error = "WRONGTYPE";
    verifier->value_bytes = item->value.length;
    if ((expires && !store_ttl(&ttl, err)) || !store_read(&read, err))
        return false;
    flow->result->tally.counts[is_marker ? COUNT_MARKERS : COUNT_WRITTEN]++;
    return true;
}

/* Tiers get equal parts, of the sample, so that a small hot tier is still checked. What one tier
 * cannot use goes to the others. */
static bool share_out_sample(struct transfer *transfer, uint64_t sample, struct error *err) {
    uint64_t total;
    if (!transfer_count(transfer, &total, err))
        return false;
    for (size_t i = 0; i < transfer->flow_count; i++)
        transfer->flows[i].sample = 0;
    for (uint64_t left = MIN(sample, total); left > 0;) {
        const uint64_t equal_part = MAX(left / MAX(transfer->flow_count, 1), 1);
        for (struct flow *flow = transfer->flows; flow < transfer->flows + transfer->flow_count;
             flow++) {
            const uint64_t part = MIN(MIN(equal_part, left), flow->source->count - flow->sample);
            flow->sample += part;
            left -= part;
        }
    }
    return true;
}

static bool judge(const struct result *result, struct error *err) {
    const struct tally totals = result_totals(result);
    const uint64_t *counts = totals.counts;
    if (result->findings.count == 0)
        return true;
    if (counts[COUNT_ABSENT] + counts[COUNT_DIFFERENT] + counts[COUNT_WRONG_TYPE] +
            counts[COUNT_NO_TTL] ==
        0)
        return failure(err, ERROR_BLOCKED, "%s", result->findings.at[0]);
    error_set(err, ERROR_BLOCKED,
              "Redis does not match PostgreSQL: %s absent, %s different, %s of the wrong type, %s "
              "with no TTL",
              show_count(counts[COUNT_ABSENT]).text, show_count(counts[COUNT_DIFFERENT]).text,
              show_count(counts[COUNT_WRONG_TYPE]).text, show_count(counts[COUNT_NO_TTL]).text);
    return failure_hint(err, "for example, %s", result->findings.at[0]);
}

bool command_verify(struct session *session, struct error *err) {
    struct sources sources = {0};
    struct bloom_filters filters = {0};
    struct verifier verifier = {.session = session};
    const uint64_t sample = session->options->sample;
    bool ok = session_open_redis(session, REDIS_READS, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              bloom_filters_open(&filters, session, err);
    if (ok) {
        transfer_open(&verifier.transfer, session, &sources, session->result->tiers,
                      (struct sink){.takes_missing = true,
                                    .judge_bad_row = warn_of_bad_row,
                                    .judge_tier = refuse_empty,
                                    .take = take,
                                    .end_tier = check_constant_key,
                                    .context = &verifier,
                                    .label = "verifying"});
        ok = (sample == 0 || share_out_sample(&verifier.transfer, sample, err)) &&
             transfer_until(&verifier.transfer, 100, err) && redis_drain(session->redis, err);
        for (size_t i = 0; ok && i < filters.count; i++)
            ok = bloom_verify(&filters.at[i], err);
        ok = ok && judge(session->result, err);
    }
    session_settle(session);
    transfer_close(&verifier.transfer);
    sources_free(&sources);
    bloom_filters_free(&filters);
    buffer_free(&verifier.name);
    buffer_free(&verifier.scratch);
    return ok;
}
