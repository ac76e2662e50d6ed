/* Has the application fill its own cache: requests a tier's URLs within the limits of Redis and the
 * database, and judges by Redis whether that warmed anything. */
#pragma once

#include "gate/gauge.h"
#include "gate/throttle.h"
#include "request/filled_keys.h"
#include "request/sender.h"

/* Set the first four members and those of `keys`; the rest is zero. It must not move, and must live
 * until the session has settled. */
struct fill {
    struct tier_progress *progress;
    struct room *room;
    struct throttle *throttle; /* may be NULL */
    bool holds_gate;           /* a health limit that stays passed stops the job */
    struct filled_keys keys;

    struct sender sender;
    double began_at, scanned_at; /* the start of the first scan, and the end of the last */
    bool has_ended;
    uint64_t judged; /* the requests that had been sent at the last scan */
    bool has_looked_early;
    bool has_failed; /* by a fault of the application */
    struct gauge gauge;
    double next_look;
    /* The memory that one request makes the application use, and where that was last measured. */
    double growth, used, measured_at;
    uint64_t measured_after;
};

bool fill_add(struct fill *fill, struct slice target, struct error *err);
/* Waits for every answer, scans Redis, and fails with ERROR_BLOCKED if nothing was warmed. After
 * the tier's last URL, it also requests the sampled ones once more, and warns of what it saw. */
bool fill_end_step(struct fill *fill, struct error *err);
void fill_free(struct fill *fill);
