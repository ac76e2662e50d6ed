#include "compare/sampler.h"

#include "base/retry.h"
#include "compare/stored_value.h"
#include "key/patterns.h"
#include "protocol/info.h"
#include "protocol/resp.h"
#include "redis/observe.h"
#include "redis/own_reads.h"
#include "store/store.h"

#include <stdio.h>

enum {
    SCAN_KEYS = 10000,
    SCAN_PAGE = 1000,
    SCAN_LEAST_PAGE = 100,
    LONGEST_NAME = 1024,
    NAME_REPLY_BYTES = 128
};
/* A few values are read even if they use up the budget, so that large ones are compared too. */
enum { LARGEST_VALUE = 1 << 20, BUDGET = 1 << 20, LEAST_VALUES = 4, GUESSED_MEMBER_BYTES = 1024 };

struct witness witness_of_job(struct session *session) {
    struct witness witness = {session, session->redis_settings, .is_job_server = true};
    witness.settings.writes = false;
    return witness;
}

bool witness_of_option(struct session *session, struct witness *witness, struct error *err) {
    const struct redis_settings *job = &session->redis_settings;
    *witness = (struct witness){session, .settings = {.timeout = session->plan->redis.timeout,
                                                      .tls = job->tls,
                                                      .proxy = job->proxy}};
    witness->settings.tls.server_name = NULL; /* that is the name of the plan's own server */
    return redis_url_parse(&witness->settings.url, session->options->compare_with, &session->arena,
                           err) ||
           failure_in(err, "the URL of --compare-with is malformed");
}

struct witness witness_of_database(const struct witness *witness, uint64_t database) {
    struct witness other = {witness->session, witness->settings,
                            .is_job_server = witness->is_job_server};
    other.settings.url.database = database;
    other.settings.url.names_database = true;
    return other;
}

bool witness_connect(struct witness *witness, struct error *err) {
    struct loop *loop = &witness->session->loop;
    struct retry retry = {.timeout = witness->settings.retry_timeout};
    while (witness->redis == NULL &&
           (witness->redis = redis_open(&witness->settings, loop, err)) == NULL &&
           witness->is_job_server && retry_again(&retry, loop, err))
        continue;
    witness->has_failed = witness->redis == NULL;
    return witness->redis != NULL;
}

/* Drops the connections and whatever has no reply yet. The next read connects again. */
static bool hang_up(struct witness *witness) {
    redis_close(witness->redis);
    witness->redis = NULL;
    witness->has_failed = true;
    return false;
}

void witness_free(struct witness *witness) {
    redis_close(witness->redis);
    page_free(&witness->names);
}

bool witness_find_databases(struct witness *witness, uint64_t guess, uint64_t *databases,
                            struct error *err) {
    enum { BITS = 64 };
    *databases = 0;
    if (witness->settings.proxy)
        return true;
    if (!witness_connect(witness, err))
        return false;
    if (redis_is_cluster(witness->redis))
        return true;
    RESP(redis_command(witness->redis), LITERAL("INFO"), LITERAL("keyspace"));
    reply *answer =
        redis_call(witness->redis,
                   (struct request){.node = redis_next_primary(witness->redis, &(size_t){0}),
                                    .expected_error = ""},
                   err);
    if (answer == NULL)
        return hang_up(witness);
    for (unsigned i = 0; i < BITS; i++) {
        const bool has_keys = reply_is_error(answer)
                                  ? i == guess
                                  : info_value(reply_text(answer), show("db%u", i).text).length > 0;
        *databases |= (uint64_t)(has_keys && i != witness->settings.url.database) << i;
    }
    reply_free(answer);
    return true;
}

struct cursor {
    struct witness *witness;
    struct redis_node *node;
    char position[DIGITS_MAX + 1];
    size_t pages_left, page_size;
};

static void ask_for_names(struct cursor *cursor);

