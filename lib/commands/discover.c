/* `discover`: the hottest keys of a Redis, or of a MONITOR capture. Its text is a hot-key list. */
#include "base/log.h"
#include "base/ranking.h"
#include "commands/commands.h"
#include "list/key_list.h"
#include "session/capture.h"
#include "store/keyspace_scan.h"

#include <fnmatch.h>

struct discover_result {
    bool is_done;
    struct hottest hottest;
};

enum { COUNTERS_A_KEY = 10, LEAST_COUNTERS = 100000 };
#define CAPTURE_HINT "--from counts the reads in a MONITOR capture instead"

static const char *const HOTNESS_WORDS[] = {"access frequency (OBJECT FREQ)",
                                            "idle time (OBJECT IDLETIME), as the eviction policy "
                                            "is not LFU: that shows what was read last, not most",
                                            "the reads in the capture"};

static bool ask_redis(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
    const bool ok = keyspace_scan_connect(session, REDIS_READS, err) &&
                    hottest_find(&found->hottest, &(struct keyspace_scan){.session = session},
                                 CAPTURE_HINT, err);
    session_settle(session);
    return ok;
}

/* Counts the most frequent keys of a stream in bounded memory (Misra and Gries). Counts are exact
 * until `limit` distinct keys were seen; after that each is short by at most 2 / limit of the
 * stream. Set the first two; the rest is zero. */
struct frequent {
    const char *match;
    size_t limit;
    uint64_t reads;
    struct key_counter {
        struct buffer key;
        uint64_t reads;  /* since the key was last let in */
        uint64_t height; /* `reads`, less the medians that were subtracted */
    } * counters;
    size_t count, capacity;
    struct number_map numbers;
};

static int by_height(const void *a, const void *b) {
    const uint64_t first = ((const struct key_counter *)a)->height,
                   second = ((const struct key_counter *)b)->height;
    return (first < second) - (first > second);
}

/* Lowers every counter by the median, and drops those that reach zero: at least half of them. */
static void drop_rare_keys(struct frequent *frequent) {
    qsort(frequent->counters, frequent->count, sizeof *frequent->counters, by_height);
    const uint64_t median = frequent->counters[frequent->count / 2].height;
    while (frequent->count > 0 && frequent->counters[frequent->count - 1].height <= median)
        buffer_free(&frequent->counters[--frequent->count].key);
    number_map_clear(&frequent->numbers);
    for (size_t i = 0; i < frequent->count; i++) {
        frequent->counters[i].height -= median;
        *number_map_at(&frequent->numbers,
                       slice_hash(buffer_slice(&frequent->counters[i].key), 0)) = (uint32_t)i + 1;
    }
}

static bool count_read(void *context, uint32_t database, struct slice key, struct error *err) {
    (void)database;
    (void)err;
    struct frequent *frequent = context;
    if (frequent->match != NULL && fnmatch(frequent->match, key.data, 0) != 0)
        return true;
    frequent->reads++;
    if (frequent->count == frequent->limit)
        drop_rare_keys(frequent);
    uint32_t *number = number_map_at(&frequent->numbers, slice_hash(key, 0));
    if (*number == 0) {
        APPEND(frequent->counters, frequent->count, frequent->capacity, (struct key_counter){0});
        buffer_add(&frequent->counters[frequent->count - 1].key, key);
        *number = (uint32_t)frequent->count;
    }
    frequent->counters[*number - 1].reads++;
    frequent->counters[*number - 1].height++;
    return true;
}

static bool read_capture(struct session *session, struct error *err) {
    struct hottest *found = &((struct discover_result *)session->result->own)->hottest;
    struct frequent frequent = {session->options->match,
                                .limit =
                                    MAX(found->ranking.limit * COUNTERS_A_KEY, LEAST_COUNTERS)};
    const bool ok = capture_read(session, session->options->from, count_read, &frequent, err);
    found->hotness = HOT_BY_READS;
    found->scanned = frequent.reads;
    FOR_EACH (counter, frequent.counters, frequent.count) {
        ranking_offer(&found->ranking, buffer_slice(&counter->key), (double)counter->reads);
        buffer_free(&counter->key);
    }
    free(frequent.counters);
    number_map_free(&frequent.numbers);
    return ok;
}

static void discover_result_free(void *own) {
    ranking_free(&((struct discover_result *)own)->hottest.ranking);
}

static bool command_discover(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
    session->result->is_data = true;
    found->hottest.ranking.limit = session->options->top;
    found->is_done =
        session->options->from != NULL ? read_capture(session, err) : ask_redis(session, err);
    ranking_finish(&found->hottest.ranking);
    if (found->is_done && found->hottest.ranking.count == 0)
        session_warn(session, "no key was found%s",
                     session->options->match != NULL
                         ? "; --match takes whole keys, with any prefix, as in '*product:*'"
                         : "");
    else if (found->is_done)
        log_line(LOG_INFO, "ranked by %s", HOTNESS_WORDS[found->hottest.hotness]);
    return found->is_done;
}

static void add_json(json_t *root, const struct result *result) {
    static const char *const methods[] = {"frequency", "idle_time", "reads"};
    const struct discover_result *found = result->own;
    if (!found->is_done)
        return;
    json_t *keys = json_array();
    FOR_EACH (key, found->hottest.ranking.at, found->hottest.ranking.count)
        JSON_APPEND(keys, PAIR("key", ranked_key(key)), PAIR("score", (uint64_t)fabs(key->score)));
    JSON_ADD(root, PAIR("ranked_by", methods[found->hottest.hotness]),
             PAIR("scanned", found->hottest.scanned), PAIR("keys", keys));
}

static void print(FILE *out, const struct report *report) {
    const struct discover_result *found = report->result->own;
    SCOPED(buffer) line = {0};
    for (size_t i = 0; found->is_done && i < found->hottest.ranking.count; i++) {
        line.length = 0;
        key_list_add_line(&line, ranked_key(&found->hottest.ranking.at[i]));
        fputs(buffer_text(&line), out);
    }
}

const struct command_ops discover_ops = {
    .perform = command_discover,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct discover_result),
    .free_result = discover_result_free,
};
