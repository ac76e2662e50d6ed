/* The gate of a rollout: measures, waits and judges before each step and after the last. */
#pragma once

#include "base/log.h"
#include "commands/rollout.h"
#include "gate/gauge.h"
#include "gate/new_keys.h"
#include "gate/other_shards.h"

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
