/* Scans the keys, and keeps figures for each pattern and for all of them together. */
#include "commands/audit/audit.h"
#include "key/purpose.h"
#include "store/keyspace_scan.h"

/* A pattern's first keys are asked for their type, and then one in so many. Keys that keep opening
 * patterns would all be first keys, so these have an allowance that grows with the scan. */
enum { FIRST_TYPES = 64, TYPE_STRIDE = 128, TYPE_ALLOWANCE = 20000, EXAMPLE_BYTES = 128 };
enum { BIGGEST_KEYS = 10 };

const char *const audit_type_names[] = {"list", "stream", "string", "hash", "set", "zset", "other"};
enum { QUEUE_TYPES = 2 }; /* the first of those names */

struct pattern_figures {
    /* Keys with no TTL are sampled apart, so that a few among many are not missed. */
    struct stratum {
        uint64_t keys, types[AUDIT_TYPES];
    } lasting, expiring;
    uint64_t bytes, measured;
    double shortest_ttl, longest_ttl;
    struct expiry_counts expiries;
    double weight; /* says which patterns are listed */
    size_t example_length;
    char example[EXAMPLE_BYTES]; /* a key with no TTL that is not known to be a queue */
};

static void widen_ttls(struct pattern_figures *figures, double shortest, double longest) {
    figures->shortest_ttl =
        figures->expiring.keys > 0 ? fmin(figures->shortest_ttl, shortest) : shortest;
    figures->longest_ttl = fmax(figures->longest_ttl, longest);
}

static void keep_example(struct pattern_figures *figures, struct slice key) {
    figures->example_length = MIN(key.length, sizeof figures->example);
    memcpy(figures->example, key.data, figures->example_length);
}

static void add_stratum(struct stratum *into, const struct stratum *from) {
    into->keys += from->keys;
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        into->types[i] += from->types[i];
}

static uint64_t sampled(const struct stratum *stratum, size_t first_type) {
    uint64_t count = 0;
    for (size_t i = first_type; i < AUDIT_TYPES; i++)
        count += stratum->types[i];
    return count;
}

static void merge_figures(void *into_payload, void *from_payload) {
    struct pattern_figures *into = into_payload, *from = from_payload;
    if (from->expiring.keys > 0)
        widen_ttls(into, from->shortest_ttl, from->longest_ttl);
    if (into->lasting.keys == 0 || sampled(&from->lasting, QUEUE_TYPES) > 0)
        keep_example(into, (struct slice){from->example, from->example_length});
    add_stratum(&into->lasting, &from->lasting);
    add_stratum(&into->expiring, &from->expiring);
    into->bytes += from->bytes;
    into->measured += from->measured;
    expiry_counts_merge(&into->expiries, &from->expiries);
}

struct audit_scan {
    struct keyspace_scan keys;
    struct audit_result *found;
    struct patterns patterns;
    size_t tally_slots;
    uint64_t types_asked;
    uint64_t last_serial; /* of the key whose TTL came last; `last` is its pattern's */
    struct pattern_figures *last;
    bool sizes_are_denied, types_are_denied;
};

static void on_type(const struct request *request, const reply *answer) {
    struct audit_scan *scan = request->context;
    struct pattern_figures *figures = patterns_find(&scan->patterns, request->key);
    scan->types_are_denied |= reply_denies_command(answer);
    if (reply_is_error(answer) || figures == NULL ||
        slice_equal(reply_text(answer), LITERAL("none")))
        return;
    size_t index = 0;
    while (index < AUDIT_TYPES - 1 && strcmp(reply_text(answer).data, audit_type_names[index]) != 0)
        index++;
    const bool has_ttl = request->tag;
    (has_ttl ? &figures->expiring : &figures->lasting)->types[index]++;
    if (!has_ttl && index >= QUEUE_TYPES)
        keep_example(figures, request->key);
}

