#include "request/fill.h"

#include "base/log.h"
#include "key/purpose.h"
#include "source/request.h"

enum { LEAST_ALIKE = 3, EARLY_ALIKE = 100, LEAST_GROWTH = 4096, FIRST_GROWTH = 1 << 20 };
static const double LOOK_SECONDS = 0.5, LATE_WRITE_SECONDS = 1;

/* The application does the writing, so a request's size is learned from how Redis has grown. Each
 * claim also covers the requests that are under way. */
static bool claim_room(struct fill *fill, struct slice target, struct error *err) {
    const uint64_t ended = fill->progress->result->requests.sent - fill->sender.running;
    struct room *room = fill->room;
    if (!room->is_limited)
        return true;
    if (fill->measured_at == 0 && !room_claim(room, target, LEAST_GROWTH, 0, err))
        return false;
    if (room->looked_at > fill->measured_at &&
        (fill->measured_at == 0 || ended > fill->measured_after)) {
        fill->growth = fill->measured_at == 0
                           ? fmin(FIRST_GROWTH, room_least(room) / 4)
                           : fmax(fill->growth / 2, (room_used(room) - fill->used) /
                                                        (double)(ended - fill->measured_after));
        fill->used = room_used(room);
        fill->measured_at = room->looked_at;
        fill->measured_after = ended;
    }
    const double each = fmax(fill->growth, (double)MAX(fill->sender.body_bytes, LEAST_GROWTH));
    return room_claim(room, target, each, each * (double)(fill->sender.running + 1), err);
}

/* Memory and evictions have their own guards, which waiting would not satisfy. */
static bool await_health(struct fill *fill, struct error *err) {
    struct session *session = fill->sender.session;
    const struct plan *plan = session->plan;
    struct gate_rule rule = plan->gate;
    rule.ceilings[HEALTH_MEMORY] = rule.ceilings[HEALTH_EVICTIONS] = NAN;
    bool has_limit = false;
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        has_limit |= !isnan(rule.ceilings[figure]);
    fill->next_look = has_limit ? clock_now() + LOOK_SECONDS : NEVER;
    if (has_limit && fill->gauge.session == NULL &&
        !gauge_open(&fill->gauge, session, NULL, NULL, &plan->gate, false, err))
        return false;
    const double since = clock_now();
    while (has_limit) {
        struct gate_reading reading;
        if (!gauge_read_health(&fill->gauge, &reading, err))
            return false;
        if (reading.seconds < LOOK_SECONDS / 2) /* too short for a rate */
            reading.health[HEALTH_CPU] = reading.health[HEALTH_DB_TPS] = NAN;
        const struct shown reason = gate_judge_health(&rule, &reading);
        if (reason.text[0] == '\0')
            break;
        const bool is_narrowest = fill->sender.width.now == 1;
        log_line(clock_now() - since < LOOK_SECONDS ? LOG_INFO : LOG_DEBUG, "%s; slowing down",
                 reason.text);
        width_narrow(&fill->sender.width, clock_now());
        if (clock_now() - since > fmax(plan->gate.wait, plan->retry.timeout))
            return failure(err, ERROR_BLOCKED, "blocked in the middle of a step: %s", reason.text);
        if (is_narrowest && !loop_sleep(&session->loop, LOOK_SECONDS, err))
            return false;
        has_limit = is_narrowest && fill->holds_gate;
        fill->next_look = clock_now() + LOOK_SECONDS;
    }
    return true;
}

static bool admit(void *context, struct slice target, struct error *err) {
    struct fill *fill = context;
    return (clock_now() < fill->next_look || await_health(fill, err)) &&
           (fill->throttle == NULL || throttle_admit(fill->throttle, (size_t)fill->growth, err)) &&
           claim_room(fill, target, err);
}

/* Takes a failure, and names the tier if the application is its cause. */
static bool blame(struct fill *fill, struct error *err) {
    fill->has_failed =
        err->kind == ERROR_BLOCKED ? !fill->room->has_refused : fill->sender.has_failed;
    return fill->has_failed && tier_failure(fill->progress->source->tier, (struct place){0}, err);
}