static void on_names(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct cursor *cursor = context;
    struct witness *witness = cursor->witness;
    const reply *names = reply_at(answer, 1);
    for (size_t i = 0; i < reply_count(names); i++) {
        const struct slice name = reply_text(reply_at(names, i));
        witness->has_all_names &= name.length <= LONGEST_NAME;
        if (name.length <= LONGEST_NAME && !slice_starts(name, LITERAL("preheat:")))
            page_add(&witness->names, &(struct item){.key = name});
    }
    const struct slice next = reply_text(reply_at(answer, 0));
    if (slice_equal(next, LITERAL("0")))
        return;
    snprintf(cursor->position, sizeof cursor->position, "%.*s", (int)next.length, next.data);
    if (next.length > 0 && --cursor->pages_left > 0)
        ask_for_names(cursor);
    else
        witness->has_all_names = false;
}

static void ask_for_names(struct cursor *cursor) {
    struct redis *redis = cursor->witness->redis;
    RESP(redis_command(redis), LITERAL("SCAN"), slice_of(cursor->position), LITERAL("COUNT"),
         decimal(cursor->page_size, (char[DIGITS_MAX]){0}));
    redis_push(redis, &(struct request){.node = cursor->node,
                                        .handler = on_names,
                                        .context = cursor,
                                        .expected_error = ""});
}

bool witness_scan(struct witness *witness, struct error *err) {
    if (witness->was_scanned || witness->settings.proxy)
        return true;
    if (!witness_connect(witness, err))
        return false;
    size_t count = 0;
    for (size_t at = 0; redis_next_primary(witness->redis, &at) != NULL;)
        count++;
    const size_t share = MAX(SCAN_KEYS / MAX(count, 1), SCAN_LEAST_PAGE),
                 page_size = MIN(MIN(share, SCAN_PAGE),
                                 redis_reply_budget(witness->redis) / NAME_REPLY_BYTES);
    struct cursor *cursors = allocate(count, sizeof *cursors);
    witness->was_scanned = witness->has_all_names = true;
    for (size_t i = 0, at = 0; i < count; i++) {
        cursors[i] = (struct cursor){witness, redis_next_primary(witness->redis, &at), "0",
                                     share / page_size, page_size};
        ask_for_names(&cursors[i]);
    }
    const bool ok = redis_drain(witness->redis, err);
    if (!ok) {
        witness->has_all_names = false;
        hang_up(witness);
    }
    free(cursors);
    return ok;
}

/* MEMORY USAGE comes first, because Redis counts it as neither a hit nor a miss. The others tell
 * what it cannot, or stand in for it where it is denied. */
enum read_step { ASK_USAGE, ASK_TYPE, ASK_TTL, ASK_SIZE, ASK_VALUE, READ_STEPS };

struct reading {
    struct witness *witness;
    struct specimen *specimens;
    struct arena *arena;
    enum read_step step;
    size_t left, taken;
    uint64_t bytes;
};

static void take_type(struct specimen *specimen, struct slice name) {
    specimen->state = stored_type_named(name, &specimen->stored.type) ? SPECIMEN_PRESENT
                      : slice_equal(name, LITERAL("none"))            ? SPECIMEN_ABSENT
                                                                      : SPECIMEN_OTHER_TYPE;
}

static void take_value(struct specimen *specimen, const reply *answer, struct arena *arena) {
    struct stored_value *stored = &specimen->stored;
    specimen->state = store_is_absent(stored->type, answer) ? SPECIMEN_ABSENT : SPECIMEN_READ;
    stored_value_copy_reply(stored, answer, arena);
}

