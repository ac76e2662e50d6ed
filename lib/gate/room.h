/* Keeps each write within the memory that its primary has free, so that Redis neither evicts for
 * the job nor refuses the application. It goes by what Redis reports, and needs no estimate of
 * the plan. Figures are bytes. */
#pragma once

#include "plan/plan.h"
#include "protocol/info.h"
#include "redis/observe.h"
#include "session/session.h"
#include "source/source.h"
#include "store/store.h"
#include "value/footprint.h"

/* A sum over keys, of which some stand for others that were not looked at. Zero is empty. */
struct estimate {
    double likely, measured, variance;
};

void estimate_add(struct estimate *estimate, double bytes, double stands_for);
/* A lower bound for the sum. A few huge values in a sample are not scaled up. */
double estimate_least(const struct estimate *estimate);
/* The same for a share that was seen in a sample of `count`. */
double share_least(double share, size_t count);

/* What the job may add before it enters the reserve. It is below 0 past that point, and infinite
 * where Redis has no limit, does not tell, or may evict. */
double room_left(const struct info *info, enum evict evict);

enum fit_verdict { FIT_AMPLE, FIT_OVER_MAXMEMORY, FIT_OVER_FREE_MEMORY };

/* The plan is sure to take `whole` on this primary, and `added` of that is not there yet. */
enum fit_verdict room_judge(const struct info *info, enum evict evict, double whole, double added);

/* A full table of keys doubles at one stroke: with 1,000 keys in it, the 25th new one takes 16 KiB.
 */
struct table_growth {
    uint64_t at_key;
    double bytes;
};

struct table_growth table_growth_of(double keys);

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
/* As of the latest look: the memory in use on all primaries, and the least room on any. */
double room_used(const struct room *room);
double room_least(const struct room *room);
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

/* Completes a refusal for want of memory, with the largest patterns of keys that are not the plan's
 * and the way to go on. It reads a small sample. Returns false. */
bool other_keys_explain(struct session *session, const struct sources *sources,
                        struct error *refusal);
