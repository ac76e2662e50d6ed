/* The parts of `verify` that have a file of their own. */
#pragma once

#include "request/fill.h"
#include "store/key_read.h"
#include "transfer/transfer.h"

enum { MOST_SUSPECTS = 10000, ORIGINALS = 2048 };

/* Takes back the findings of a transfer that has ended, if Redis is in use, few keys are absent,
 * and none of the `suspects` differs on a second look. Those are the names that differed, each with
 * its `tier_index`. The second look goes to the transfer's own sink. */
bool verify_excuse_traffic(struct transfer *verified, const struct sources *sources,
                           const struct page *suspects, struct error *err);

/* Set `find`; the rest is zero. Close `reader` once the session has settled. */
struct copy_check {
    bool (*find)(const struct tier_progress *progress, enum count finding, struct slice key,
                 const char *words);
    struct tier_progress *progress;
    struct key_reading reading;
    struct key_reader *reader;
    struct original {
        uint64_t digest;
        struct copied copied;
    } originals[ORIGINALS]; /* a ring, of the keys that are being read */
    size_t asked, answered;
};

bool copy_check_add(struct copy_check *check, struct tier_progress *progress,
                    const struct item *item, struct error *err);
bool copy_check_flush(struct copy_check *check, struct error *err); /* after a tier's last key */

/* Whether other clients read or delete keys within a moment. */
bool redis_is_in_use(struct session *session, bool *is_busy, struct error *err);

/* Requests a sample of a tier's URLs, and counts the keys that this fills, which should have been
 * warm. Zero is ready for use. It must live until the session has settled. */
struct request_check {
    struct room room;
    struct fill fill;
};

bool request_check_add(struct request_check *check, struct tier_progress *progress,
                       struct slice target, struct error *err);
bool request_check_end(struct request_check *check,
                       struct error *err); /* after a tier's last URL */
void request_check_free(struct request_check *check);
