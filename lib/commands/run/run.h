/* `run`: writes a plan's keys in steps, with the gate before each step and after the last.
 * `refresh` does the same once for each pass, and it and `preview` share parts of the view. */
#pragma once

#include "commands/commands.h"
#include "commands/run/gate.h"

struct step_result {
    double keys, traffic; /* percentages; one is NAN */
    uint64_t written;
    bool is_checked;
    struct gate_check gate;
};

struct rollout_result {
    struct step_result *steps; /* those that were begun */
    size_t step_count;
    bool has_final_gate;
    struct gate_check final_gate; /* the check after the last step, or the one that ended a step */
    const struct traffic_forecast *forecast; /* only of preview --traffic */
};

/* Takes the plan's lock. If it fails it settles the session, unless a gate or another run's lock
 * has refused a pass of refresh --every. */
bool rollout_perform(struct session *session, const struct rollout_rule *rule,
                     struct rollout_result *result, struct error *err);

/* The parts of the view. */

extern const struct count_name run_counts[];

void add_rollout_json(json_t *root, const struct result *result, const struct rollout_result *own);
json_t *steps_json(const struct rollout_result *result, bool is_preview);
/* Adds `expiries` and `memory`. */
void add_outlook_json(json_t *root, const struct result *result);
struct shown show_step(const struct step_result *step, size_t index);
void print_memory(FILE *out, const struct result *result);
