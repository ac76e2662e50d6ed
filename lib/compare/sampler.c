#include "compare/sampler.h"

#include "redis/observe.h"
#include "store/keyspace_scan.h"
#include "store/store.h"

/* The scan ends within its tenth page of 1,000. */
enum { SCAN_KEYS = 9900, MOST_ENDLESS = 1000, LONGEST_NAME = 1024 };
/* A few values are read even if they use up the budget, so that large ones are compared too. */
enum { LARGEST_VALUE = 1 << 20, BUDGET = 1 << 20, LEAST_VALUES = 4, GUESSED_MEMBER_BYTES = 1024 };

struct sampler sampler_of_job(struct session *session) {
    struct sampler sampler = {session, session->redis_settings, .is_job_server = true};
    sampler.settings.writes = false;
    sampler.settings.has_answered = true;
    return sampler;
}

bool sampler_of_option(struct session *session, struct sampler *sampler, struct error *err) {
    const struct redis_settings *job = &session->redis_settings;
    *sampler = (struct sampler){session, .settings = {.timeout = session->plan->redis.timeout,
                                                      .tls = job->tls,
                                                      .proxy = job->proxy}};
    sampler->settings.tls.server_name = NULL; /* that is the name of the plan's own server */
    return redis_url_parse(&sampler->settings.url, session->options->compare_with, &session->arena,
                           err) ||
           failure_in(err, "the URL of --compare-with is malformed");
}

bool sampler_connect(struct sampler *sampler, struct error *err) {
    if (sampler->redis == NULL)
        sampler->redis = redis_open(&sampler->settings, &sampler->session->loop, err);
    sampler->has_failed = sampler->redis == NULL;
    return sampler->redis != NULL;
}

/* Drops the connections and whatever has no reply yet. The next read connects again. */
static bool hang_up(struct sampler *sampler) {
    if (sampler->redis != sampler->session->redis)
        redis_close(sampler->redis);
    sampler->redis = NULL;
    sampler->has_failed = true;
    return false;
}

void sampler_free(struct sampler *sampler) {
    redis_close(sampler->redis);
    page_free(&sampler->names);
}

static bool keep_name(void *context, struct slice name, struct error *err) {
    (void)err;
    struct sampler *sampler = context;
    if (name.length <= LONGEST_NAME)
        page_add(&sampler->names, &(struct item){.key = name});
    return true;
}

bool sampler_scan(struct sampler *sampler, struct error *err) {
    if (sampler->was_scanned || sampler->settings.proxy)
        return true;
    if (!sampler_connect(sampler, err))
        return false;
    struct keyspace_scan scan = {sampler->session,
                                 keep_name,
                                 sampler,
                                 .tolerates_repeats = true,
                                 .other = sampler->redis,
                                 .sample = SCAN_KEYS,
                                 .may_be_denied = true};
    sampler->was_scanned = true;
    if (!keyspace_scan_run(&scan, err))
        return hang_up(sampler);
    sampler->has_all_names = scan.is_whole && scan.visited == sampler->names.count;
    return true;
}

/* MEMORY USAGE comes first, because Redis counts it as neither a hit nor a miss. The next three
 * tell what it cannot, or stand in for it. They only estimate a collection, a few of whose members
 * may be huge, so one that seems small is weighed in full before it is read. */
enum read_step { ASK_USAGE, ASK_TYPE, ASK_TTL, ASK_SIZE, ASK_WEIGHT, ASK_VALUE, READ_STEPS };

struct read_pass {
    struct sampler *sampler;
    struct cached_keys keys;
    struct arena *arena;
    enum reading_depth depth;
    enum read_step step;
    size_t left, taken;
    uint64_t bytes;
};

