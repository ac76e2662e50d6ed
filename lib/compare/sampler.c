#include "compare/sampler.h"

#include "protocol/info.h"
#include "redis/observe.h"
#include "redis/presence.h"
#include "store/store.h"

enum {
    SCAN_KEYS = 10000,
    SCAN_PAGE = 1000,
    SCAN_LEAST_PAGE = 100,
    LONGEST_NAME = 1024,
    NAME_REPLY_BYTES = 128
};
/* A few values are read even if they use up the budget, so that large ones are compared too. */
enum { LARGEST_VALUE = 1 << 20, BUDGET = 1 << 20, LEAST_VALUES = 4, GUESSED_MEMBER_BYTES = 1024 };

struct sampler sampler_of_job(struct session *session) {
    struct sampler sampler = {session, session->redis_settings, .is_job_server = true};
    sampler.settings.writes = false;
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

struct sampler sampler_of_database(const struct sampler *sampler, uint64_t database) {
    struct sampler other = {sampler->session, sampler->settings,
                            .is_job_server = sampler->is_job_server};
    other.settings.url.database = database;
    return other;
}

bool sampler_connect(struct sampler *sampler, struct error *err) {
    struct loop *loop = &sampler->session->loop;
    struct retry retry = {.timeout = sampler->settings.retry_timeout};
    while (sampler->redis == NULL &&
           (sampler->redis = redis_open(&sampler->settings, loop, err)) == NULL &&
           sampler->is_job_server && retry_again(&retry, loop, err))
        continue;
    sampler->has_failed = sampler->redis == NULL;
    return sampler->redis != NULL;
}

/* Drops the connections and whatever has no reply yet. The next read connects again. */
static bool hang_up(struct sampler *sampler) {
    redis_close(sampler->redis);
    sampler->redis = NULL;
    sampler->has_failed = true;
    return false;
}

void sampler_free(struct sampler *sampler) {
    redis_close(sampler->redis);
    page_free(&sampler->names);
}

bool sampler_find_databases(struct sampler *sampler, uint64_t guess, uint64_t *databases,
                            struct error *err) {
    enum { BITS = 64 };
    *databases = 0;
    if (sampler->settings.proxy)
        return true;
    if (!sampler_connect(sampler, err))
        return false;
    if (redis_is_cluster(sampler->redis))
        return true;
    RESP(redis_command(sampler->redis), LITERAL("INFO"), LITERAL("keyspace"));
    SCOPED_REPLY *answer =
        redis_call(sampler->redis,
                   (struct request){.node = redis_next_primary(sampler->redis, &(size_t){0}),
                                    .expected_error = ""},
                   err);
    if (answer == NULL)
        return hang_up(sampler);
    for (unsigned i = 0; i < BITS; i++) {
        const bool has_keys = reply_is_error(answer)
                                  ? i == guess
                                  : info_value(reply_text(answer), show("db%u", i).text).length > 0;
        *databases |= (uint64_t)(has_keys && i != sampler->settings.url.database) << i;
    }
    return true;
}

struct name_scan {
    struct sampler *sampler;
    struct redis_node *node;
    char position[DIGITS_MAX + 1];
    size_t pages_left, page_size;
};

static void ask_for_names(struct name_scan *cursor);

static void on_names(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct name_scan *cursor = context;
    struct sampler *sampler = cursor->sampler;
    const reply *names = reply_at(answer, 1);
    for (size_t i = 0; i < reply_count(names); i++) {
        const struct slice name = reply_text(reply_at(names, i));
        sampler->has_all_names &= name.length <= LONGEST_NAME;
        if (name.length <= LONGEST_NAME && !slice_starts(name, LITERAL("preheat:")))
            page_add(&sampler->names, &(struct item){.key = name});
    }
    const struct slice next = reply_text(reply_at(answer, 0));
    if (slice_equal(next, LITERAL("0")))
        return;
    snprintf(cursor->position, sizeof cursor->position, "%.*s", (int)next.length, next.data);
    if (next.length > 0 && --cursor->pages_left > 0)
        ask_for_names(cursor);
    else
        sampler->has_all_names = false;
}

static void ask_for_names(struct name_scan *cursor) {
    struct redis *redis = cursor->sampler->redis;
    RESP(redis_command(redis), LITERAL("SCAN"), slice_of(cursor->position), LITERAL("COUNT"),
         decimal(cursor->page_size, (char[DIGITS_MAX]){0}));
    redis_push(redis, &(struct request){.node = cursor->node,
                                        .handler = on_names,
                                        .context = cursor,
                                        .expected_error = ""});
}

bool sampler_scan(struct sampler *sampler, struct error *err) {
    if (sampler->was_scanned || sampler->settings.proxy)
        return true;
    if (!sampler_connect(sampler, err))
        return false;
    size_t count = 0;
    for (size_t at = 0; redis_next_primary(sampler->redis, &at) != NULL;)
        count++;
    const size_t share = MAX(SCAN_KEYS / MAX(count, 1), SCAN_LEAST_PAGE),
                 page_size = MIN(MIN(share, SCAN_PAGE),
                                 redis_reply_budget(sampler->redis) / NAME_REPLY_BYTES);
    struct name_scan *cursors = allocate(count, sizeof *cursors);
    sampler->was_scanned = sampler->has_all_names = true;
    for (size_t i = 0, at = 0; i < count; i++) {
        cursors[i] = (struct name_scan){sampler, redis_next_primary(sampler->redis, &at), "0",
                                        share / page_size, page_size};
        ask_for_names(&cursors[i]);
    }
    const bool ok = redis_drain(sampler->redis, err);
    if (!ok) {
        sampler->has_all_names = false;
        hang_up(sampler);
    }
    free(cursors);
    return ok;
}

/* MEMORY USAGE comes first, because Redis counts it as neither a hit nor a miss. The others tell
 * what it cannot, or stand in for it where it is denied. */
enum read_step { ASK_USAGE, ASK_TYPE, ASK_TTL, ASK_SIZE, ASK_VALUE, READ_STEPS };

struct read_pass {
    struct sampler *sampler;
    struct cached_key *cached_keys;
    struct arena *arena;
    enum read_step step;
    size_t left, taken;
    uint64_t bytes;
};

static void take_type(struct cached_key *cached, struct slice name) {
    cached->state = stored_type_named(name, &cached->stored.type) ? CACHED_PRESENT
                    : slice_equal(name, LITERAL("none"))          ? CACHED_ABSENT
                                                                  : CACHED_OTHER_TYPE;
}

static void take_value(struct cached_key *cached, const reply *answer, struct arena *arena) {
    struct stored_value *stored = &cached->stored;
    cached->state = store_is_absent(stored->type, answer) ? CACHED_ABSENT : CACHED_READ;
    stored_value_copy_reply(stored, answer, arena);
}

static void on_answer(void *context, uint64_t index, struct slice key, const reply *answer) {
    (void)key;
    const struct read_pass *reading = context;
    struct sampler *sampler = reading->sampler;
    struct cached_key *cached = &reading->cached_keys[index];
    if (reply_has_code(answer, "WRONGTYPE")) {
        cached->state = CACHED_OTHER_TYPE;
    } else if (reply_is_error(answer)) {
        sampler->denied_steps |= ONE_OF(reading->step);
        return;
    } else if (reading->step == ASK_USAGE) {
        cached->state = reply_is_number(answer) ? CACHED_PRESENT : CACHED_ABSENT;
        cached->bytes = (uint64_t)reply_number(answer);
        return;
    } else if (reading->step == ASK_TYPE) {
        take_type(cached, reply_text(answer));
    } else if (reading->step == ASK_TTL) {
        cached->state =
            reply_number(answer) == -2 ? CACHED_ABSENT : MAX(cached->state, CACHED_PRESENT);
        cached->lacks_ttl = reply_number(answer) == -1;
    } else if (reading->step == ASK_SIZE) {
        cached->bytes = MAX((uint64_t)reply_number(answer), 1) *
                        (cached->stored.type == STORED_STRING ? 1 : GUESSED_MEMBER_BYTES);
    } else {
        take_value(cached, answer, reading->arena);
    }
    if (sampler->is_job_server)
        redis_note_read(sampler->session->redis, cached->state != CACHED_ABSENT);
}

static bool is_due(struct read_pass *reading, const struct cached_key *cached) {
    const bool is_present =
        reading->step == ASK_TTL ? cached_key_exists(cached) : cached->state == CACHED_PRESENT;
    if (reading->step == ASK_USAGE || (reading->step <= ASK_TTL && !is_present))
        return cached->state == CACHED_UNASKED;
    if (!is_present || reading->taken == reading->left)
        return false;
    if (reading->step == ASK_VALUE) {
        if (cached->bytes == 0 || cached->bytes > LARGEST_VALUE ||
            (reading->taken >= LEAST_VALUES && reading->bytes + cached->bytes > BUDGET))
            return false;
        reading->bytes += cached->bytes;
    }
    reading->taken++;
    return reading->step != ASK_SIZE || cached->bytes == 0;
}

static void add_question(struct buffer *out, enum read_step step, const struct stored_value *of) {
    if (step == ASK_USAGE)
        redis_add_size_question(out, of->key);
    else if (step == ASK_VALUE)
        store_add_read(out, of->type, of->key);
    else
        RESP(out,
             slice_of(step == ASK_TYPE  ? "TYPE"
                      : step == ASK_TTL ? "PTTL"
                                        : stored_count_command(of->type)),
             of->key);
}

static bool ask_all(struct read_pass *reading, size_t count, struct error *err) {
    struct sampler *sampler = reading->sampler;
    bool is_first = true;
    reading->taken = 0;
    for (size_t i = 0; i < count && !(sampler->denied_steps & ONE_OF(reading->step)); i++) {
        const struct stored_value *stored = &reading->cached_keys[i].stored;
        if (!is_due(reading, &reading->cached_keys[i]))
            continue;
        add_question(redis_command(sampler->redis), reading->step, stored);
        const size_t bytes = reading->step == ASK_VALUE ? reading->cached_keys[i].bytes : 0;
        const struct request request = {stored->key, .handler = on_answer, .context = reading,
                                        .tag = i,    .expected_error = "", .reply_bytes = bytes};
        /* One key goes first, so that a denial costs the server's logs one entry. */
        if (!redis_send(sampler->redis, &request, err) ||
            (is_first && !redis_drain(sampler->redis, err)))
            return false;
        is_first = false;
    }
    return redis_drain(sampler->redis, err);
}

/* Shards are told both before and after, so that any gate's window that has the reads sees it. */
static bool tell_shards(const struct sampler *sampler, const struct cached_key *cached_keys,
                        size_t count, struct error *err) {
    const struct session *session = sampler->session;
    bool reads_any = false;
    for (size_t i = 0; i < count; i++)
        reads_any |= cached_keys[i].state != CACHED_ABSENT;
    return !reads_any || !sampler->is_job_server || session->options->shard.count == 1 ||
           !session->redis_settings.writes || own_reads_announce(session->redis, err);
}

bool sampler_read(struct sampler *sampler, struct cached_key *cached_keys, size_t count,
                  size_t most, enum reading_depth depth, struct arena *arena, struct error *err) {
    struct read_pass reading = {sampler, cached_keys, arena, .left = most};
    sampler->denied_steps = sampler->settings.proxy ? ONE_OF(ASK_USAGE) | ONE_OF(ASK_TYPE) : 0;
    for (; count > 0 && reading.step < READ_STEPS; reading.step++) {
        if (depth == READ_TTLS && reading.step != ASK_USAGE && reading.step != ASK_TTL)
            continue;
        if (!sampler_connect(sampler, err) || !ask_all(&reading, count, err))
            return hang_up(sampler);
        if (reading.step == ASK_USAGE && !tell_shards(sampler, cached_keys, count, err))
            return false;
    }
    if (!tell_shards(sampler, cached_keys, count, err))
        return false;
    const bool is_denied = sampler->denied_steps & (ONE_OF(ASK_SIZE) | ONE_OF(ASK_VALUE));
    sampler->denies_ttls = sampler->denied_steps & ONE_OF(ASK_TTL);
    FOR_EACH (cached, cached_keys, count)
        if (cached->state == CACHED_UNASKED || (is_denied && cached->state == CACHED_PRESENT))
            cached->state = CACHED_DENIED;
    return true;
}

static bool keep_endless(struct sampler *sampler, const reply *names, struct page *found,
                         struct error *err) {
    const size_t count = reply_count(names);
    SCOPED(arena) arena = {0};
    struct cached_key *cached_keys = arena_allocate(&arena, count, sizeof *cached_keys);
    for (size_t i = 0; i < count; i++)
        cached_keys[i] = (struct cached_key){.stored.key = reply_text(reply_at(names, i)),
                                             .state = CACHED_PRESENT};
    const bool ok = sampler_read(sampler, cached_keys, count, count, READ_TTLS, &arena, err);
    FOR_EACH (cached_key, cached_keys, count)
        if (cached_key->lacks_ttl && cached_key->stored.key.length <= LONGEST_NAME)
            page_add(found, &(struct item){.key = cached_key->stored.key});
    return ok;
}

static bool scan_for_endless(struct sampler *sampler, struct redis_node *node, struct slice glob,
                             double until, struct page *found, struct error *err) {
    const size_t page_size = MIN(SCAN_PAGE, redis_reply_budget(sampler->redis) / NAME_REPLY_BYTES);
    char position[DIGITS_MAX + 1] = "0";
    bool ok = true, has_more = true;
    while (ok && has_more && found->count < SCAN_PAGE && clock_now() < until) {
        RESP(redis_command(sampler->redis), LITERAL("SCAN"), slice_of(position), LITERAL("MATCH"),
             glob, LITERAL("COUNT"), decimal(page_size, (char[DIGITS_MAX]){0}));
        SCOPED_REPLY *answer =
            redis_call(sampler->redis, (struct request){.node = node, .expected_error = ""}, err);
        if (answer == NULL)
            return hang_up(sampler);
        const struct slice next = reply_text(reply_at(answer, 0));
        snprintf(position, sizeof position, "%.*s", (int)next.length, next.data);
        ok = keep_endless(sampler, reply_at(answer, 1), found, err);
        has_more = next.length > 0 && !slice_equal(next, LITERAL("0")) && !sampler->denies_ttls;
    }
    return ok;
}

bool sampler_find_endless(struct sampler *sampler, const struct template *tpl, double seconds,
                          struct page *found, struct error *err) {
    SCOPED(observation) seen = {0};
    SCOPED(buffer) glob = {0};
    for (size_t i = 0; i <= tpl->use_count; i++) {
        glob_add_literal(&glob, tpl->literals[i]);
        buffer_add_char(&glob, '*'); /* the last one is for a copy's number */
    }
    bool ok = sampler_connect(sampler, err) &&
              (redis_observe(sampler->redis, OBSERVE_PRIMARIES, &seen, err) || hang_up(sampler));
    const double start = clock_now();
    for (size_t i = 0; ok && i < seen.count; i++)
        if (seen.nodes[i].info.keys > seen.nodes[i].info.expiring_keys)
            ok = scan_for_endless(sampler, seen.nodes[i].node, buffer_slice(&glob),
                                  start + seconds * (double)(i + 1) / (double)seen.count, found,
                                  err);
    return ok;
}
