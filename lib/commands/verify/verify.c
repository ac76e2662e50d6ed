/* `verify`: compares Redis with PostgreSQL, or with the source of a copy tier. */
#include "commands/verify/verify.h"
#include "bloom/build.h"
#include "commands/commands.h"
#include "compare/key.h"
#include "write/changed.h"
#include "write/repeatable.h"

enum { USUAL_REQUESTS = 100 }; /* of each request tier, without --sample */
enum { FINDINGS_NAMED = 10 };  /* of each kind, in each tier */

enum { FIELDS_PRINTED = 5 }; /* of each key */

struct verify_result {
    json_t *differences;
    struct names sentences[NOTES_KEPT]; /* that are printed below each finding */
};

struct verifier {
    struct session *session;
    struct transfer transfer;
    struct copy_check copies;
    struct request_check requests;
    struct changes values; /* the keys whose values are being read */
    struct page suspects;  /* the names that differ, on the first look */
    struct buffer name;
    struct arena decoded; /* for one reply at a time */
};

static struct verifier *verifier_of(const struct tier_progress *progress) {
    return progress->transfer->sink.context;
}

/* Counts a finding. Returns whether it is among the first few, which the report names. */
static bool find(const struct tier_progress *progress, enum count finding, struct slice key,
                 const char *words) {
    struct result *result = progress->transfer->session->result;
    const size_t named = result->findings.count;
    struct verifier *verifier = verifier_of(progress);
    if (finding == COUNT_DIFFERENT && progress->transfer == &verifier->transfer &&
        verifier->suspects.count < MOST_SUSPECTS)
        page_add(&verifier->suspects, &(struct item){.key = key, .tier_index = progress->index});
    progress->result->failed = true;
    if (++progress->result->tally.counts[finding] <= FINDINGS_NAMED)
        result_note(result, &result->findings,
                    arena_printf(&result->arena, "%s %s",
                                 show_quoted(key_masked(key, &result->arena)).text, words));
    return result->findings.count > named;
}

/* Keeps the fields for the report, to go with the result's last finding. */
static void keep_fields(const struct tier_progress *progress, struct slice key,
                        const struct difference *found) {
    const struct session *session = progress->transfer->session;
    const enum cells cells = session->options->values ? CELLS_SHOWN : CELLS_HIDDEN;
    struct verify_result *own = session->result->own;
    struct arena *arena = &session->result->arena;
    struct names lines = {0};
    json_t *fields = json_array();
    FOR_EACH (field, found->fields, found->count) {
        JSON_APPEND(fields, PAIR("path", cells == CELLS_SHOWN ? field->path : field->field_path),
                    PAIR("kind", difference_kind_name(field->kind)),
                    PAIR("redis", difference_show(field->app, cells, arena)),
                    PAIR("plan", difference_show(field->plan, cells, arena)));
        if (lines.count < FIELDS_PRINTED)
            names_add(&lines, difference_describe(field, cells, arena), arena);
    }
    const uint64_t more = found->total - lines.count;
    if (more > 0)
        names_printf(&lines, arena, "and %s", show_counted(more, "more field").text);
    own->sentences[session->result->findings.count - 1] = lines;
    JSON_APPEND(own->differences, PAIR("tier", progress->result->name),
                PAIR("key", key_masked(key, arena)), PAIR("fields", fields),
                PAIR("field_count", found->total));
}

/* For a key that exists. A value that does not match its row, or has none, becomes a finding. */
static bool matches_row(const struct tier_progress *progress, struct item item,
                        const reply *answer) {
    struct verifier *verifier = verifier_of(progress);
    const bool is_exact = verifier->session->options->exact;
    /* The second look has sources of its own, which were not inspected. */
    const struct source *source = verifier->transfer.tiers[progress->index].source;
    struct arena *arena = &verifier->decoded;
    arena_clear(arena);
    const struct key_verdict verdict =
        judge_key(source, stored_value_of_reply(source->tier->value.type, item.key, answer, arena),
                  &item, is_exact ? EVERY_FIELD_COUNTS : SOME_MAY_DIFFER, arena);
    if (!reply_is_error(answer) &&
        verdict.agreement >= (is_exact ? AGREES_EXACTLY : AGREES_WHEN_READ))
        return true;
    const char *words =
        item.kind == ITEM_MISSING ? "holds a value, but has no row" : "is different from its row";
    if (find(progress, COUNT_DIFFERENT, item.key, words) && verdict.difference.count > 0)
        keep_fields(progress, item.key, &verdict.difference);
    return false;
}

static void on_value_without_row(const struct request *request, const reply *answer) {
    const struct tier_progress *progress = request->context;
    if (reply_is_error(answer) || !store_is_absent(progress->source->tier->value.type, answer))
        matches_row(progress, (struct item){ITEM_MISSING, .key = request->key}, answer);
}