static void on_answer(void *context, uint64_t index, struct slice key, const reply *answer) {
    (void)key;
    const struct reading *reading = context;
    struct witness *witness = reading->witness;
    struct specimen *specimen = &reading->specimens[index];
    if (reply_has_code(answer, "WRONGTYPE")) {
        specimen->state = SPECIMEN_OTHER_TYPE;
    } else if (reply_is_error(answer)) {
        witness->denied_steps |= ONE_OF(reading->step);
        return;
    } else if (reading->step == ASK_USAGE) {
        specimen->state = reply_is_number(answer) ? SPECIMEN_PRESENT : SPECIMEN_ABSENT;
        specimen->bytes = (uint64_t)reply_number(answer);
        return;
    } else if (reading->step == ASK_TYPE) {
        take_type(specimen, reply_text(answer));
    } else if (reading->step == ASK_TTL) {
        specimen->state =
            reply_number(answer) == -2 ? SPECIMEN_ABSENT : MAX(specimen->state, SPECIMEN_PRESENT);
        specimen->lacks_ttl = reply_number(answer) == -1;
    } else if (reading->step == ASK_SIZE) {
        specimen->bytes = MAX((uint64_t)reply_number(answer), 1) *
                          (specimen->stored.type == STORED_STRING ? 1 : GUESSED_MEMBER_BYTES);
    } else {
        take_value(specimen, answer, reading->arena);
    }
    if (witness->is_job_server)
        redis_note_read(witness->session->redis, specimen->state != SPECIMEN_ABSENT);
}

static bool is_due(struct reading *reading, const struct specimen *specimen) {
    const bool is_present =
        reading->step == ASK_TTL ? specimen_exists(specimen) : specimen->state == SPECIMEN_PRESENT;
    if (reading->step == ASK_USAGE || (reading->step <= ASK_TTL && !is_present))
        return specimen->state == SPECIMEN_UNASKED;
    if (!is_present || reading->taken == reading->left)
        return false;
    if (reading->step == ASK_VALUE) {
        if (specimen->bytes == 0 || specimen->bytes > LARGEST_VALUE ||
            (reading->taken >= LEAST_VALUES && reading->bytes + specimen->bytes > BUDGET))
            return false;
        reading->bytes += specimen->bytes;
    }
    reading->taken++;
    return reading->step != ASK_SIZE || specimen->bytes == 0;
}

static void add_question(struct buffer *out, enum read_step step, const struct stored_value *of) {
    if (step == ASK_USAGE)
        RESP(out, LITERAL("MEMORY"), LITERAL("USAGE"), of->key);
    else if (step == ASK_VALUE)
        store_add_read(out, of->type, of->key);
    else
        RESP(out,
             slice_of(step == ASK_TYPE  ? "TYPE"
                      : step == ASK_TTL ? "PTTL"
                                        : stored_count_command(of->type)),
             of->key);
}

static bool ask_all(struct reading *reading, size_t count, struct error *err) {
    struct witness *witness = reading->witness;
    bool is_first = true;
    uint64_t unread = 0;
    reading->taken = 0;
    for (size_t i = 0; i < count && !(witness->denied_steps & ONE_OF(reading->step)); i++) {
        const struct stored_value *stored = &reading->specimens[i].stored;
        if (!is_due(reading, &reading->specimens[i]))
            continue;
        add_question(redis_command(witness->redis), reading->step, stored);
        const struct request request = {stored->key, .handler = on_answer, .context = reading,
                                        .tag = i, .expected_error = ""};
        unread += reading->step == ASK_VALUE ? reading->specimens[i].bytes : 0;
        /* One key goes first, so that a denial costs the server's logs one entry. */
        const bool waits = is_first || unread >= redis_reply_budget(witness->redis);
        if (!redis_send(witness->redis, &request, err) ||
            (waits && !redis_drain(witness->redis, err)))
            return false;
        unread = waits ? 0 : unread;
        is_first = false;
    }
    return redis_drain(witness->redis, err);
}

/* Shards are told both before and after, so that any gate's window that has the reads sees it. */
static bool tell_shards(const struct witness *witness, const struct specimen *specimens,
                        size_t count, struct error *err) {
    const struct session *session = witness->session;
    bool reads_any = false;
    for (size_t i = 0; i < count; i++)
        reads_any |= specimens[i].state != SPECIMEN_ABSENT;
    return !reads_any || !witness->is_job_server || session->options->shard.count == 1 ||
           !session->redis_settings.writes || own_reads_announce(session->redis, err);
}