static void on_answer(const struct request *request, const reply *answer) {
    const struct read_pass *reading = request->context;
    struct sampler *sampler = reading->sampler;
    struct cached_key *cached = &reading->keys.at[request->tag];
    if (reply_has_code(answer, "WRONGTYPE")) {
        cached->state = CACHED_OTHER_TYPE;
    } else if (reply_is_error(answer)) {
        if (reading->depth == READ_EVERY_VALUE && !reply_denies_command(answer))
            cached->state = CACHED_DENIED;
        else
            sampler->denied_steps |=
                ONE_OF(reading->step) | (reading->step == ASK_USAGE ? ONE_OF(ASK_WEIGHT) : 0);
        sampler->denial = show("%s", reply_text(answer).data);
        return;
    } else if (reading->step == ASK_USAGE || reading->step == ASK_WEIGHT) {
        cached->state = reply_is_number(answer) ? CACHED_PRESENT : CACHED_ABSENT;
        cached->bytes = (uint64_t)reply_number(answer);
        return;
    } else if (reading->step == ASK_TYPE) {
        cached->state = stored_type_named(reply_text(answer), &cached->stored.type) ? CACHED_PRESENT
                        : slice_equal(reply_text(answer), LITERAL("none"))          ? CACHED_ABSENT
                                                                           : CACHED_OTHER_TYPE;
    } else if (reading->step == ASK_TTL) {
        cached->state =
            reply_number(answer) == -2 ? CACHED_ABSENT : MAX(cached->state, CACHED_PRESENT);
        cached->lacks_ttl = reply_number(answer) == -1;
        cached->ttl = (double)reply_number(answer) / 1000;
    } else if (reading->step == ASK_SIZE) {
        cached->bytes = MAX((uint64_t)reply_number(answer), 1) *
                        (cached->stored.type == STORED_STRING ? 1 : GUESSED_MEMBER_BYTES);
    } else {
        cached->state = store_is_absent(cached->stored.type, answer) ? CACHED_ABSENT : CACHED_READ;
        stored_value_copy_reply(&cached->stored, answer, reading->arena);
    }
    if (sampler->is_job_server)
        redis_note_read(sampler->session->redis, cached->state != CACHED_ABSENT);
}

static bool choose(struct read_pass *reading, const struct cached_key *cached) {
    if (reading->taken == reading->left || cached->bytes == 0 || cached->bytes > LARGEST_VALUE ||
        (reading->depth == READ_VALUES && reading->taken >= LEAST_VALUES &&
         reading->bytes + cached->bytes > BUDGET))
        return false;
    reading->bytes += cached->bytes;
    reading->taken++;
    return true;
}

static bool is_due(struct read_pass *reading, struct cached_key *cached) {
    const bool is_present =
        reading->step == ASK_TTL ? cached_key_exists(cached) : cached->state == CACHED_PRESENT;
    if (reading->step == ASK_USAGE || !is_present)
        return reading->step <= ASK_TTL && cached->state == CACHED_UNASKED;
    if (reading->step == ASK_VALUE)
        return cached->is_chosen && cached->bytes <= LARGEST_VALUE;
    if (reading->step == ASK_WEIGHT) {
        cached->is_chosen = choose(reading, cached);
        return cached->is_chosen && cached->stored.type != STORED_STRING;
    }
    return reading->taken++ < reading->left && (reading->step != ASK_SIZE || cached->bytes == 0);
}

static void add_question(struct buffer *out, enum read_step step, const struct stored_value *of) {
    if (step == ASK_USAGE)
        redis_add_size_question(out, of->key);
    else if (step == ASK_WEIGHT)
        RESP(out, LITERAL("MEMORY"), LITERAL("USAGE"), of->key, LITERAL("SAMPLES"), LITERAL("0"));
    else if (step == ASK_VALUE)
        store_add_read(out, of->type, of->key);
    else
        RESP(out,
             slice_of(step == ASK_TYPE  ? "TYPE"
                      : step == ASK_TTL ? "PTTL"
                                        : stored_count_command(of->type)),
             of->key);
}

static bool ask_all(struct read_pass *reading, struct error *err) {
    struct sampler *sampler = reading->sampler;
    bool is_first = true;
    reading->taken = 0;
    FOR_EACH (key, reading->keys.at, reading->keys.count) {
        if (!is_due(reading, key) || (sampler->denied_steps & ONE_OF(reading->step)))
            continue;
        add_question(redis_command(sampler->redis), reading->step, &key->stored);
        const struct request request = {.key = key->stored.key,
                                        .handler = on_answer,
                                        .context = reading,
                                        .tag = (uint64_t)(key - reading->keys.at),
                                        .expected_error = "",
                                        .reply_bytes = reading->step == ASK_VALUE ? key->bytes : 0};
        /* One key goes first, so that a denial costs the server's logs one entry. */
        if (!redis_send(sampler->redis, &request, err) ||
            (is_first && !redis_drain(sampler->redis, err)))
            return false;
        is_first = false;
    }
    return redis_drain(sampler->redis, err);
}

/* Shards are told both before and after, so that any gate's window that has the reads sees it. */
static bool tell_shards(const struct sampler *sampler, bool reads_any, struct error *err) {
    const struct session *session = sampler->session;
    return !reads_any || !sampler->is_job_server || session->options->shard.count == 1 ||
           !session->redis_settings.writes || own_reads_announce(session->redis, err);
}