/* A marker may have expired, which is fine. A value in its place belongs to a deleted row. */
static void inspect(const struct tier_progress *progress, const struct item *planned,
                    struct slice key, const reply *answer) {
    const struct tier *tier = progress->source->tier;
    const enum stored_type type = tier->value.type;
    struct item item = *planned;
    item.key = key;
    progress->result->tally.counts[COUNT_REDIS_KEYS] += item.kind != ITEM_MISSING;
    if (reply_is_error(answer))
        find(progress, COUNT_WRONG_TYPE, key, show("is not a %s", stored_type_name(type)).text);
    else if (store_is_absent(type, answer) && item.kind != ITEM_MISSING)
        find(progress, COUNT_ABSENT, key, "is absent");
    else if (!store_is_absent(type, answer) && matches_row(progress, item, answer) &&
             item.kind != ITEM_MISSING && envelope_has_stamp(tier) &&
             !(envelope_stamp(tier, reply_text(answer)) >
               session_time(progress->transfer->session)))
        find(progress, COUNT_ABSENT, key, "is past its logical expiry");
}

static void on_ttl(const struct request *request, const reply *answer) {
    if (reply_number(answer) == -1)
        find(request->context, COUNT_NO_TTL, request->key, "has no TTL");
}

static void on_ttl_without_row(const struct request *request, const reply *answer) {
    if (reply_number(answer) != -1 && reply_number(answer) <= LONGEST_NULL_MARKER_MS)
        return;
    const struct tier_progress *progress = request->context;
    struct redis *redis = verifier_of(progress)->session->redis;
    store_add_read(redis_command(redis), progress->source->tier->value.type, request->key);
    redis_push(redis, &(struct request){.key = request->key,
                                        .handler = on_value_without_row,
                                        .context = request->context,
                                        .expected_error = "WRONGTYPE"});
}

/* Waits for the rate limit, and then asks for the TTL of each copy unless `handler` is NULL. */
static bool ask_ttls(struct tier_progress *progress, struct slice key, reply_handler *handler,
                     struct error *err) {
    struct session *session = progress->transfer->session;
    const struct store_call call = {session->redis,
                                    progress->source->tier,
                                    key,
                                    &verifier_of(progress)->name,
                                    {.handler = handler, .context = progress}};
    return session_pace(session, &session->key_pacer, tier_copies(call.tier), err) &&
           (handler == NULL || store_ttl(&call, err));
}

/* For a key that has no row, in a tier without markers. */
static bool check_gone(struct tier_progress *progress, struct slice key, struct error *err) {
    return shares_keys_with_skipped_tier(progress) ||
           ask_ttls(progress, key, on_ttl_without_row, err);
}

static bool end_tier(void *context, struct tier_progress *progress, struct error *err) {
    struct verifier *verifier = context;
    return copy_check_flush(&verifier->copies, err) &&
           request_check_end(&verifier->requests, err) && changes_flush(&verifier->values, err) &&
           (progress->transfer != &verifier->transfer || !progress_lacks_constant_key(progress) ||
            check_gone(progress, progress->source->tier->key.literals[0], err));
}

static bool take(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    struct verifier *verifier = context;
    const struct tier *tier = progress->source->tier;
    const bool is_marker = item->kind == ITEM_MISSING;
    if (tier->can.asks_application)
        return request_check_add(&verifier->requests, progress, item->key, err);
    if (tier->can.has_own_types)
        return copy_check_add(&verifier->copies, progress, item, err);
    if (is_marker && tier->missing.bytes.data == NULL)
        return check_gone(progress, item->key, err);
    const bool expires =
        is_marker || !tier->logical_expiry.enabled || !isinf(tier->logical_expiry.grace);
    progress->result->tally.counts[is_marker ? COUNT_MARKERS : COUNT_WRITTEN]++;
    return ask_ttls(progress, item->key, expires ? on_ttl : NULL, err) &&
           changes_add(&verifier->values, progress, item, err);
}

static bool judge_bad_row(struct tier_progress *progress, const struct item *item,
                          struct error *err) {
    if (item_is_conflict(item))
        find(progress, COUNT_DIFFERENT, item->key, "has two rows with different values");
    else
        session_skip_check(progress->transfer->session,
                           "the keys of bad rows, which may hold old values");
    return warn_of_bad_row(progress, item, err);
}

/* Tiers get equal parts of the sample, so that a small hot tier is still checked. What one tier
 * cannot use goes to the others. */
static bool share_out_sample(struct transfer *transfer, uint64_t sample, struct error *err) {
    uint64_t total;
    /* An estimate of a split tier's size would not give each row the same chance. */
    FOR_EACH (progress, transfer->tiers, transfer->tier_count)
        if (progress->source->sample != NULL && !source_count(progress->source, err))
            return false;
    if (!transfer_count(transfer, &total, err))
        return false;
    for (size_t i = 0; i < transfer->tier_count; i++)
        transfer->tiers[i].sample = 0;
    for (uint64_t left = MIN(sample, total); left > 0;) {
        const uint64_t equal_part = MAX(left / MAX(transfer->tier_count, 1), 1);
        FOR_EACH (progress, transfer->tiers, transfer->tier_count) {
            const uint64_t part =
                MIN(MIN(equal_part, left), progress->source->count - progress->sample);
            progress->sample += part;
            left -= part;
        }
    }
    return true;
}

