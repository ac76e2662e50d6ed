#include "report/report.h"

#include "base/log.h"

#include <math.h>

json_t *json_from_bytes(struct slice bytes) {
    SCOPED(buffer) scratch = {0}, escaped = {0};
    bytes = text_without_secrets(bytes, &scratch);
    json_t *string = json_stringn(bytes.length > 0 ? bytes.data : "", bytes.length);
    if (string != NULL)
        return string;
    text_add_printable(&escaped, bytes);
    return json_string(buffer_text(&escaped));
}

json_t *json_from_text(const char *text) {
    return text != NULL ? json_from_bytes(slice_of(text)) : json_null();
}

json_t *json_from_figure(double figure) {
    return isfinite(figure) ? json_real(round(figure * 1e6) / 1e6) : json_null();
}

json_t *json_from_whole(double figure) {
    return isnan(figure) ? json_null() : json_integer(llround(figure));
}

json_t *json_from_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

json_t *json_from_flag(bool flag) {
    return json_boolean(flag);
}

json_t *json_add_pairs(json_t *object, const struct json_pair *pairs) {
    for (; pairs->name != NULL; pairs++)
        json_object_set_new(object, pairs->name, pairs->value);
    return object;
}

json_t *json_from_texts(const char *const *texts, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_from_text(texts[i]));
    return list;
}

json_t *json_at(const json_t *object, const char *path) {
    const size_t length = strcspn(path, ".");
    json_t *member = json_object_getn(object, path, length);
    return path[length] == '.' ? json_at(member, path + length + 1) : member;
}

const char *json_text_at(const json_t *object, const char *path) {
    return json_string_value(json_at(object, path));
}

