#include "commands/audit/patterns.h"

#include "key/purpose.h"
#include "ttl/expiries.h"

#include <fnmatch.h>
#include <math.h>

/* A pattern's first keys are asked for their type, and then one in so many. Keys that keep opening
 * patterns would all be first keys, so these have an allowance that grows with the scan. */
enum { FIRST_TYPES = 64, TYPE_STRIDE = 128, TYPE_ALLOWANCE = 20000, EXAMPLE_BYTES = 128 };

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

bool audit_note_key(struct audited_patterns *by_pattern, uint64_t serial, struct slice key,
                    double ttl, double now) {
    if (by_pattern->counted++ == 0)
        by_pattern->patterns = (struct patterns){sizeof *by_pattern->last, .merge = merge_figures};
    struct pattern_figures *figures = by_pattern->last = patterns_add(&by_pattern->patterns, key);
    by_pattern->last_serial = serial;
    if (ttl >= 0) {
        widen_ttls(figures, ttl, ttl);
        figures->expiries.shared_slots = &by_pattern->tally_slots;
        expiry_counts_add(&figures->expiries, (uint64_t)(now + ttl), 1);
    } else if (figures->lasting.keys == 0) {
        keep_example(figures, key);
    }
    const uint64_t turn = ++(ttl >= 0 ? &figures->expiring : &figures->lasting)->keys;
    const bool is_first =
        turn <= FIRST_TYPES &&
        by_pattern->types_asked < TYPE_ALLOWANCE + by_pattern->counted / FIRST_TYPES;
    by_pattern->types_asked += is_first;
    return is_first || turn % TYPE_STRIDE == 0;
}

void audit_note_size(struct audited_patterns *by_pattern, uint64_t serial, struct slice key,
                     uint64_t bytes) {
    struct pattern_figures *figures = serial == by_pattern->last_serial
                                          ? by_pattern->last
                                          : patterns_find(&by_pattern->patterns, key);
    if (figures == NULL)
        return;
    figures->bytes += bytes;
    figures->measured++;
}

void audit_note_type(struct audited_patterns *by_pattern, struct slice key, bool has_ttl,
                     struct slice type) {
    struct pattern_figures *figures = patterns_find(&by_pattern->patterns, key);
    if (figures == NULL || slice_equal(type, LITERAL("none")))
        return;
    size_t index = 0;
    while (index < AUDIT_TYPES - 1 && !slice_equal(type, slice_of(audit_type_names[index])))
        index++;
    (has_ttl ? &figures->expiring : &figures->lasting)->types[index]++;
    if (!has_ttl && index >= QUEUE_TYPES)
        keep_example(figures, key);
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
static size_t find_cliffs(const struct expiry_counts *tally, const struct keyspace_figures *whole,
                          struct cliff cliffs[static CLIFFS_KEPT]) {
    const size_t count = cliffs_find(&tally->seconds, whole->now, cliffs);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_real = !tally->has_forgotten;
        FOR_EACH (cliff, whole->cliffs, whole->cliff_count)
            is_real |= cliffs[i].start < cliff->start + cliff->seconds &&
                       cliff->start < cliffs[i].start + cliffs[i].seconds;
        if (is_real)
            cliffs[kept++] = cliffs[i];
    }
    return kept;
}

/* An example goes into JUnit too, where even a bare token must not stand. */
static struct slice example_of(struct slice key, struct slice glob, struct arena *arena) {
    return !text_has_token(key) ? key_masked(key, arena) : glob.data != NULL ? glob : LITERAL("*");
}

