#include "request/sender.h"

#include "base/log.h"
#include "source/request.h"

/* A round goes on until its mean is known to within a tenth, since pages differ. */
enum { LEAST_ROUND = 8, LONGEST_ROUND = 48 };
static const double PRECISION = 0.1;
/* Slow is a fifth over the usual time, and over what chance would add, in standard errors. Each
 * time counts as longer by PADDING, so that a millisecond more from a quick server is not slow. */
static const double TOLERANCE = 1.2, LIKELY = 2, CERTAIN = 4, PADDING = 0.01;
static const double GROWTH = 1.25, NARROWING = 0.45;
/* In answers' times. Finding the limit makes users wait for about five of those, so that must be
 * rare. A failure may be of one page alone. */
static const double HOLD = 1000, FAILURE_HOLD = 100;
static const double SHORTEST_HOLD = 1, LONGEST_HOLD = 120;

struct width width_create(uint64_t most, double max_latency) {
    return (struct width){1, most, .max_latency = max_latency};
}

static void begin_round(struct width *width, uint64_t next) {
    width->round += next != width->now;
    width->now = next;
    width->latest = (struct timing){0};
}

static void narrow(struct width *width, double share, double answers, double now) {
    const double hold = fmin(fmax(width->usual.seconds * answers, SHORTEST_HOLD), LONGEST_HOLD);
    width->holds_until = fmax(width->holds_until, now + hold);
    begin_round(width, MAX((uint64_t)((double)width->now * fmin(share, NARROWING)), 1));
}

void width_narrow(struct width *width, double now) {
    narrow(width, NARROWING, HOLD, now);
}

void width_note_failure(struct width *width, uint64_t round, double now) {
    if (round == width->round)
        narrow(width, NARROWING, FAILURE_HOLD, now);
}

static bool is_slower(const struct timing *a, const struct timing *b, double standard_errors) {
    const double variance = (a->squares + b->squares) / (a->count + b->count - 2);
    return a->mean - b->mean >
           log(TOLERANCE) + standard_errors * sqrt(variance * (1 / a->count + 1 / b->count));
}

static bool is_slow(const struct width *width, double standard_errors) {
    return isnan(width->max_latency)
               ? width->usual.count > 0 && is_slower(&width->latest, &width->usual, standard_errors)
               : width->latest.seconds > width->max_latency;
}

static void end_round(struct width *width, double now) {
    const struct timing latest = width->latest;
    const bool has_held = width->holds_until > 0 && now >= width->holds_until,
               has_limit = !isnan(width->max_latency);
    /* Pages differ, so the usual time is learned anew after a hold, and when answers get faster. */
    if (width->usual.count == 0 || has_held || is_slower(&width->usual, &latest, LIKELY))
        width->usual = latest;
    if (has_held)
        width->holds_until = 0;
    /* A hold has so many rounds that one of them would look slow by chance. */
    const bool is_holding = width->holds_until > 0,
               must_narrow = is_slow(width, is_holding ? CERTAIN : LIKELY);
    width->gap = must_narrow && width->now == 1 && has_limit ? latest.seconds : 0;
    if (must_narrow && (width->now > 1 || !is_holding))
        narrow(width, (has_limit ? width->max_latency : width->usual.seconds) / latest.seconds,
               HOLD, now);
    else if (is_holding)
        begin_round(width, width->now);
    else
        begin_round(width, MIN((uint64_t)fmax((double)width->now * GROWTH, (double)width->now + 1),
                               width->most));
}

void width_note(struct width *width, uint64_t round, double seconds, double now) {
    struct timing *latest = &width->latest;
    if (round != width->round)
        return;
    const double value = log(seconds + PADDING), deviation = value - latest->mean;
    latest->mean += deviation / ++latest->count;
    latest->squares += deviation * (value - latest->mean);
    latest->seconds += (seconds - latest->seconds) / latest->count;
    const bool is_precise = !isnan(width->max_latency) || latest->count >= LONGEST_ROUND ||
                            sqrt(latest->squares) / latest->count <= PRECISION;
    if (latest->count >= LEAST_ROUND &&
        ((is_precise && latest->count >= (double)width->now) || is_slow(width, CERTAIN)))
        end_round(width, now);
}

/* The spare slots hold URLs that were refused, so that others can show whether all are. */
enum { SPARE_SLOTS = 4, MOST_REFUSALS = 4, HOPELESS_FAILURES = 20, VARY_LOOKS = 20 };
static const double FIRST_PAUSE = 0.5, LONGEST_PAUSE = 8;

