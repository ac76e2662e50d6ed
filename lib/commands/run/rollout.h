/* A rollout: the steps of `run`, or one pass of `refresh`. The files of this folder share what
 * follows it. */
#pragma once

#include "gate/gauge.h"
#include "redis/key_sample.h"
#include "source/source.h"
#include "write/writer.h"

struct rollout_rule {
    const struct step *steps; /* those that write keys come first */
    size_t step_count, key_step_count;
    struct gate_rule gate; /* between steps; the plan's own limits apply during a step */
    enum write_scope scope;
    bool ignores_max_bad_rows;
    bool is_known_to_fit; /* so it is not measured again; its writes still claim their room */
    bool runs_check_hook; /* only if `steps` are the plan's */
};

struct step_result {
    double keys, traffic; /* percentages; one is NAN */
    uint64_t written;

    struct gate_check gate;
};

struct rollout_result {
    struct step_result *steps; /* those that were begun */
    size_t step_count;

    struct gate_check final_gate; /* the check after the last step, or the one that ended a step */
    const struct traffic_forecast *forecast; /* only of preview --traffic */
};

/* Takes the plan's lock. If it fails it settles the session, unless a gate, another run's lock
 * or a migration has ended a pass of refresh --every. */
bool rollout_perform(struct session *session, const struct rollout_rule *rule,
                     struct rollout_result *result, struct error *err);

/* The URLs among what is counted as written, and both in words: "wrote 3 keys and requested 1 URL".
 */
uint64_t urls_requested(const struct result *result);
struct shown show_written(uint64_t written, uint64_t urls);

/* key_samples.c */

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

/* shards.c */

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

/* hooks.c */

/* Fails with ERROR_PLAN if the rollout would meet a hook that cannot be run. */
bool hooks_check(const struct plan *plan, struct error *err);
/* Lets hooks.check object to a gate that has passed so far. `before_step` counts from 0. */
bool hook_judge_gate(struct session *session, size_t before_step, struct gate_check *check,
                     struct error *err);
/* Fails with ERROR_FAILED unless the hook exits 0 in time. */
bool hook_shift_traffic(struct session *session, double percent, struct error *err);
/* Runs even after a signal or the deadline, since it is what takes the traffic away again.
 * Its failure is a warning: the run has failed already. */
void hook_abort(struct session *session, double percent);