bool witness_read(struct witness *witness, struct specimen *specimens, size_t count, size_t most,
                  enum reading_depth depth, struct arena *arena, struct error *err) {
    struct reading reading = {witness, specimens, arena, .left = most};
    witness->denied_steps = witness->settings.proxy ? ONE_OF(ASK_USAGE) | ONE_OF(ASK_TYPE) : 0;
    for (; count > 0 && reading.step < READ_STEPS; reading.step++) {
        if (depth == READ_TTLS && reading.step != ASK_USAGE && reading.step != ASK_TTL)
            continue;
        if (!witness_connect(witness, err) || !ask_all(&reading, count, err))
            return hang_up(witness);
        if (reading.step == ASK_USAGE && !tell_shards(witness, specimens, count, err))
            return false;
    }
    if (!tell_shards(witness, specimens, count, err))
        return false;
    const bool is_denied = witness->denied_steps & (ONE_OF(ASK_SIZE) | ONE_OF(ASK_VALUE));
    witness->denies_ttls = witness->denied_steps & ONE_OF(ASK_TTL);
    for (struct specimen *specimen = specimens; specimen < specimens + count; specimen++)
        if (specimen->state == SPECIMEN_UNASKED ||
            (is_denied && specimen->state == SPECIMEN_PRESENT))
            specimen->state = SPECIMEN_DENIED;
    return true;
}

static bool keep_endless(struct witness *witness, const reply *names, struct page *found,
                         struct error *err) {
    const size_t count = reply_count(names);
    struct arena arena = {0};
    struct specimen *specimens = arena_allocate(&arena, count, sizeof *specimens);
    for (size_t i = 0; i < count; i++)
        specimens[i] = (struct specimen){.stored.key = reply_text(reply_at(names, i)),
                                         .state = SPECIMEN_PRESENT};
    const bool ok = witness_read(witness, specimens, count, count, READ_TTLS, &arena, err);
    for (size_t i = 0; i < count; i++)
        if (specimens[i].lacks_ttl && specimens[i].stored.key.length <= LONGEST_NAME)
            page_add(found, &(struct item){.key = specimens[i].stored.key});
    arena_free(&arena);
    return ok;
}

static bool scan_for_endless(struct witness *witness, struct redis_node *node, struct slice glob,
                             double until, struct page *found, struct error *err) {
    const size_t page_size = MIN(SCAN_PAGE, redis_reply_budget(witness->redis) / NAME_REPLY_BYTES);
    char position[DIGITS_MAX + 1] = "0";
    bool ok = true, has_more = true;
    while (ok && has_more && found->count < SCAN_PAGE && clock_now() < until) {
        RESP(redis_command(witness->redis), LITERAL("SCAN"), slice_of(position), LITERAL("MATCH"),
             glob, LITERAL("COUNT"), decimal(page_size, (char[DIGITS_MAX]){0}));
        reply *answer =
            redis_call(witness->redis, (struct request){.node = node, .expected_error = ""}, err);
        if (answer == NULL)
            return hang_up(witness);
        const struct slice next = reply_text(reply_at(answer, 0));
        snprintf(position, sizeof position, "%.*s", (int)next.length, next.data);
        ok = keep_endless(witness, reply_at(answer, 1), found, err);
        has_more = next.length > 0 && !slice_equal(next, LITERAL("0")) && !witness->denies_ttls;
        reply_free(answer);
    }
    return ok;
}

bool witness_find_endless(struct witness *witness, const struct template *tpl, double seconds,
                          struct page *found, struct error *err) {
    struct observation seen = {0};
    struct buffer glob = {0};
    for (size_t i = 0; i <= tpl->use_count; i++) {
        glob_add_literal(&glob, tpl->literals[i]);
        buffer_add_char(&glob, '*'); /* the last one is for a copy's number */
    }
    bool ok = witness_connect(witness, err) &&
              (redis_observe(witness->redis, OBSERVE_PRIMARIES, &seen, err) || hang_up(witness));
    const double start = clock_now();
    for (size_t i = 0; ok && i < seen.count; i++)
        if (seen.nodes[i].info.keys > seen.nodes[i].info.expiring_keys)
            ok = scan_for_endless(witness, seen.nodes[i].node, buffer_slice(&glob),
                                  start + seconds * (double)(i + 1) / (double)seen.count, found,
                                  err);
    observation_free(&seen);
    buffer_free(&glob);
    return ok;
}
