/* The application's own per-key rebuild locks, held for one page at a time. */
#pragma once

#include "source/source.h"

/* Set `session`; the rest is zero. */
struct rebuild_locks {
    struct session *session;
    struct shown token;
    struct page taken; /* the names of the locks that were asked for, granted or not */
    struct page *page;
    double lapse_at;
    struct buffer name;
};

/* Takes each key's lock. A key whose lock someone else holds becomes KEY_LEFT. */
bool rebuild_locks_take(struct rebuild_locks *locks, const struct tier *tier, struct page *page,
                        struct error *err);
/* Deletes only those that still hold our token. */
bool rebuild_locks_release(struct rebuild_locks *locks, struct error *err);
void rebuild_locks_free(struct rebuild_locks *locks);

/* Adds the command that deletes a mutex if it holds `token`. */
void mutex_add_release(struct buffer *out, struct slice name, struct slice token);