struct url_slot {
    struct site_call call; /* first, so that a call leads to its slot */
    enum { SLOT_FREE, SLOT_RUNNING, SLOT_WAITING } state;
    uint64_t round, turn, successes; /* as they were when it was started */
    unsigned refusals;               /* those that were of this URL, and not of all */
};

static const struct request_rule *rule_of(const struct sender *sender) {
    return &sender->progress->source->tier->request;
}

static void on_end(struct site_call *call);

void sender_open(struct sender *sender) {
    const struct request_rule *rule = rule_of(sender);
    sender->session = sender->progress->transfer->session;
    const uint64_t shards = sender->session->options->shard.count;
    sender->progress->result->requests = (struct request_result){.is_set = true};
    sender->width = width_create(MAX(rule->concurrency / shards, 1), rule->max_latency);
    /* The flag is how an operator slows any job down. */
    const uint64_t by_flag = sender->session->options->max_keys_per_second;
    const bool is_slowed =
        by_flag > 0 && (rule->max_per_second == 0 || by_flag < rule->max_per_second);
    sender->pacer.rate = (double)(is_slowed ? by_flag : rule->max_per_second) / (double)shards;
    sender->slot_count = sender->width.most + SPARE_SLOTS;
    sender->slots = allocate(sender->slot_count, sizeof *sender->slots);
    for (size_t i = 0; i < sender->slot_count; i++)
        sender->slots[i].call = (struct site_call){.on_end = on_end, .context = sender};
}

void sender_close(struct sender *sender) {
    for (size_t i = 0; i < sender->slot_count; i++)
        site_call_free(&sender->slots[i].call);
    free(sender->slots);
}

static void settle(struct sender *sender, struct url_slot *slot, enum count count) {
    sender->progress->result->tally.counts[count]++;
    slot->state = SLOT_FREE;
}

static void hold(struct sender *sender, struct url_slot *slot) {
    sender->waiting++;
    slot->state = SLOT_WAITING;
}

static void count_failure(struct sender *sender, struct url_slot *slot) {
    const struct site_call *call = &slot->call;
    const uint64_t *counts = sender->progress->result->tally.counts;
    const struct tier *tier = sender->progress->source->tier;
    const struct shown cause = call->outcome == CALL_ANSWERED ? show("status %ld", call->status)
                                                              : call->fault,
                       target = show_quoted(buffer_slice(&call->target));
    settle(sender, slot, COUNT_BAD);
    const uint64_t failed = counts[COUNT_BAD],
                   tried = failed + counts[COUNT_WRITTEN] + counts[COUNT_MISSING];
    const bool is_hopeless = failed >= HOPELESS_FAILURES && 2 * failed > tried &&
                             tier->request.max_failed.is_share &&
                             tier->request.max_failed.value < 0.5;
    if (!is_hopeless &&
        (double)failed <=
            amount_of(tier->request.max_failed, (double)progress_size(sender->progress)) + 1e-9) {
        if (failed <= BAD_ROWS_NAMED)
            session_warn(sender->session, "tier %s: %s failed: %s", in_quotes(tier->name).text,
                         target.text, cause.text);
    } else if (sender->fault.kind == ERROR_NONE) {
        error_set(&sender->fault, ERROR_BLOCKED,
                  "%s of %s failed, which is over request.max_failed; the last was %s: %s",
                  show_count(failed).text, show_counted(tried, "URL").text, target.text,
                  cause.text);
    }
}

/* Pauses every request. A URL is given up only if others succeed between its attempts. */
static void take_refusal(struct sender *sender, struct url_slot *slot) {
    const struct site_call *call = &slot->call;
    const double now = clock_now();
    struct retry *outage = &sender->outage;
    /* The requests that were under way together are all the first attempt. */
    if (outage->attempts == 0 || (outage->attempts == 1 && now < sender->resumes_at))
        outage->give_up_at = now + sender->session->plan->retry.timeout;
    if (now >= sender->resumes_at || outage->attempts == 0) {
        width_narrow(&sender->width, now);
        outage->attempts++;
    }
    const double pause =
        call->retry_after > 0
            ? call->retry_after
            : fmin(ldexp(FIRST_PAUSE, (int)MIN(outage->attempts - 1, 10)), LONGEST_PAUSE);
    sender->last_failure =
        call->outcome == CALL_ANSWERED ? show("status %ld", call->status) : call->fault;
    if (now >= sender->resumes_at)
        log_line(LOG_INFO, "the application: %s; pausing all requests for %s",
                 sender->last_failure.text, show_duration(pause).text);
    sender->resumes_at = fmax(sender->resumes_at, now + pause);
    slot->refusals += slot->successes != sender->successes;
    slot->successes = sender->successes;
    if (slot->refusals >= MOST_REFUSALS)
        count_failure(sender, slot);
    else
        hold(sender, slot);
}

