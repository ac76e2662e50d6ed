#include "commands/discover.h"

#include "base/log.h"
#include "session/capture.h"
#include "stats/frequent.h"

#include <fnmatch.h>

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

void discover_result_free(void *own) {
    ranking_free(&((struct discover_result *)own)->hottest.ranking);
}

bool command_discover(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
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
