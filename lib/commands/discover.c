/* `discover`: the hottest keys of a Redis, or of a MONITOR capture. Its text is a hot-key list. */
#include "base/log.h"
#include "commands/commands.h"
#include "list/key_list.h"
#include "session/capture.h"
#include "stats/ranking.h"
#include "store/keyspace_scan.h"

#include <fnmatch.h>
#include <math.h>

struct discover_result {
    bool is_done;
    struct hottest hottest;
};

enum { DEFAULT_TOP = 1000, COUNTERS_A_KEY = 10, LEAST_COUNTERS = 100000 };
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

struct counter {
    const char *match;
    struct discover_result *found;
    struct frequent frequent;
};

static bool count_read(void *context, uint32_t database, struct slice key, struct error *err) {
    (void)database;
    (void)err;
    struct counter *counter = context;
    if (counter->match == NULL || fnmatch(counter->match, key.data, 0) == 0) {
        counter->found->hottest.scanned++;
        frequent_count(&counter->frequent, key);
    }
    return true;
}

static bool read_capture(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
    struct counter counter = {
        session->options->match, found,
        .frequent.limit = MAX(found->hottest.ranking.limit * COUNTERS_A_KEY, LEAST_COUNTERS)};
    const bool ok = capture_read(session, session->options->from, count_read, &counter, err);
    found->hottest.hotness = HOT_BY_READS;
    frequent_rank(&counter.frequent, &found->hottest.ranking);
    frequent_free(&counter.frequent);
    return ok;
}

static void discover_result_free(void *own) {
    ranking_free(&((struct discover_result *)own)->hottest.ranking);
}

static bool command_discover(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
    session->result->is_data = true;
    found->hottest.ranking.limit = session->options->top > 0 ? session->options->top : DEFAULT_TOP;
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
    for (size_t i = 0; i < found->hottest.ranking.count; i++)
        JSON_APPEND(keys, PAIR("key", ranked_key(&found->hottest.ranking.at[i])),
                    PAIR("score", (uint64_t)fabs(found->hottest.ranking.at[i].score)));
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