/* A login's address names the page to return to, which does not make it another page. */
static struct slice landing_of(const struct site_call *call) {
    SCOPED(buffer) query = {0}, origin = {0};
    struct slice rest = buffer_slice(&call->redirect), target = buffer_slice(&call->target);
    const struct slice path = slice_split(&rest, '?');
    address_unescape(rest, &query);
    address_unescape(slice_split(&target, '?'), &origin);
    return slice_find(buffer_slice(&query), buffer_slice(&origin)) != NULL
               ? path
               : buffer_slice(&call->redirect);
}

/* Only HTML counts, since an endpoint for warming may well answer every URL with {"ok": true}. */
static void note_page(struct commonest_page *page, const struct site_call *call) {
    const bool is_html =
        call->body_bytes > 0 && strcasestr(site_call_header(call, "Content-Type"), "html") != NULL;
    struct slice landing = call->redirects > 0 ? landing_of(call) : buffer_slice(&call->target);
    const uint64_t digest = call->redirects == 0 && is_html
                                ? call->body_digest << 32 ^ call->body_bytes
                                : slice_hash(landing, 0);
    if (page->lead == 0 && digest != page->digest)
        *page = (struct commonest_page){.digest = digest};
    if (digest != page->digest) {
        page->lead--;
        return;
    }
    page->lead++;
    if (++page->count == 2)
        page->words = call->redirects > 0
                          ? show("redirect to %s", show_quoted(slice_split(&landing, '?')).text)
                          : show("give the very same page, as %s does", show_quoted(landing).text);
}

static void warn_of_vary(const struct sender *sender, const struct site_call *call) {
    for (struct slice rest = slice_of(site_call_header(call, "Vary")); rest.length > 0;) {
        const struct slice name = slice_trim(slice_split(&rest, ','));
        if (!slice_is_among(name, "host origin *") &&
            !site_has_header(call->site, call->variant, name))
            session_warn(
                sender->session,
                "tier %s: the answers vary by the header %s, so a browser that sends it may still "
                "miss; put its usual values in request.headers or request.variants",
                in_quotes(sender->progress->result->name).text, show_quoted(name).text);
    }
}

/* Keeps an even sample of the URLs, each with the time of its first request. */
static void sample_time(struct sender *sender, const struct site_call *call) {
    struct tier_result *result = sender->progress->result;
    const uint64_t seen = result->requests.timed++;
    const uint64_t place =
        seen < TIMES_KEPT ? seen : random_below(&sender->session->random, seen + 1);
    if (place < TIMES_KEPT)
        result->requests.times[place] = (struct request_times){
            show("%.*s", (int)call->target.length, call->target.data), call->seconds, NAN};
}

static void take_success(struct sender *sender, struct url_slot *slot) {
    struct site_call *call = &slot->call;
    struct request_result *result = &sender->progress->result->requests;
    sender->body_bytes = MAX(call->body_bytes, sender->body_bytes - sender->body_bytes / 64);
    result->redirected += call->redirects > 0;
    sender->progress->result->tally.counts[COUNT_BYTES] += call->body_bytes;
    if (sender->successes <= VARY_LOOKS)
        warn_of_vary(sender, call);
    if (call->variant == 0)
        note_page(&sender->commonest, call);
    if (call->variant == 0 && call->target.length < sizeof(struct shown))
        sample_time(sender, call);
    if (++call->variant < rule_of(sender)->variant_count)
        hold(sender, slot);
    else
        settle(sender, slot, COUNT_WRITTEN);
}

