/* Checks a request tier. The application's users fill keys too, so the keys that appear during the
 * requests are set against those that appear in as long a time without any. */
#include "commands/verify/verify.h"

static const double LONGEST_WATCH = 5, FEW_KEYS = 2;

bool request_check_add(struct request_check *check, struct tier_progress *progress,
                       struct slice target, struct error *err) {
    struct session *session = progress->transfer->session;
    if (check->fill.progress == NULL) {
        SCOPED(observation) primaries = {0};
        if (!redis_observe(session->redis, OBSERVE_PRIMARIES, &primaries, err))
            return false;
        *check =
            (struct request_check){{session, .max_share = NAN}, {progress, .room = &check->room}};
        room_start(&check->room, &primaries);
    }
    return fill_add(&check->fill, target, err);
}

/* How many keys other clients may have filled in `seconds`. */
static bool allow_for_traffic(struct fill *fill, double seconds, double *allowed,
                              struct error *err) {
    struct session *session = fill->progress->transfer->session;
    struct tier_result *result = fill->progress->result;
    const struct request_result ours = result->requests;
    const double started = clock_now();
    bool is_busy;
    if (!redis_is_in_use(session, &is_busy, err) ||
        !loop_sleep(&session->loop, fmin(seconds, LONGEST_WATCH), err) ||
        !filled_keys_scan(&fill->keys, err))
        return false;
    const double usual =
        (double)(result->requests.appeared - ours.appeared) * seconds / (clock_now() - started);
    if (is_busy || usual > 0)
        *allowed = usual * 1.5 + 3 * sqrt(usual) +
                   fmax(FEW_KEYS, (double)result->tally.counts[COUNT_WRITTEN] *
                                      (1 - session->plan->gate.min_coverage));
    result->requests = ours;
    return true;
}

bool request_check_end(struct request_check *check, struct error *err) {
    struct fill *fill = &check->fill;
    if (fill->progress == NULL)
        return true;
    struct tier_result *tier = fill->progress->result;
    struct result *result = fill->progress->transfer->session->result;
    double allowed = 0;
    if (!fill_end_step(fill, err) ||
        (tier->requests.appeared > 0 &&
         !allow_for_traffic(fill, fill->scanned_at - fill->began_at, &allowed, err)))
        return false;
    if ((double)tier->requests.appeared > allowed) {
        tier->failed = true;
        tier->tally.counts[COUNT_ABSENT] = tier->requests.appeared;
        result_note(result, &result->findings,
                    arena_printf(&result->arena,
                                 "tier %s: requesting %s filled %s that should have been warm",
                                 in_quotes(tier->name).text,
                                 show_counted(tier->tally.counts[COUNT_WRITTEN], "URL").text,
                                 show_counted(tier->requests.appeared, "key").text));
    }
    request_check_free(check);
    return true;
}

void request_check_free(struct request_check *check) {
    fill_free(&check->fill);
    room_free(&check->room);
    *check = (struct request_check){0};
}