/* One page for most URLs is a login, a bot wall or a notice, unless they filled keys all the same.
 */
static bool judge_pages(const struct fill *fill, struct error *err) {
    const struct commonest_page *page = &fill->sender.commonest;
    const struct tier_result *result = fill->progress->result;
    const uint64_t answered = result->tally.counts[COUNT_WRITTEN];
    if (page->count < LEAST_ALIKE || 2 * page->count <= answered ||
        2 * result->requests.appeared > answered)
        return true;
    error_set(err, ERROR_BLOCKED, "%s of %s %s", show_count(MIN(page->count, answered)).text,
              show_counted(answered, "URL").text, page->words.text);
    return failure_hint(err, "is that a login, a bot wall or a maintenance page? request.headers "
                             "can send what it asks for");
}

bool fill_add(struct fill *fill, struct slice target, struct error *err) {
    if (fill->sender.slots == NULL) {
        fill->sender = (struct sender){fill->progress, admit, .context = fill};
        sender_open(&fill->sender);
        fill->keys.progress = fill->progress;
        fill->began_at = clock_now();
        if (!filled_keys_scan(&fill->keys, err))
            return false;
    }
    if (!sender_add(&fill->sender, target, err))
        return blame(fill, err);
    const struct commonest_page *page = &fill->sender.commonest;
    if (fill->has_looked_early || page->count < EARLY_ALIKE ||
        2 * page->count <= fill->progress->result->tally.counts[COUNT_WRITTEN])
        return true;
    fill->has_looked_early = true;
    return filled_keys_scan(&fill->keys, err) && (judge_pages(fill, err) || blame(fill, err));
}

static struct shown show_patterns(const struct request_result *result) {
    struct shown listed = {0};
    for (size_t i = 0; i < MIN(result->pattern_count, 3); i++)
        listed = show("%s%s%s (%s)", listed.text, i > 0 ? ", " : "",
                      in_quotes(result->patterns[i].glob.text).text,
                      show_counted(result->patterns[i].keys, "key").text);
    return listed;
}

static bool judge_keys(struct fill *fill, struct error *err) {
    const struct tier *tier = fill->progress->source->tier;
    const struct request_result *result = &fill->progress->result->requests;
    const uint64_t *counts = fill->progress->result->tally.counts;
    if (counts[COUNT_WRITTEN] == 0) {
        if (tier->allow_empty || !fill->progress->is_done)
            return true;
        error_set(err, ERROR_BLOCKED, "none of its URLs gave a page: %s missing, %s failed",
                  show_count(counts[COUNT_MISSING]).text, show_count(counts[COUNT_BAD]).text);
        return failure_hint(
            err, "check request.url, and the Host header; allow_empty: true accepts an empty tier");
    }
    if (tier->request.match == NULL || result->appeared + fill->keys.present > 0)
        return true;
    /* Some applications write their cache after they have answered. */
    if (!loop_sleep(&fill->sender.session->loop, LATE_WRITE_SECONDS, err) ||
        !filled_keys_scan(&fill->keys, err))
        return false;
    if (fill->keys.present > 0)
        return true;
    error_set(err, ERROR_BLOCKED,
              "the application answered %s, but Redis has no key that matches %s; %s%s",
              show_counted(counts[COUNT_WRITTEN], "URL").text, in_quotes(tier->request.match).text,
              result->pattern_count > 0 ? "these grew: " : "no other keys appeared either",
              show_patterns(result).text);
    return failure_hint(
        err, "%s",
        result->pattern_count > 0
            ? "request.match is for the whole key, with any prefix"
            : "is this the application's Redis and database, and does it cache for these headers?");
}

