/* The comparison's bounded reads. They use a client of their own that never retries, so a denied
 * command or a dropped connection does not touch the job's client. */
#pragma once

#include "infer/recognise.h"
#include "item/item.h"
#include "session/session.h"

/* Set `session`; the rest is zero. It must not move once it is open. */
struct witness {
    struct session *session;
    struct redis_settings settings;
    struct redis *redis;
    struct page names;  /* some of the keyspace, without preheat's own keys */
    bool has_all_names; /* a key that is not among them does not exist */
    bool was_scanned;
    unsigned denied_steps;
};

enum specimen_state {
    SPECIMEN_UNASKED,
    SPECIMEN_ABSENT,
    SPECIMEN_DENIED,
    SPECIMEN_PRESENT,    /* and not read, as it is too large or there were enough others */
    SPECIMEN_OTHER_TYPE, /* than the tier's, and one that could not be read */
    SPECIMEN_READ,
};

/* One key in Redis. Set `stored.key` and `stored.type`, which is corrected if Redis has another. */
struct specimen {
    struct stored_value stored;
    enum specimen_state state;
    uint64_t bytes; /* an estimate; 0 until there is one */
    struct excerpt_key *planned;
    uint64_t form; /* of a key with another name: the same for keys with the same literals */
};

/* Takes the server from --compare-with, or from the session. Fails with ERROR_PLAN. */
bool witness_choose(struct witness *witness, struct error *err);
/* Fills `names` with a bounded SCAN of each primary, unless that was done before. */
bool witness_scan(struct witness *witness, struct error *err);
/* Reads the values of the first `most` specimens that exist and are not too large. */
bool witness_read(struct witness *witness, struct specimen *specimens, size_t count, size_t most,
                  struct arena *arena, struct error *err);
void witness_free(struct witness *witness);
