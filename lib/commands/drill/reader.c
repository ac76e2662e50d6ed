/* A cache-aside reader with every protection that the drill measures. It is meant to be read: this
 * is the read path that an application needs, and client.h declares what it calls. */
#include "commands/drill/client.h"

enum { MUTEX_WAITS = 20 };
static const double MUTEX_WAIT = 0.005, QUERY_SLOT_WAIT = 0.05;

/* Queries the database, and caches what it says. */
static enum answer rebuild(struct client *client, const struct protections *with,
                           const struct entry *entry) {
    if (with->degrades && !query_slot_take(client, 0)) {
        if (last_known_get(client, entry))
            return ANSWER_LAST_KNOWN;
        if (!query_slot_take(client, QUERY_SLOT_WAIT))
            return ANSWER_NONE;
    }
    const enum row row = database_load(client, entry);
    if (with->degrades)
        query_slot_return(client);
    /* A failed query says nothing about the row, so it must never leave a marker. */
    if (row == ROW_FOUND || (row == ROW_ABSENT && entry_takes_marker(entry)))
        cache_store(client, entry);
    return row == ROW_UNKNOWN ? ANSWER_NONE : ANSWER_LOADED;
}

/* For the holder of the key's mutex. */
static enum answer rebuild_if_needed(struct client *client, const struct protections *with,
                                     const struct entry *entry) {
    /* The second check: the last holder may have finished between our miss and our lock. */
    const enum answer answer =
        cache_fetch(client, entry) == CACHE_FRESH ? ANSWER_LOADED : rebuild(client, with, entry);
    mutex_release(client, entry);
    return answer;
}

/* One caller rebuilds; the others wait for its value, but not for ever. */
static enum answer rebuild_once(struct client *client, const struct protections *with,
                                const struct entry *entry) {
    for (int waits = 0; waits < MUTEX_WAITS; waits++) {
        if (mutex_try(client, entry))
            return rebuild_if_needed(client, with, entry);
        client_sleep(client, MUTEX_WAIT);
        if (cache_fetch(client, entry) == CACHE_FRESH)
            return ANSWER_LOADED;
    }
    return ANSWER_NONE;
}

static enum answer read_through(struct client *client, const struct protections *with,
                                const struct entry *entry) {
    switch (cache_fetch(client, entry)) {
    case CACHE_FRESH:
        return ANSWER_CACHED;
    case CACHE_STALE: /* past its logical expiry: one caller rebuilds, and nobody waits for it */
        return mutex_try(client, entry) ? rebuild_if_needed(client, with, entry) : ANSWER_CACHED;
    case CACHE_DOWN:
        return with->degrades && last_known_get(client, entry) ? ANSWER_LAST_KNOWN
                                                               : rebuild(client, with, entry);
    default:
        /* Only a miss is worth the filter's round trip. */
        if (with->bloom_filter && !bloom_may_hold(client, entry))
            return ANSWER_TURNED_AWAY;
        return with->mutex ? rebuild_once(client, with, entry) : rebuild(client, with, entry);
    }
}

enum answer reader_get(struct client *client, const struct protections *with,
                       const struct entry *entry) {
    if (with->id_check && !id_is_well_formed(entry))
        return ANSWER_TURNED_AWAY;
    if (with->local_cache && local_get(client, entry))
        return ANSWER_CACHED;
    const enum answer answer = read_through(client, with, entry);
    if (answer == ANSWER_CACHED || answer == ANSWER_LOADED)
        remember(client, entry); /* for the local cache, and as the last known value */
    return answer;
}