double json_figure_at(const json_t *object, const char *path) {
    const json_t *value = json_at(object, path);
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

bool json_says(const json_t *object, const char *path, const char *text) {
    return json_text_at(object, path) != NULL && strcmp(json_text_at(object, path), text) == 0;
}

static json_t *hint_of(const struct error *error) {
    return json_from_text(error != NULL && error->hint[0] != '\0' ? error->hint : NULL);
}

static const char *report_status(const struct report *report) {
    if (report->error == NULL)
        return "ok";
    return report->error->kind == ERROR_BLOCKED       ? "blocked"
           : report->error->kind == ERROR_INTERRUPTED ? "interrupted"
                                                      : "failed";
}

/* Keys that cannot be read stop a job, but they contradict nothing. */
static enum proof proof_of(const struct comparison *comparison) {
    return comparison->contradiction == CONTRADICTION_UNREADABLE ? PROOF_UNPROVED
                                                                 : comparison->proof;
}

json_t *comparison_json(const struct comparison *comparison) {
    json_t *keys = json_object();
    for (enum finding finding = FINDING_UNKNOWN; finding < FINDING_COUNT; finding++)
        JSON_ADD(keys, PAIR(finding_name(finding), comparison->keys[finding]));
    return JSON_OBJECT(
        PAIR("finding", finding_name(comparison->finding)),
        PAIR("proof", proof_name(proof_of(comparison))),
        PAIR("sampled", comparison_size(comparison)), PAIR("keys", keys),
        PAIR("key", comparison->key.data != NULL ? json_from_bytes(comparison->key) : json_null()),
        PAIR("fields", json_from_texts(comparison->fields, comparison->field_count)),
        PAIR("reason", comparison->reason), PAIR("values", comparison->values),
        PAIR("hint", comparison->hint));
}

/* The weakest proof of the tiers that were compared, or NULL if none was. */
static const char *weakest_proof(const struct result *result) {
    const enum proof order[] = {PROOF_CONTRADICTED, PROOF_UNPROVED, PROOF_PROVED};
    FOR_EACH (proof, order, LENGTH(order))
        FOR_EACH (tier, result->tiers, result->tier_count)
            if (tier->comparison.finding != FINDING_NONE && proof_of(&tier->comparison) == *proof)
                return proof_name(*proof);
    return NULL;
}

/* What the outcome of a job says of its proof, which may be NULL. */
static const char *unproved_note(bool went_well, const char *proof) {
    return went_well && proof != NULL && strcmp(proof, proof_name(PROOF_PROVED)) != 0
               ? " (unproved)"
               : "";
}

void outcome_render(struct buffer *out, const json_t *report) {
    const char *error = json_text_at(report, "error");
    const double written = json_figure_at(report, "totals.written");
    buffer_printf(out, "%s (exit %.0f) after %s%s", json_text_at(report, "status"),
                  json_figure_at(report, "exit_code"),
                  show_duration(json_figure_at(report, "seconds")).text,
                  unproved_note(error == NULL, json_text_at(report, "proof")));
    const json_t *tiers = json_at(report, "tiers");
    double urls = 0;
    for (size_t i = 0; i < json_array_size(tiers); i++)
        if (json_at(json_array_get(tiers, i), "requests") != NULL)
            urls += json_figure_at(json_array_get(tiers, i), "written");
    if (written > urls || written == 0)
        buffer_printf(out, ", %s written", show_counted((uint64_t)(written - urls), "key").text);
    if (urls > 0)
        buffer_printf(out, ", %s requested", show_counted((uint64_t)urls, "URL").text);
    if (error != NULL) {
        buffer_add(out, LITERAL(": "));
        text_add_printable(out, slice_of(error));
    }
}

void comparisons_print(FILE *out, const struct result *result) {
    FOR_EACH (tier, result->tiers, result->tier_count) {
        const struct comparison *found = &tier->comparison;
        if (found->finding == FINDING_NONE)
            continue;
        const struct shown name = in_quotes(tier->name);
        if (found->finding == FINDING_UNKNOWN) {
            print_line(out, "  compare %s: %s %s", name.text,
                       found->proof == PROOF_PROVED ? "proved by an earlier run; now"
                                                    : "unproved, as",
                       found->reason);
        } else {
            print_line(out, "  compare %s: %s (%s of %s)%s", name.text,
                       finding_name(found->finding), show_count(found->keys[found->finding]).text,
                       show_counted(comparison_size(found), "key").text,
                       found->proof == PROOF_UNPROVED ? ", unproved" : "");
            if (found->reason != NULL)
                print_line(out, "    %s: %s", show_quoted(found->key).text, found->reason);
        }
        if (found->values != NULL)
            print_line(out, "    values: %s", found->values);
        if (found->hint != NULL)
            print_line(out, "    hint: %s", found->hint);
    }
}

json_t *report_json(const struct report *report) {
    const struct result *result = report->result;
    json_t *root =
        JSON_OBJECT(PAIR("schema", json_integer(1)), PAIR("command", report->command),
                    PAIR("plan", result->plan), PAIR("status", report_status(report)),
                    PAIR("exit_code", json_integer(report->exit_code)),
                    PAIR("error", report->error != NULL ? report->error->message : NULL),
                    PAIR("hint", hint_of(report->error)), PAIR("seconds", report->seconds),
                    PAIR("started_at", show_moment((int64_t)result->started_at).text),
                    PAIR("version", result->version), PAIR("plan_sha256", result->plan_sha256),
                    PAIR("servers", JSON_OBJECT(PAIR("redis", result->redis_server),
                                                PAIR("postgres", result->postgres_server))));
    if (result->shard.count > 1)
        JSON_ADD(root, PAIR("shard", JSON_OBJECT(PAIR("index", result->shard.index),
                                                 PAIR("count", result->shard.count))));
    if (result->has_evicted_count)
        JSON_ADD(root, PAIR("evicted", json_from_whole(result->evicted)));
    if (report->view != NULL)
        report->view->add_json(root, result);
    if (weakest_proof(result) != NULL)
        JSON_ADD(root, PAIR("proof", weakest_proof(result)));
    json_t *problems = json_array();
    FOR_EACH (problem, report->problems->at, report->problems->count)
        JSON_APPEND(problems, PAIR("message", problem->message), PAIR("hint", hint_of(problem)));
    JSON_ADD(
        root, PAIR("problems", problems),
        PAIR("findings", json_from_texts(result->findings.at, result->findings.count)),
        PAIR("warnings", json_from_texts(result->warnings.at, result->warnings.count)),
        PAIR("not_checked", json_from_texts(result->not_checked.at, result->not_checked.count)));
    return root;
}

/* What a report says of a request tier, beyond its counts. */
static json_t *requests_json(const struct request_result *result) {
    json_t *patterns = json_array(), *times = json_array();
    FOR_EACH (pattern, result->patterns, result->pattern_count)
        JSON_APPEND(patterns, PAIR("pattern", pattern->glob.text), PAIR("keys", pattern->keys),
                    PAIR("matched", pattern->is_matched));
    FOR_EACH (time, result->times, MIN(result->timed, TIMES_KEPT))
        JSON_APPEND(times, PAIR("url", time->url.text), PAIR("first_seconds", time->first),
                    PAIR("repeated_seconds", time->repeated));
    const char *suggestion =
        result->suggested_match.text[0] != '\0' ? result->suggested_match.text : NULL;
    return JSON_OBJECT(PAIR("sent", result->sent), PAIR("retried", result->retried),
                       PAIR("redirected", result->redirected),
                       PAIR("most_at_once", result->most_at_once),
                       PAIR("appeared", result->appeared), PAIR("spread", result->spread),
                       PAIR("no_ttl", result->no_ttl), PAIR("patterns", patterns),
                       PAIR("suggested_match", suggestion), PAIR("times", times));
}

static void print_times(FILE *out, const struct request_result *result) {
    double first = 0, repeated = 0, count = 0;
    FOR_EACH (time, result->times, MIN(result->timed, TIMES_KEPT)) {
        if (isnan(time->repeated))
            continue;
        first += time->first;
        repeated += time->repeated;
        count++;
    }
    if (count > 0)
        print_line(out, "    a first request took %s and a repeated one %s, on average over %s",
                   show_duration(first / count).text, show_duration(repeated / count).text,
                   show_counted((uint64_t)count, "URL").text);
}

static void requests_print(FILE *out, const struct tier_result *tier) {
    const struct request_result *result = &tier->requests;
    if (!result->is_set)
        return;
    const bool has_match = result->suggested_match.text[0] == '\0';
    print_line(out, "  requests %s: sent %s, up to %s at once%s", in_quotes(tier->name).text,
               show_count(result->sent).text, show_count(result->most_at_once).text,
               has_match ? show("; %s appeared that match, and %s got another TTL",
                                show_counted(result->appeared, "key").text,
                                show_count(result->spread).text)
                               .text
                         : "");
    print_times(out, result);
    FOR_EACH (pattern, result->patterns, result->pattern_count)
        print_line(out, "    %s: %s%s", in_quotes(pattern->glob.text).text,
                   show_counted(pattern->keys, "new key").text,
                   pattern->is_matched || !has_match ? "" : ", outside match");
    if (!has_match)
        print_line(out, "    hint: to check these keys and spread their TTLs, add match: %s",
                   in_quotes(result->suggested_match.text).text);
}

static void add_tally(json_t *object, const struct tally *tally, const struct count_name *names) {
    JSON_ADD(object,
             PAIR("planned", tally->is_known ? json_from_count(tally->planned) : json_null()));
    for (; names->name != NULL; names++)
        JSON_ADD(object, PAIR(names->name, tally->counts[names->count]));
    JSON_ADD(object, PAIR("pending", tally_pending(tally)));
}

static const char *state_name(enum bloom_state state) {
    return (const char *[]){"pending", "built", "kept", "checked", "removed"}[state];
}

static json_t *filters_json(const struct result *result) {
    json_t *list = json_array();
    FOR_EACH (filter, result->filters, result->filter_count)
        JSON_APPEND(list, PAIR("key", filter->key),
                    PAIR("backend", filter->is_module ? "module" : "bitmap"),
                    PAIR("state", state_name(filter->state)), PAIR("failed", filter->failed),
                    PAIR("items", filter->items), PAIR("capacity", filter->capacity),
                    PAIR("bytes", filter->bytes), PAIR("false_negatives", filter->hidden));
    return list;
}

static void print_filters(FILE *out, const struct result *result) {
    struct table table = TABLE("llrrr", "Bloom filter", "state", "ids", "capacity", "size");
    FOR_EACH (filter, result->filters, result->filter_count)
        TABLE_ROW(&table, filter->key, filter->failed ? "failed" : state_name(filter->state),
                  show_count(filter->items).text,
                  filter->capacity > 0 ? show_count(filter->capacity).text : "",
                  filter->bytes > 0 ? show_size((double)filter->bytes).text : "");
    table_print(&table, out);
}

void tiers_add_json(json_t *root, const struct result *result, const struct count_name *names) {
    const struct tally sum = result_totals(result);
    json_t *totals = json_object(), *tiers = json_array();
    add_tally(totals, &sum, names);
    FOR_EACH (tier, result->tiers, result->tier_count) {
        json_t *object = JSON_OBJECT(PAIR("name", tier->name), PAIR("failed", tier->failed));
        add_tally(object, &tier->tally, names);
        const bool has_ttls = tier->ttl_max > 0;
        JSON_ADD(object, PAIR("skipped_entries", tier->skipped_entries),
                 PAIR("ttl_min", has_ttls ? json_integer(tier->ttl_min) : json_null()),
                 PAIR("ttl_max", has_ttls ? json_integer(tier->ttl_max) : json_null()),
                 PAIR("ttl_widened_by", has_ttls ? json_integer(tier->widened_by) : json_null()));
        if (tier->comparison.finding != FINDING_NONE)
            JSON_ADD(object, PAIR("compare", comparison_json(&tier->comparison)));
        if (tier->requests.is_set)
            JSON_ADD(object, PAIR("requests", requests_json(&tier->requests)));
        json_array_append_new(tiers, object);
    }
    JSON_ADD(root, PAIR("totals", totals), PAIR("tiers", tiers),
             PAIR("blooms", filters_json(result)));
}

/* Adds the row of headings if `tally` is NULL. */
static void add_row(struct table *table, const char *label, const struct tally *tally,
                    const struct tally *totals, const struct count_name *names, const char *last) {
    TABLE_ROW(table, label,
              tally == NULL     ? "planned"
              : tally->is_known ? show_count(tally->planned).text
                                : "?");
    for (; names->name != NULL; names++)
        if (names->shown == SHOW_ALWAYS ||
            (names->shown == SHOW_UNLESS_ZERO && totals->counts[names->count] > 0))
            TABLE_ROW(table, tally == NULL ? names->name
                             : names->count == COUNT_BYTES
                                 ? show_size((double)tally->counts[COUNT_BYTES]).text
                                 : show_count(tally->counts[names->count]).text);
    if (tally_pending(totals) > 0)
        TABLE_ROW(table, tally == NULL ? "pending" : show_count(tally_pending(tally)).text);
    TABLE_ROW(table, last);
}

static struct shown show_ttls(const struct tier_result *tier) {
    if (tier->ttl_max == 0)
        return show("%s", "");
    const struct shown range = show("%s to %s", show_duration((double)tier->ttl_min).text,
                                    show_duration((double)tier->ttl_max).text);
    return tier->widened_by == 0 ? range
                                 : show("%s (widened by %s)", range.text,
                                        show_duration((double)tier->widened_by).text);
}

static void print_tiers(FILE *out, const struct result *result, const struct count_name *names) {
    if (result->tier_count == 0)
        return;
    const struct tally totals = result_totals(result);
    bool has_ttls = false;
    FOR_EACH (tier, result->tiers, result->tier_count)
        has_ttls |= tier->ttl_max > 0;
    struct table table = {0};
    add_row(&table, "tier", NULL, &totals, names, has_ttls ? "TTL" : "");
    const struct shown alignment = show("l%.*sl", (int)table.count - 2, "rrrrrrrrrrrrrrrrrrrr");
    table.alignment = alignment.text;
    FOR_EACH (tier, result->tiers, result->tier_count)
        add_row(&table, tier->name, &tier->tally, &totals, names, show_ttls(tier).text);
    if (result->tier_count > 1)
        add_row(&table, "total", &totals, &totals, names, "");
    table_print(&table, out);
    FOR_EACH (tier, result->tiers, result->tier_count)
        if (tier->skipped_entries > 0)
            print_line(out, "%s: skipped %s of the list's entries", tier->name,
                       show_count(tier->skipped_entries).text);
}

void tiers_print(FILE *out, const struct result *result, const struct count_name *names) {
    print_tiers(out, result, names);
    FOR_EACH (tier, result->tiers, result->tier_count)
        requests_print(out, tier);
    comparisons_print(out, result);
    print_filters(out, result);
}

void print_headline(FILE *out, const struct report *report, const char *format, ...) {
    struct shown what;
    FORMAT_INTO(what.text, format);
    const struct result *result = report->result;
    const bool coloured = stream_takes_colour(out);
    const struct shown shard = show(" (shard %s/%s)", show_count(result->shard.index).text,
                                    show_count(result->shard.count).text);
    fputs(!coloured ? "" : report->error == NULL ? "\033[32m" : "\033[31m", out);
    print_line(out, "%s%s: %s, %s in %s%s", result->plan != NULL ? result->plan : report->command,
               result->shard.count > 1 ? shard.text : "", report_status(report), what.text,
               show_duration(report->seconds).text,
               unproved_note(report->error == NULL, weakest_proof(result)));
    fputs(coloured ? "\033[0m" : "", out);
}