static bool judge(const struct result *result, const char *origin, struct error *err) {
    const struct tally totals = result_totals(result);
    const uint64_t *counts = totals.counts;
    if (result->findings.count == 0)
        return true;
    if (counts[COUNT_ABSENT] + counts[COUNT_DIFFERENT] + counts[COUNT_WRONG_TYPE] +
            counts[COUNT_NO_TTL] ==
        0)
        return failure(err, ERROR_BLOCKED, "%s", result->findings.at[0]);
    error_set(err, ERROR_BLOCKED,
              "Redis does not match %s: %s absent, %s different, %s of the wrong type, %s "
              "with no TTL",
              origin, show_count(counts[COUNT_ABSENT]).text,
              show_count(counts[COUNT_DIFFERENT]).text, show_count(counts[COUNT_WRONG_TYPE]).text,
              show_count(counts[COUNT_NO_TTL]).text);
    return failure_hint(err, "for example, %s", result->findings.at[0]);
}

/* Fails with ERROR_BLOCKED on any finding. */
static bool command_verify(struct session *session, struct error *err) {
    SCOPED(sources) sources = {0};
    SCOPED(bloom_filters) filters = {0};
    struct verifier verifier = {.session = session,
                                .copies.find = find,
                                .values = {.session = session, .inspect = inspect}};
    const uint64_t sample = session->options->sample;
    struct verify_result *own = session->result->own;
    own->differences = json_array();
    bool ok = session_open_redis(session, REDIS_READS, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              bloom_filters_open(&filters, session, err);
    for (size_t i = 0; i < sources.count; i++)
        sources.at[i].needs_content = true;
    ok = ok && repeatable_inspect_all(&sources, err);
    if (ok) {
        transfer_open(&verifier.transfer, session, &sources, session->result->tiers,
                      (struct sink){.takes_missing = true,
                                    .judge_bad_row = judge_bad_row,
                                    .judge_tier = refuse_empty,
                                    .take = take,
                                    .end_tier = end_tier,
                                    .context = &verifier,
                                    .label = "verifying"});
        FOR_EACH (progress, verifier.transfer.tiers, sources.count)
            if (progress->source->tier->can.asks_application)
                progress->sample = USUAL_REQUESTS;
        ok = (sample == 0 || share_out_sample(&verifier.transfer, sample, err)) &&
             transfer_until(&verifier.transfer, 100, err) && redis_drain(session->redis, err) &&
             verify_excuse_traffic(&verifier.transfer, &sources, &verifier.suspects, err);
        if (session->result->findings.count == 0) {
            json_array_clear(own->differences);
            memset(own->sentences, 0, sizeof own->sentences);
        }
        for (size_t i = 0; ok && i < filters.count; i++)
            ok = bloom_verify(&filters.at[i], err);
        ok = ok && judge(session->result, session->pg != NULL ? "PostgreSQL" : "its source", err);
    }
    session_settle(session);
    key_reader_close(verifier.copies.reader);
    request_check_free(&verifier.requests);
    transfer_close(&verifier.transfer);
    page_free(&verifier.suspects);
    changes_free(&verifier.values);
    arena_free(&verifier.decoded);
    buffer_free(&verifier.name);
    return ok;
}

static const struct count_name count_names[] = {
    {"checked", COUNT_WRITTEN, SHOW_ALWAYS},
    {"absent", COUNT_ABSENT, SHOW_ALWAYS},
    {"different", COUNT_DIFFERENT, SHOW_ALWAYS},
    {"wrong_type", COUNT_WRONG_TYPE, SHOW_ALWAYS},
    {"no_ttl", COUNT_NO_TTL, SHOW_ALWAYS},
    {"missing", COUNT_MISSING, SHOW_UNLESS_ZERO},
    {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
    {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
    {0},
};

static void add_json(json_t *root, const struct result *result) {
    tiers_add_json(root, result, count_names);
    json_object_set(root, "differences", ((struct verify_result *)result->own)->differences);
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const uint64_t checked = result_totals(result).counts[COUNT_WRITTEN];
    if (checked == 0 && report->error != NULL && result->findings.count == 0)
        return;
    print_headline(out, report, "checked %s", show_counted(checked, "key").text);
    tiers_print(out, result, count_names);
    for (size_t i = 0; i < result->findings.count; i++) {
        const struct names *lines = &((struct verify_result *)result->own)->sentences[i];
        fputs(i == 0 ? "\n" : "", out);
        print_line(out, "  %s", result->findings.at[i]);
        FOR_EACH (line, lines->at, lines->count)
            print_line(out, "    %s", *line);
    }
}

static void verify_result_free(void *own) {
    json_decref(((struct verify_result *)own)->differences);
}

const struct command_ops verify_ops = {
    .perform = command_verify,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct verify_result),
    .free_result = verify_result_free,
};
