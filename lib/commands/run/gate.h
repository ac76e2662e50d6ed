/* The gate of a rollout: measures, waits and judges before each step and after the last. */
#pragma once

#include "base/log.h"
#include "gate/gauge.h"
#include "redis/key_sample.h"
#include "source/source.h"
#include "write/writer.h"

/* How many of the keys that a run's steps wrote were new to Redis, from a sample of each step. Zero
 * has seen no step. The owner frees `sample`. */
struct new_keys {
    struct key_sample
        sample;          /* of the step under way; a key's figure is 1 if it was there before */
    double added, found; /* estimates, over the steps so far */
};

/* Comes before the step that goes from one percentage to the other. The sources must be counted. */
bool new_keys_begin_step(struct new_keys *new_keys, struct session *session,
                         const struct sources *sources, double from, double to, struct error *err);
bool new_keys_end_step(struct new_keys *new_keys, struct session *session, struct error *err);

/* Watches the first primary's next thousand keys with MONITOR, for at most a second. Gives the
 * patterns that were missed most, or no text if it cannot tell. */
struct shown cold_keys_find(struct session *session, const struct observation *primaries);

/* Lets shards see each other's progress: each writes a key for every step that it finishes. All
 * shards add to the hit rate, so only the last to finish a step checks it against a minimum. Zero
 * is a run that needs to know of no other shard, for which these calls do nothing. */
struct other_shards {
    struct session *session;
    uint64_t plan_hash, count;
    double ttl;
};

/* Also deletes the progress keys that an earlier run of this shard left. */
bool other_shards_open(struct other_shards *others, struct session *session,
                       const struct sources *sources, struct error *err);
/* How many of the other shards have finished `step`. */
bool other_shards_count_done(const struct other_shards *others, size_t step, uint64_t *done,
                             struct error *err);
bool other_shards_tell_done(const struct other_shards *others, size_t step, struct error *err);
/* Removes every shard's keys, once the whole plan has passed. */
bool other_shards_clear(const struct other_shards *others, struct error *err);

struct rollout_rule {
    const struct step *steps; /* those that write keys come first */
    size_t step_count, key_step_count;
    struct gate_rule gate; /* between steps; the plan's own limits apply during a step */
    enum write_scope scope;
    bool ignores_max_bad_rows;
    bool is_known_to_fit; /* so it is not measured again; its writes still claim their room */
    bool runs_check_hook; /* only if `steps` are the plan's */
};

/* Set the members down to `known_losses`; the rest is zero. */
struct rollout_gate {
    struct session *session;
    const struct rollout_rule *rule;
    const struct sources *sources;
    const struct writer *writer;
    /* Writes the finished steps again, after Redis has restarted or failed over. */
    bool (*rewrite)(void *owner, struct error *err);
    void *owner;
    enum log_level log_level; /* of the lines that tell the rollout's progress */
    uint64_t known_losses;
    uint64_t known_requests; /* those sent to the application, at the last reading */

    struct gauge gauge;
    struct gate_context context;
    struct new_keys new_keys;
    struct other_shards others;
    bool began_late; /* another shard had finished a step when the baseline was taken */
};

bool rollout_gate_open(struct rollout_gate *gate, struct error *err);
/* Sets `*is_checked` once `check` holds a verdict. `before_step` counts from 0. */
bool rollout_gate_pass(struct rollout_gate *gate, size_t before_step, struct gate_check *check,
                       bool *is_checked, struct error *err);
/* Also for a gate that was never opened. */
void rollout_gate_close(struct rollout_gate *gate);