static struct audited_pattern row_of(const struct pattern *pattern,
                                     const struct keyspace_figures *whole, struct arena *arena) {
    const struct pattern_figures *figures = pattern->payload;
    const struct number_map *seconds = &figures->expiries.seconds;
    const uint64_t scanned = figures->lasting.keys + figures->expiring.keys;
    const uint64_t typed = sampled(&figures->lasting, 0);
    const double no_queues = key_purpose(pattern->glob) == PURPOSE_QUEUE ? 0
                             : typed > 0
                                 ? (double)sampled(&figures->lasting, QUEUE_TYPES) / (double)typed
                                 : 1;
    /* A pattern that is one whole key stands for no others. */
    const bool is_one_key = pattern->count == 1 && slice_equal(pattern->glob, pattern->example);
    const double scale = is_one_key ? 1 : whole->scale;
    struct audited_pattern row = {
        .glob = pattern->glob,
        .example = example_of(pattern->example, pattern->glob, arena),
        .scanned = scanned,
        .keys = scaled(scanned, scale),
        .no_ttl = scaled(figures->lasting.keys, scale),
        .lack_ttl = scaled(figures->lasting.keys, scale * no_queues),
        .lack_ttl_example = example_of((struct slice){figures->example, figures->example_length},
                                       pattern->glob, arena),
        .bytes = figures->measured > 0 ? round((double)figures->bytes * scale) : (double)NAN,
        .shortest_ttl = figures->expiring.keys > 0 ? figures->shortest_ttl : (double)NAN,
        .longest_ttl = figures->expiring.keys > 0 ? figures->longest_ttl : (double)NAN,
        .peak = scaled(histogram_of(seconds, whole->now).peak, scale),
        .keys_at_peak = scaled(number_map_get(seconds, (uint64_t)whole->peak_at), scale)};
    share_types(&row, figures);
    row.cliff_count = find_cliffs(&figures->expiries, whole, row.cliffs);
    FOR_EACH (cliff, row.cliffs, row.cliff_count) {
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

struct candidate {
    struct pattern pattern;
    double weight;
};

static int by_glob(const void *a, const void *b) {
    return slice_compare(((const struct pattern *)a)->glob, ((const struct pattern *)b)->glob);
}

static int heaviest_first(const void *a, const void *b) {
    const double one = ((const struct candidate *)a)->weight;
    const double other = ((const struct candidate *)b)->weight;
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
static struct candidate *rank(const struct pattern *all, size_t count, uint64_t keys,
                              const struct keyspace_figures *whole) {
    struct candidate *ranked = allocate(count + 1, sizeof *ranked);
    double bytes = 1;
    for (size_t i = 0; i < count; i++)
        bytes += (double)((const struct pattern_figures *)all[i].payload)->bytes;
    for (size_t i = 0; i < count; i++) {
        const struct pattern_figures *figures = all[i].payload;
        struct cliff cliffs[CLIFFS_KEPT];
        ranked[i] = (struct candidate){all[i], find_cliffs(&figures->expiries, whole, cliffs) > 0
                                                   ? (double)cliffs[0].keys
                                                   : fmax((double)all[i].count / (double)keys,
                                                          (double)figures->bytes / bytes)};
    }
    qsort(ranked, count, sizeof *ranked, heaviest_first);
    return ranked;
}

/* A glob's * also takes separators, so product:* matches the keys of product:*:lock too. One
 * that is no cache comes before any other. */
static struct slice find_overlap(struct slice glob, const struct candidate *ranked, size_t count) {
    SCOPED(buffer) example = {0};
    struct slice found = {0};
    for (size_t i = 0; i < count && key_purpose(found) == PURPOSE_CACHE; i++) {
        const struct pattern *other = &ranked[i].pattern;
        buffer_set(&example, other->example);
        if (((const struct pattern_figures *)other->payload)->expiring.keys > 0 &&
            !slice_equal(other->glob, glob) && fnmatch(glob.data, buffer_text(&example), 0) == 0 &&
            (found.data == NULL || key_purpose(other->glob) != PURPOSE_CACHE))
            found = other->glob;
    }
    return found;
}

void audited_patterns_finish(struct audited_patterns *by_pattern,
                             const struct keyspace_figures *whole, struct arena *arena) {
    size_t count;
    struct pattern *all = patterns_list(&by_pattern->patterns, arena, &count);
    count = join_twins(all, count);
    struct candidate *ranked = rank(all, count, by_pattern->counted, whole);
    by_pattern->listed_count = MIN(count, PATTERNS_LISTED);
    by_pattern->other_count = count - by_pattern->listed_count;
    for (size_t i = 0; i < count; i++)
        by_pattern->has_more_than_a_cache |= key_purpose(all[i].glob) != PURPOSE_CACHE;
    for (size_t i = 0; i < by_pattern->listed_count; i++) {
        struct audited_pattern *row = &by_pattern->listed[i];
        *row = row_of(&ranked[i].pattern, whole, arena);
        row->remedy = remedy_for(row->glob, find_overlap(row->glob, ranked, count), arena);
    }
    qsort(by_pattern->listed, by_pattern->listed_count, sizeof *by_pattern->listed,
          commonest_first);
    struct pattern_figures rest = {0};
    for (size_t i = by_pattern->listed_count; i < count; i++)
        merge_figures(&rest, ranked[i].pattern.payload);
    by_pattern->others = row_of(&(struct pattern){.payload = &rest}, whole, arena);
    expiry_counts_free(&rest.expiries);
    free(ranked);
}

static void free_figures(void *payload) {
    expiry_counts_free(&((struct pattern_figures *)payload)->expiries);
}

void audited_patterns_free(struct audited_patterns *by_pattern) {
    patterns_free(&by_pattern->patterns, free_figures);
}
