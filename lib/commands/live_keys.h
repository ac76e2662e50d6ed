/* A gentle look at a live Redis: the patterns of its keys, and their values. */
#pragma once

#include "compare/stored_value.h"
#include "session/session.h"

enum { LIVE_KEYS_READ = 24, LIVE_MOST_MEMBERS = 1000 };

/* The scanned keys of one pattern, hottest first. */
struct key_group {
    struct slice glob;
    struct live_key {
        struct slice name;
        double heat;
    } * keys;
    size_t count;
};

struct key_groups {
    struct key_group *at; /* the commonest first */
    size_t count;
    uint64_t scanned;
    bool is_sample; /* Redis has more keys that match */
};

/* Scans up to --sample keys that --match takes. Without `asks_heat` they are all equally hot. */
bool live_keys_scan(struct session *session, bool asks_heat, struct arena *arena,
                    struct key_groups *groups, struct error *err);
void key_group_join(struct key_group *into, const struct key_group *more, struct arena *arena);

struct live_value {
    const char *obstacle; /* why it was not read, or NULL */
    struct stored_value stored;
    struct recognition seen;
    double ttl; /* in seconds; negative if it has none */
};
typedef void live_value_handler(void *context, size_t index, const struct live_value *value);

/* Reads each key that is not too large. With no `arena`, a value lasts only for the call. */
bool live_keys_read(struct session *session, const struct slice *names, size_t count,
                    struct arena *arena, live_value_handler *handler, void *context,
                    struct error *err);
/* Fills `names` with keys from all over the group, and returns how many. */
size_t key_group_sample(const struct key_group *group, struct slice names[static LIVE_KEYS_READ]);

/* The values of a group's sample that were written in the same way as most of them. */
struct live_values {
    struct stored_value stored[LIVE_KEYS_READ];
    struct recognition seen[LIVE_KEYS_READ];
    size_t count;
    const char *obstacle; /* why a key was passed over, or NULL */
    struct datum marker;  /* one that says that there is no row */
    bool has_marker;
};

bool live_values_read(struct session *session, const struct key_group *group, struct arena *arena,
                      struct live_values *values, struct error *err);
