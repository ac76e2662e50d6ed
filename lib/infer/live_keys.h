/* A gentle look at a live Redis: the patterns of its keys, and a few values of each. */
#pragma once

#include "infer/recognise.h"
#include "session/session.h"

enum { LIVE_KEYS_READ = 24, LIVE_MOST_MEMBERS = 1000 };

struct key_group {
    struct slice glob;
    uint64_t count; /* of the scanned keys */
    struct slice names[LIVE_KEYS_READ];
    size_t name_count;
};

/* Scans up to --sample keys that --match takes. The commonest pattern comes first. */
bool live_keys_scan(struct session *session, struct arena *arena, struct key_group **groups,
                    size_t *count, uint64_t *scanned, struct error *err);

/* The values of a group that were written in the same way as most of them. */
struct live_values {
    struct stored_value stored[LIVE_KEYS_READ];
    struct recognition seen[LIVE_KEYS_READ];
    size_t count;
    const char *obstacle;       /* why a key was passed over, or NULL */
    double longest_ttl;         /* in seconds; 0 if none expires */
    const struct datum *marker; /* one that says that there is no row, or NULL */
};

bool live_values_read(struct session *session, const struct key_group *group, struct arena *arena,
                      struct live_values *values, struct error *err);