static void on_ttl(const struct request *request, const reply *answer) {
    const struct slice key = request->key;
    struct audit_scan *scan = request->context;
    struct session *session = scan->keys.session;
    const long long left = reply_number(answer);
    if (reply_is_error(answer))
        session_skip_check(session, "the keys that this user may not read");
    if (reply_is_error(answer) || left == -2)
        return;
    struct pattern_figures *figures = scan->last = patterns_add(&scan->patterns, key);
    scan->last_serial = request->tag;
    scan->found->scanned++;
    scan->found->no_ttl += left < 0;
    if (left >= 0) {
        const double ttl = (double)left / 1000, expiry = session_time(session) + ttl;
        widen_ttls(figures, ttl, ttl);
        figures->expiries.shared_slots = &scan->tally_slots;
        expiry_counts_add(&figures->expiries, (uint64_t)expiry, 1);
        ++*number_map_at(&session->result->expiries, (uint64_t)expiry);
    } else if (figures->lasting.keys == 0) {
        keep_example(figures, key);
    }
    const uint64_t turn = ++(left >= 0 ? &figures->expiring : &figures->lasting)->keys;
    const bool is_first = turn <= FIRST_TYPES &&
                          scan->types_asked < TYPE_ALLOWANCE + scan->found->scanned / FIRST_TYPES;
    scan->types_asked += is_first;
    const struct request next = {
        key,           .handler = on_type, .context = scan, .tag = left >= 0, .expected_error = "",
        .verb = "TYPE"};
    if ((is_first || turn % TYPE_STRIDE == 0) && !scan->types_are_denied)
        redis_push(session->redis, &next);
}

static void on_size(const struct request *request, const reply *answer) {
    struct audit_scan *scan = request->context;
    scan->sizes_are_denied |= reply_denies_command(answer);
    if (!reply_is_number(answer))
        return;
    ranking_offer(&scan->found->biggest, request->key, (double)reply_number(answer));
    struct pattern_figures *figures = request->tag == scan->last_serial
                                          ? scan->last
                                          : patterns_find(&scan->patterns, request->key);
    if (figures != NULL) {
        figures->bytes += (uint64_t)reply_number(answer);
        figures->measured++;
    }
}

/* The TTL is asked for first, because its reply finds the pattern that the size is added to. */
static bool visit(void *context, struct slice key, struct error *err) {
    struct audit_scan *scan = context;
    struct redis *redis = scan->keys.session->redis;
    struct request request = {key,
                              .handler = on_ttl,
                              .context = scan,
                              .tag = scan->keys.visited,
                              .expected_error = "NOPERM",
                              .verb = "PTTL"};
    if (!scan->sizes_are_denied) {
        redis_push(redis, &request);
        RESP(redis_command(redis), LITERAL("MEMORY"), LITERAL("USAGE"), key);
        request = (struct request){key, .handler = on_size, .context = scan, .tag = request.tag,
                                   .expected_error = ""};
    }
    return redis_send(redis, &request, err);
}

static uint64_t scaled(uint64_t count, double scale) {
    return (uint64_t)llround((double)count * scale);
}

static void share_types(struct audited_pattern *row, const struct pattern_figures *figures) {
    const struct stratum *strata[] = {&figures->lasting, &figures->expiring};
    uint64_t known = 0;
    for (size_t i = 0; i < LENGTH(strata); i++)
        known += sampled(strata[i], 0) > 0 ? strata[i]->keys : 0;
    for (size_t i = 0; i < LENGTH(strata) && known > 0; i++)
        for (size_t type = 0; type < AUDIT_TYPES; type++)
            row->type_shares[type] += (double)strata[i]->types[type] * (double)strata[i]->keys /
                                      (double)MAX(sampled(strata[i], 0), 1) / (double)known;
}

/* A tally that has dropped its quiet seconds makes any busy one look like a cliff. So its cliffs
 * count only where the whole keyspace has one too. */
static struct cliffs find_cliffs(const struct expiry_counts *tally, const struct result *result) {
    const struct audit_result *whole = result->own;
    struct cliffs own = cliffs_find(&tally->seconds, (int64_t)result->expiries_from), kept = {0};
    FOR_EACH (cliff, own.at, own.count) {
        bool is_real = !tally->has_forgotten;
        FOR_EACH (other, whole->cliffs.at, whole->cliffs.count)
            is_real |= cliff->start < other->start + other->seconds &&
                       other->start < cliff->start + cliff->seconds;
        if (is_real)
            kept.at[kept.count++] = *cliff;
    }
    return kept;
}

/* An example goes into JUnit too, where even a bare token must not stand. */
static struct slice example_of(struct slice key, struct slice glob, struct arena *arena) {
    return !text_has_token(key) ? key_masked(key, arena) : glob.data != NULL ? glob : LITERAL("*");
}

