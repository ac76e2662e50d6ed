/* On a cache that is in use, the application deletes keys and rows change while `verify` reads
 * them. This tells such findings from faults. */
#include "commands/verify/verify.h"

#include "base/log.h"
#include "follow/key_search.h"
#include "source/keyed.h"

enum { FEW_KEYS = 2 };
static const double LONGEST_WATCH = 0.5, WATCH_INTERVAL = 0.05;

static bool could_be_traffic(const struct session *session, size_t suspects) {
    const struct result *result = session->result;
    FOR_EACH (tier, result->tiers, result->tier_count) {
        const uint64_t *counts = tier->tally.counts, keys = counts[COUNT_REDIS_KEYS];
        const uint64_t off = counts[COUNT_ABSENT] + counts[COUNT_DIFFERENT];
        if ((tier->requests.is_set && tier->failed) ||
            counts[COUNT_WRONG_TYPE] + counts[COUNT_NO_TTL] > 0 ||
            (double)off > fmax((double)keys * (1 - session->plan->gate.min_coverage),
                               (double)MIN(keys / 2, FEW_KEYS)))
            return false;
    }
    return result->findings.count > 0 && !session->options->exact &&
           result_totals(result).counts[COUNT_DIFFERENT] == suspects;
}

static double deletes_of(const struct observation *observation) {
    double deletes = 0;
    for (size_t i = 0; i < observation->count; i++)
        deletes += observation->nodes[i].info.deletes;
    return deletes;
}

bool redis_is_in_use(struct session *session, bool *is_busy, struct error *err) {
    SCOPED(observation) before = {0}, after = {0};
    struct lookups lookups;
    bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &before, err);
    *is_busy = false;
    while (ok && !*is_busy && clock_now() < before.at + LONGEST_WATCH) {
        ok = loop_sleep(&session->loop, WATCH_INTERVAL, err) &&
             redis_observe(session->redis, OBSERVE_PRIMARIES, &after, err);
        *is_busy = ok && observation_lookups(&before, &after, &lookups) &&
                   (lookups.hits + lookups.misses > 0 || deletes_of(&after) > deletes_of(&before));
    }
    return ok;
}

/* A suspect whose name does not give its row cannot be cleared. */
static bool add_suspects(struct sources *keyed, const struct page *suspects, bool *has_all,
                         struct error *err) {
    SCOPED(found_name) name = {0};
    SCOPED(buffer) scratch = {0};
    bool ok = *has_all = true;
    for (size_t i = 0; ok && *has_all && i < suspects->count; i++) {
        struct item suspect = page_item(suspects, i);
        struct source *source = &keyed->at[suspect.tier_index];
        key_copy_split(&suspect.key, source->tier->copies, &(uint64_t){0});
        *has_all = source->tier->can.has_rows && source->tier->key.name_count > 0 &&
                   found_name_read(&name, source, suspect.key, true) == FIT_EXACT;
        if (*has_all) {
            const struct item entry = keyed_entry(source->tier, name.cells, &scratch);
            ok = keyed_add(source, &entry, err);
        }
    }
    return ok;
}

static bool look_again(struct transfer *verified, const struct sources *sources,
                       const struct page *suspects, bool *are_cleared, struct error *err) {
    struct session *session = verified->session;
    struct sources keyed;
    struct transfer again = {0};
    struct result second = {.tiers = allocate(sources->count, sizeof *second.tiers),
                            .tier_count = sources->count};
    bool ok = keyed_sources_open(&keyed, sources, NULL, err) &&
              add_suspects(&keyed, suspects, are_cleared, err);
    if (ok && *are_cleared) {
        struct sink sink = verified->sink;
        sink.judge_tier = NULL;
        transfer_open(&again, session, &keyed, second.tiers, sink);
        ok = transfer_until(&again, 100, err) && redis_drain(session->redis, err);
        *are_cleared = result_totals(&second).counts[COUNT_DIFFERENT] == 0;
    }
    if (!ok)
        session_settle(session);
    transfer_close(&again);
    sources_free(&keyed);
    free(second.tiers);
    return ok;
}

bool verify_excuse_traffic(struct transfer *verified, const struct sources *sources,
                           const struct page *suspects, struct error *err) {
    struct session *session = verified->session;
    struct result *result = session->result;
    bool is_excused = could_be_traffic(session, suspects->count);
    if ((is_excused && !redis_is_in_use(session, &is_excused, err)) ||
        (is_excused && suspects->count > 0 &&
         !look_again(verified, sources, suspects, &is_excused, err)))
        return false;
    if (!is_excused)
        return true;
    for (size_t i = 0; i < result->tier_count; i++) {
        result->tiers[i].failed = false;
        result->tiers[i].tally.counts[COUNT_DIFFERENT] = 0;
    }
    result->findings.count = 0;
    const uint64_t absent = result_totals(result).counts[COUNT_ABSENT];
    if (absent > 0)
        log_line(
            LOG_INFO,
            "Redis is in use and lacks only %s, as the application's own deletes would explain",
            show_counted(absent, "key").text);
    return true;
}
