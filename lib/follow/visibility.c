#include "follow/visibility.h"

#include "base/log.h"

#include <inttypes.h>

static const double FIRST_DELAY = 0.0005, LONGEST_DELAY = 0.05, WARN_AFTER = 2;
/* Far too short for 2^31 transactions, after which ids without an epoch cannot be compared. */
static const double SNAPSHOT_LIFE = 600;

/* Those of this database that are in $1, or all of them if $1 is empty. */
#define RUNNING_XIDS                                                                               \
    "SELECT coalesce(array_agg(transactionid::text), '{}') FROM pg_catalog.pg_locks "              \
    "WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted "                     \
    "AND ($1::text[] = '{}' OR transactionid::text = ANY($1::text[])) "                            \
    "AND pid IN (SELECT pid FROM pg_catalog.pg_stat_activity "                                     \
    "WHERE datname = pg_catalog.current_database())"

bool visibility_open(struct visibility *visibility, struct session *session, struct error *err) {
    *visibility = (struct visibility){.session = session};
    return session->plan->postgres.primary_url.text == NULL ||
           standby_open(&visibility->standby, session, err);
}

void visibility_close(struct visibility *visibility) {
    standby_close(&visibility->standby);
    number_map_free(&visibility->running);
    buffer_free(&visibility->text);
}

bool visibility_needs_replay(const struct visibility *visibility) {
    return visibility->standby.primary != NULL;
}

void visibility_require_replay(struct visibility *visibility, uint64_t position) {
    postgres_require_replay(
        visibility->session->pg,
        show("%" PRIX32 "/%" PRIX32, (uint32_t)(position >> 32), (uint32_t)position).text);
}

void visibility_forget(struct visibility *visibility) {
    visibility->taken_at = 0;
}

static struct postgres *primary_of(const struct visibility *visibility) {
    return visibility_needs_replay(visibility) ? visibility->standby.primary
                                               : visibility->session->pg;
}

/* Its text is "xmin:xmax:running,running". */
static bool take_snapshot(struct visibility *visibility, struct error *err) {
    struct pg_query query = {PG_ALONE, "SELECT pg_catalog.txid_current_snapshot()", .cell_count = 1,
                             .into = &visibility->text};
    if (!pg_run(primary_of(visibility), &query, err))
        return false;
    struct slice rest = slice_of(buffer_text(&visibility->text));
    slice_split(&rest, ':');
    visibility->next_xid = (uint32_t)strtoull(slice_split(&rest, ':').data, NULL, 10);
    number_map_clear(&visibility->running);
    while (rest.length > 0)
        *number_map_at(&visibility->running,
                       (uint32_t)strtoull(slice_split(&rest, ',').data, NULL, 10)) = 1;
    visibility->taken_at = clock_now();
    return true;
}

/* This is pg_visible_in_snapshot. PostgreSQL keeps the ids in use within 2^31 of each other, so the
 * sign of a difference gives their order across the end of an epoch. */
static bool shows(const struct visibility *visibility, uint32_t xid) {
    return visibility->taken_at > 0 && (int32_t)(xid - visibility->next_xid) < 0 &&
           number_map_get(&visibility->running, xid) == 0;
}

struct patience {
    double since, delay;
    bool has_warned;
};

static bool wait_a_little(struct visibility *visibility, struct patience *patience,
                          const char *warning, struct error *err) {
    if (!patience->has_warned && clock_now() - patience->since > WARN_AFTER) {
        log_line(LOG_WARNING, "%s", warning);
        patience->has_warned = true;
    }
    const double delay = patience->delay;
    patience->delay = fmin(fmax(delay * 2, FIRST_DELAY), LONGEST_DELAY);
    return loop_sleep(&visibility->session->loop, delay, err);
}

bool visibility_await(struct visibility *visibility, const struct xids *xids, struct error *err) {
    struct patience patience = {.since = clock_now()};
    if (patience.since - visibility->taken_at > SNAPSHOT_LIFE)
        visibility_forget(visibility);
    for (size_t i = 0; i < xids->count; i++)
        while (!shows(visibility, xids->at[i]))
            if (!wait_a_little(visibility, &patience,
                               "waiting for a commit that queries do not see yet; is a "
                               "synchronous standby away?",
                               err) ||
                !take_snapshot(visibility, err))
                return false;
    return true;
}

bool visibility_await_running(struct visibility *visibility, struct error *err) {
    struct patience patience = {.since = clock_now()};
    SCOPED(buffer) awaited = {0};
    for (buffer_set(&awaited, LITERAL("{}"));;
         buffer_set(&awaited, buffer_slice(&visibility->text))) {
        if (!pg_fetch(primary_of(visibility), RUNNING_XIDS, buffer_text(&awaited), 1,
                      &visibility->text, err))
            return false;
        if (strcmp(buffer_text(&visibility->text), "{}") == 0)
            return true;
        if (!wait_a_little(visibility, &patience,
                           "waiting for transactions that were running when the slot was made",
                           err))
            return false;
    }
}