static struct audited_pattern row_of(const struct pattern *pattern, struct result *result) {
    const struct audit_result *whole = result->own;
    const struct pattern_figures *figures = pattern->payload;
    const struct number_map *seconds = &figures->expiries.seconds;
    const uint64_t scanned = figures->lasting.keys + figures->expiring.keys;
    const uint64_t typed = sampled(&figures->lasting, 0);
    const double typed_share = typed > 0
                                   ? (double)sampled(&figures->lasting, QUEUE_TYPES) / (double)typed
                                   : 1,
                 no_queues = key_purpose(pattern->glob) == PURPOSE_QUEUE ? 0 : typed_share;
    /* A pattern that is one whole key stands for no others. */
    const bool is_one_key = pattern->count == 1 && slice_equal(pattern->glob, pattern->example);
    const double scale = is_one_key ? 1 : whole->scale;
    struct audited_pattern row = {
        .glob = pattern->glob,
        .example = example_of(pattern->example, pattern->glob, &result->arena),
        .scanned = scanned,
        .keys = scaled(scanned, scale),
        .no_ttl = scaled(figures->lasting.keys, scale),
        .lack_ttl = scaled(figures->lasting.keys, scale * no_queues),
        .lack_ttl_example = example_of((struct slice){figures->example, figures->example_length},
                                       pattern->glob, &result->arena),
        .bytes = figures->measured > 0 ? round((double)figures->bytes * scale) : (double)NAN,
        .shortest_ttl = figures->expiring.keys > 0 ? figures->shortest_ttl : (double)NAN,
        .longest_ttl = figures->expiring.keys > 0 ? figures->longest_ttl : (double)NAN,
        .peak = scaled(histogram_of(seconds, (int64_t)result->expiries_from).peak, scale),
        .keys_at_peak = scaled(number_map_get(seconds, (uint64_t)whole->histogram.peak_at), scale)};
    share_types(&row, figures);
    row.cliffs = find_cliffs(&figures->expiries, result);
    FOR_EACH (cliff, row.cliffs.at, row.cliffs.count) {
        cliff->keys = scaled(cliff->keys, scale);
        cliff->peak = scaled(cliff->peak, scale);
    }
    return row;
}

/* A TTL is the lifetime of a session, a lock or a job, so none of those may be respread. */
static const char *remedy_for(struct slice glob, struct slice also_matched, struct arena *arena) {
    if (key_purpose(glob) != PURPOSE_CACHE)
        return "leave these TTLs as they are: the keys look like sessions, tokens, locks or queues";
    if (key_purpose(also_matched) != PURPOSE_CACHE)
        return arena_printf(arena,
                            "add jitter where the keys are written; a pattern for them would also "
                            "take %s, whose TTLs must stay",
                            show_quoted(also_matched).text);
    struct buffer text = {0};
    text_add_printable(&text, glob);
    const bool is_plain = slice_equal(buffer_slice(&text), glob);
    text.length = 0;
    buffer_printf(&text, "flatten with preheat respread --match %s'", is_plain ? "" : "$");
    for (size_t i = 0; i < glob.length; i++) {
        const unsigned char byte = (unsigned char)glob.data[i];
        if (byte == '\0') /* which no argument can hold */
            buffer_add_char(&text, '?');
        else if (!is_plain && (byte < ' ' || byte > '~' || byte == '\'' || byte == '\\'))
            buffer_printf(&text, "\\x%02x", byte);
        else
            buffer_add(&text, byte == '\'' ? LITERAL("'\\''") : (struct slice){&glob.data[i], 1});
    }
    buffer_add_char(&text, '\'');
    if (also_matched.data != NULL)
        buffer_printf(&text, " (which also matches %s)", show_quoted(also_matched).text);
    buffer_add(&text, LITERAL(", and add jitter where the keys are written"));
    return buffer_move(&text, arena).data;
}

static struct pattern_figures *figures_of(const struct pattern *pattern) {
    return pattern->payload;
}

static int by_glob(const void *a, const void *b) {
    return slice_compare(((const struct pattern *)a)->glob, ((const struct pattern *)b)->glob);
}

static int heaviest_first(const void *a, const void *b) {
    const double one = figures_of(a)->weight, other = figures_of(b)->weight;
    return one != other ? (one < other ? 1 : -1) : by_glob(a, b);
}

static int commonest_first(const void *a, const void *b) {
    const struct audited_pattern *one = a, *other = b;
    return one->keys != other->keys ? (one->keys < other->keys ? 1 : -1)
                                    : slice_compare(one->glob, other->glob);
}

/* Two branches of the tree may be spelled alike, and a metric's labels must not repeat. */
static size_t join_twins(struct pattern *all, size_t count) {
    qsort(all, count, sizeof *all, by_glob);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && slice_equal(all[kept - 1].glob, all[i].glob)) {
            merge_figures(all[kept - 1].payload, all[i].payload);
            all[kept - 1].count += all[i].count;
        } else {
            all[kept++] = all[i];
        }
    }
    return kept;
}

