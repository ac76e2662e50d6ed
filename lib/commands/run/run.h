/* `run`, and the parts of its view that `refresh` and `preview` share. */
#pragma once

#include "commands/commands.h"
#include "commands/run/rollout.h"

extern const struct count_name run_counts[];

/* The result's own part is a rollout_result, or begins with one. */
void add_rollout_json(json_t *root, const struct result *result);
json_t *steps_json(const struct rollout_result *result, bool is_preview);
/* Adds `expiries` and `memory`. */
void add_outlook_json(json_t *root, const struct result *result);
struct shown show_step(const struct step_result *step, size_t index);
void print_memory(FILE *out, const struct result *result);