static void warn_of_keys(const struct fill *fill) {
    struct session *session = fill->sender.session;
    struct tier_result *tier = fill->progress->result;
    const struct shown name = in_quotes(tier->name);
    const double seconds = clock_now() - fill->began_at;
    const char *suggestion = NULL;
    FOR_EACH (pattern, tier->requests.patterns, tier->requests.pattern_count) {
        const enum key_purpose purpose = key_purpose(slice_of(pattern->glob.text));
        if (purpose == PURPOSE_SECRET && 2 * pattern->keys > tier->requests.sent)
            session_warn(session,
                         "tier %s: most requests seem to leave a session in Redis, as %s; send one "
                         "session's Cookie in request.headers",
                         name.text, in_quotes(pattern->glob.text).text);
        if (purpose == PURPOSE_CACHE && suggestion == NULL)
            suggestion = pattern->glob.text;
    }
    if (fill->progress->source->tier->request.match == NULL) {
        tier->requests.suggested_match = show("%s", suggestion != NULL ? suggestion : "");
        tier->comparison = (struct comparison){
            FINDING_UNKNOWN,
            .reason = "it has no request.match, and a 200 does not show that anything was cached",
            .is_settled = true};
    }
    if (fill->keys.longest_ttl > 0 && fill->keys.longest_ttl < seconds)
        session_warn(
            session,
            "tier %s: the run outlasted its TTLs: its requests took longer than its keys live, so "
            "the first are cold again; warm fewer URLs, or raise request.concurrency",
            name.text);
    if (fill->keys.misplaced > 0)
        session_warn(session,
                     "tier %s: some keys could not be given an expiry that suits ttl, since a TTL "
                     "is lengthened only for hold_until, and not if the value has its own expiry, "
                     "or a set that expires lists such keys",
                     name.text);
}

static bool repeat_sample(struct fill *fill, struct error *err) {
    struct session *session = fill->sender.session;
    struct request_result *result = &fill->progress->result->requests;
    SCOPED(site_call) call = {0};
    for (size_t i = 0; i < MIN(result->timed, TIMES_KEPT) &&
                       clock_now() >= fill->sender.resumes_at - fill->sender.width.gap;
         i++) {
        buffer_set(&call.target, slice_of(result->times[i].url.text));
        if (!session_pace(session, &fill->sender.pacer, 1, err) ||
            !site_fetch(request_site(fill->progress->source), &call, err))
            return false;
        if (call.outcome != CALL_ANSWERED || call.status / 100 != 2)
            break;
        result->times[i].repeated = call.seconds;
    }
    return true;
}

bool fill_end_step(struct fill *fill, struct error *err) {
    const uint64_t *sent = &fill->progress->result->requests.sent;
    if (fill->has_ended || (fill->judged == *sent && !fill->progress->is_done))
        return true;
    if (!sender_flush(&fill->sender, err))
        return blame(fill, err);
    fill->judged = *sent;
    if (!filled_keys_scan(&fill->keys, err))
        return false;
    fill->scanned_at = clock_now();
    if (!judge_pages(fill, err) || !judge_keys(fill, err))
        return blame(fill, err);
    fill->has_ended = fill->progress->is_done;
    if (fill->has_ended)
        warn_of_keys(fill);
    return !fill->has_ended || repeat_sample(fill, err);
}

/* A stop leaves no time for a scan, and the next job takes these keys for old ones. */
static void warn_of_uncounted_keys(const struct fill *fill) {
    if (fill->keys.ledger != NULL && fill->progress->source->tier->request.match != NULL &&
        fill->progress->result->requests.sent > fill->judged)
        session_warn(
            fill->sender.session,
            "tier %s: the keys of its last %s were not counted, and may expire together; preheat "
            "respread spreads them",
            in_quotes(fill->progress->result->name).text,
            show_counted(fill->progress->result->requests.sent - fill->judged, "request").text);
}

void fill_free(struct fill *fill) {
    warn_of_uncounted_keys(fill);
    sender_close(&fill->sender);
    filled_keys_free(&fill->keys);
    gauge_close(&fill->gauge);
}