static bool may_exist(struct cached_keys keys) {
    FOR_EACH (key, keys.at, keys.count)
        if (key->state != CACHED_ABSENT)
            return true;
    return false;
}

bool sampler_read(struct sampler *sampler, struct cached_keys keys, size_t most,
                  enum reading_depth depth, struct arena *arena, struct error *err) {
    struct read_pass reading = {sampler, keys, arena, depth, .left = most};
    sampler->denied_steps =
        sampler->settings.proxy ? ONE_OF(ASK_USAGE) | ONE_OF(ASK_TYPE) | ONE_OF(ASK_WEIGHT) : 0;
    const unsigned needed = depth == READ_EVERY_VALUE ? ONE_OF(ASK_TYPE) | ONE_OF(ASK_TTL) : 0;
    /* READ_EVERY_VALUE begins with TYPE, so that its users need no right to MEMORY for strings. */
    for (reading.step = depth == READ_EVERY_VALUE ? ASK_TYPE : ASK_USAGE;
         keys.count > 0 && reading.step < READ_STEPS && !(sampler->denied_steps & needed);
         reading.step++) {
        if (depth == READ_TTLS && reading.step != ASK_USAGE && reading.step != ASK_TTL)
            continue;
        if (!sampler_connect(sampler, err) || !ask_all(&reading, err))
            return hang_up(sampler);
        if (reading.step == ASK_USAGE && !tell_shards(sampler, may_exist(keys), err))
            return false;
    }
    if (!tell_shards(sampler, may_exist(keys), err))
        return false;
    const bool is_denied = sampler->denied_steps & (needed | ONE_OF(ASK_SIZE) | ONE_OF(ASK_VALUE));
    sampler->denies_ttls = sampler->denied_steps & ONE_OF(ASK_TTL);
    FOR_EACH (cached, keys.at, keys.count)
        if (cached->state == CACHED_UNASKED || (is_denied && cached->state == CACHED_PRESENT))
            cached->state = CACHED_DENIED;
    return true;
}

struct endless_search {
    struct sampler *sampler;
    struct keyspace_scan scan;
    struct page *found;
};

static void on_life(const struct request *request, const reply *answer) {
    struct endless_search *search = request->context;
    if (reply_is_number(answer))
        redis_note_read(search->sampler->session->redis, reply_number(answer) != -2);
    if (reply_number(answer) == -1 && request->key.length <= LONGEST_NAME)
        page_add(search->found, &(struct item){.key = request->key});
    if (reply_denies_command(answer) || search->found->count >= MOST_ENDLESS)
        search->scan.until = clock_now();
}

/* One key goes first, so that a denial costs the server's logs one entry. */
static bool ask_life(void *context, struct slice name, struct error *err) {
    const struct endless_search *search = context;
    const struct request request = {name, .verb = "PTTL", .handler = on_life, .context = context,
                                    .expected_error = ""};
    const bool is_first = search->scan.visited == 1;
    return tell_shards(search->sampler, is_first, err) &&
           redis_send(search->sampler->redis, &request, err) &&
           (!is_first || redis_drain(search->sampler->redis, err));
}

bool sampler_find_endless(struct sampler *sampler, const struct template *tpl, double seconds,
                          struct page *found, struct error *err) {
    SCOPED(observation) seen = {0};
    SCOPED(buffer) glob = {0};
    for (size_t i = 0; i <= tpl->use_count; i++) {
        glob_add_literal(&glob, tpl->literals[i]);
        buffer_add_char(&glob, '*'); /* the last one is for a copy's number */
    }
    if (!sampler_connect(sampler, err) ||
        !redis_observe(sampler->redis, OBSERVE_PRIMARIES, &seen, err))
        return hang_up(sampler);
    bool has_any = false;
    FOR_EACH (node, seen.nodes, seen.count)
        has_any |= node->info.keys > node->info.expiring_keys;
    struct endless_search search = {sampler,
                                    {sampler->session, ask_life, &search, .tolerates_repeats = true,
                                     .other = sampler->redis, .match = buffer_text(&glob),
                                     .until = clock_now() + seconds, .may_be_denied = true},
                                    found};
    return !has_any || ((keyspace_scan_run(&search.scan, err) || hang_up(sampler)) &&
                        tell_shards(sampler, search.scan.visited > 0, err));
}