static void on_end(struct site_call *call) {
    struct url_slot *slot = (struct url_slot *)call;
    struct sender *sender = call->context;
    const bool is_answered = call->outcome == CALL_ANSWERED, is_first = !sender->was_answered;
    sender->running--;
    sender->was_answered |= call->status != 0;
    if (!sender->was_answered && call->seconds < rule_of(sender)->timeout) {
        error_set(&sender->fault, ERROR_FAILED, "cannot reach the application at request.url: %s",
                  call->fault.text);
        return;
    }
    if (call->outcome == CALL_UNREACHABLE ||
        (is_answered && (call->status == 429 || call->status == 503))) {
        take_refusal(sender, slot);
        return;
    }
    if (clock_now() >= sender->resumes_at) { /* else it was sent before the refusal */
        sender->outage.attempts = 0;
        sender->successes++;
    }
    if (is_answered && call->status / 100 == 2) {
        if (!is_first) /* that one pays for the connection, and often for the application's start */
            width_note(&sender->width, slot->round, call->seconds, clock_now());
        sender->resumes_at = fmax(sender->resumes_at, clock_now() + sender->width.gap);
        take_success(sender, slot);
    } else if (is_answered && (call->status == 404 || call->status == 410)) {
        settle(sender, slot, COUNT_MISSING);
    } else {
        if (!is_answered || call->status >= 500)
            width_note_failure(&sender->width, slot->round, clock_now());
        count_failure(sender, slot);
    }
}

static bool has_given_up(const struct sender *sender) {
    return sender->outage.attempts > 0 && sender->resumes_at > sender->outage.give_up_at;
}

static bool check(struct sender *sender, struct error *err) {
    sender->has_failed = sender->fault.kind != ERROR_NONE || has_given_up(sender);
    if (sender->fault.kind != ERROR_NONE)
        return failure_from(err, &sender->fault);
    return !sender->has_failed ||
           failure(err, ERROR_TIMEOUT,
                   "the application refuses requests for longer than retry.timeout: %s",
                   sender->last_failure.text);
}

/* The waiting slot that was tried longest ago. After a refusal, a new URL goes first. */
static struct url_slot *choose_slot(struct sender *sender, bool has_new_url) {
    struct url_slot *oldest = NULL;
    FOR_EACH (slot, sender->slots, sender->slot_count) {
        if (slot->state == SLOT_FREE && has_new_url &&
            (sender->waiting == 0 || sender->outage.attempts > 0))
            return slot;
        if (slot->state == SLOT_WAITING && (oldest == NULL || slot->turn < oldest->turn))
            oldest = slot;
    }
    return oldest;
}

/* Waits for its turn, and starts one request: that of `target` if it sets `*is_taken`. */
static bool start_one(struct sender *sender, struct slice target, bool *is_taken,
                      struct error *err) {
    if (!session_pace(sender->session, &sender->pacer, 1, err) ||
        !sender->admit(sender->context, target, err))
        return false;
    for (;;) {
        const bool has_room = sender->running < sender->width.now;
        if (!check(sender, err))
            return false;
        if (has_room && clock_now() >= sender->resumes_at)
            break;
        if (!loop_wait(&sender->session->loop, has_room ? sender->resumes_at : NEVER, err))
            return false;
    }
    struct url_slot *slot = choose_slot(sender, is_taken != NULL);
    struct request_result *result = &sender->progress->result->requests;
    if (slot->state == SLOT_WAITING) {
        sender->waiting--;
        result->retried += slot->call.status / 100 != 2;
    } else if (is_taken != NULL) {
        *is_taken = true;
        slot->call.target.length = slot->call.variant = slot->refusals = 0;
        buffer_add(&slot->call.target, target);
        slot->successes = sender->successes;
    }
    slot->state = SLOT_RUNNING;
    slot->round = sender->width.round;
    slot->turn = result->sent++;
    sender->running++;
    result->most_at_once = MAX(result->most_at_once, sender->running);
    site_start(request_site(sender->progress->source), &slot->call);
    return true;
}

bool sender_add(struct sender *sender, struct slice target, struct error *err) {
    for (bool is_taken = false; !is_taken;)
        if (!start_one(sender, target, &is_taken, err))
            return false;
    return true;
}

/* With no other URL left to try, the last few that are refused to the end count as failed. */
bool sender_flush(struct sender *sender, struct error *err) {
    while (sender->running + sender->waiting > 0 && sender->fault.kind == ERROR_NONE) {
        const bool may_start = sender->waiting > 0 && sender->running < sender->width.now;
        struct url_slot *slot = choose_slot(sender, false);
        if (slot != NULL && has_given_up(sender) && sender->successes > 0) {
            sender->waiting--;
            count_failure(sender, slot);
        } else if (may_start && (clock_now() >= sender->resumes_at || has_given_up(sender))) {
            if (!start_one(sender, buffer_slice(&slot->call.target), NULL, err))
                return false;
        } else if (!loop_wait(&sender->session->loop, may_start ? sender->resumes_at : NEVER,
                              err)) {
            return false;
        }
    }
    sender->outage.attempts = 0;
    return check(sender, err);
}
