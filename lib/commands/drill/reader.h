/* A cache-aside reader with every protection that the drill measures. It is meant to be read:
 * reader.c is the read path that an application needs, and client.h declares what it calls. */
#pragma once

#include "commands/drill/client.h"

struct protections {
    bool id_check;     /* turn away ids that cannot be right */
    bool bloom_filter; /* turn away ids that do not exist */
    bool mutex;        /* let one caller rebuild a key */
    bool local_cache;  /* keep the very hottest values in this process */
    bool degrades;     /* cap concurrent queries, and fall back on last known values */
};

enum answer {
    ANSWER_CACHED,      /* a value or a marker, with no query */
    ANSWER_LOADED,      /* the cache missed, and this caller or another loaded the row */
    ANSWER_LAST_KNOWN,  /* the cache missed, and an old value stood in */
    ANSWER_TURNED_AWAY, /* the id is known not to exist */
    ANSWER_NONE,        /* refused, to spare the database */
};

/* Leaves the value, if there is one, in `client->value`. */
enum answer reader_get(struct client *client, const struct protections *with,
                       const struct entry *entry);
