/* Keeps each write within the memory that its primary has free, so that Redis neither evicts for
 * the job nor refuses the application. It goes by what Redis reports, and needs no estimate of the
 * plan. */
#pragma once

#include "gate/headroom.h"
#include "redis/observe.h"
#include "session/session.h"
#include "store/store.h"
#include "value/footprint.h"

/* Set the first two; the rest is zero, and admits every write until room_start. */
struct room {
    struct session *session;
    double max_share; /* gate.max_memory, or NAN */
    bool is_limited;
    bool takes_no_new_keys; /* the plan as a whole does not fit */
    bool is_short;          /* some write had room only in place of its key's old value */
    bool has_refused;       /* the latest claim failed for want of room */
    enum key_layout layout;
    struct node_room *nodes;
    size_t node_count, node_capacity;
    double free_at_start; /* on the fullest node */
    double looked_at;
    struct number_map sizes; /* of one page's keys in Redis, plus 1 */
};

/* Fails with ERROR_BLOCKED if a primary does not tell its memory, unless the plan allows evictions.
 */
bool room_check_known(const struct session *session, const struct observation *observation,
                      struct error *err);

void room_start(struct room *room, const struct observation *observation);
void room_free(struct room *room);
/* Takes a reading that was made while writes were under way. It can only lessen the room. */
void room_note(struct room *room, const struct redis_node *node, const struct info *info);
/* Once room is short, asks for the sizes of a page's keys together, and not for each at its write.
 */
bool room_expect(struct room *room, const struct page *page, struct error *err);

/* Comes before a write that leaves `stored` bytes under `key`, and takes `passing` more while it is
 * made. It may wait. Fails with ERROR_BLOCKED if there is no room. */
bool room_claim(struct room *room, struct slice key, double stored, double passing,
                struct error *err);
/* The same for a tier's key, whose name and string are set. */
bool room_claim_for(struct room *room, const struct write *write, struct error *err);