/* Patterns with a cliff come first, and then those with a large share of the keys or the memory. */
static void rank(struct pattern *all, size_t count, const struct result *result) {
    const struct audit_result *whole = result->own;
    double bytes = 1;
    FOR_EACH (pattern, all, count)
        bytes += (double)figures_of(pattern)->bytes;
    FOR_EACH (pattern, all, count) {
        struct pattern_figures *figures = pattern->payload;
        const struct cliffs cliffs = find_cliffs(&figures->expiries, result);
        const double share =
            fmax((double)pattern->count / (double)whole->scanned, (double)figures->bytes / bytes);
        figures->weight = cliffs.count > 0 ? (double)cliffs.at[0].keys : share;
    }
    qsort(all, count, sizeof *all, heaviest_first);
}

/* A glob's * also takes separators, so product:* matches the keys of product:*:lock too. One
 * that is no cache comes before any other. */
static struct slice find_overlap(struct slice glob, const struct pattern *all, size_t count) {
    struct slice found = {0};
    FOR_EACH (other, all, count)
        if (key_purpose(found) == PURPOSE_CACHE && figures_of(other)->expiring.keys > 0 &&
            !slice_equal(other->glob, glob) && glob_matches(glob.data, other->example) &&
            (found.data == NULL || key_purpose(other->glob) != PURPOSE_CACHE))
            found = other->glob;
    return found;
}

static void list_patterns(struct patterns *patterns, struct result *result) {
    struct audit_result *found = result->own;
    struct pattern_figures rest = {0};
    size_t count;
    struct pattern *all = patterns_list(patterns, &result->arena, &count);
    count = join_twins(all, count);
    rank(all, count, result);
    FOR_EACH (pattern, all, count) {
        found->has_more_than_a_cache |= key_purpose(pattern->glob) != PURPOSE_CACHE;
        if (found->listed_count == PATTERNS_LISTED) {
            merge_figures(&rest, pattern->payload);
            found->other_count++;
        } else {
            struct audited_pattern *row = &found->listed[found->listed_count++];
            *row = row_of(pattern, result);
            row->remedy =
                remedy_for(row->glob, find_overlap(row->glob, all, count), &result->arena);
        }
    }
    qsort(found->listed, found->listed_count, sizeof *found->listed, commonest_first);
    found->others = row_of(&(struct pattern){.payload = &rest}, result);
    expiry_counts_free(&rest.expiries);
}

static void free_figures(void *payload) {
    expiry_counts_free(&((struct pattern_figures *)payload)->expiries);
}

bool audit_scan(struct session *session, struct error *err) {
    struct result *result = session->result;
    struct audit_result *found = result->own;
    struct audit_scan scan = {{session, visit, &scan, .scale = 1},
                              found,
                              .patterns = {sizeof *scan.last, .merge = merge_figures}};
    found->biggest.limit = BIGGEST_KEYS;
    found->is_done = keyspace_scan_run(&scan.keys, err);
    session_settle(session);
    if (scan.sizes_are_denied)
        session_skip_check(session, "the biggest keys: Redis denies MEMORY");
    if (scan.types_are_denied)
        session_skip_check(session, "which patterns are queues: Redis denies TYPE");
    found->scale = scan.keys.scale;
    result->expiries_from = session_time(session);
    found->histogram = histogram_of(&result->expiries, (int64_t)result->expiries_from);
    found->cliffs = cliffs_find(&result->expiries, (int64_t)result->expiries_from);
    /* A key with no TTL may be the only copy, and --match hides the other keys. */
    found->has_more_than_a_cache = found->no_ttl > 0 || session->options->match != NULL;
    list_patterns(&scan.patterns, result);
    patterns_free(&scan.patterns, free_figures);
    ranking_finish(&found->biggest);
    FOR_EACH (big, found->biggest.at, found->biggest.count) {
        const struct slice masked = key_masked(ranked_key(big), &result->arena);
        big->length = MIN(masked.length, big->length);
        memmove(big->key, masked.data, big->length);
    }
    if (found->is_done && scan.keys.visited > 0 && found->scanned == 0 &&
        result->not_checked.count > 0)
        return failure(err, ERROR_FAILED,
                       "this Redis user may not read the TTL of any key that was found");
    return found->is_done;
}
