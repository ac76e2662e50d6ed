/* The part of `preview`'s report that --traffic adds. Both do nothing without a forecast. */
#pragma once

#include "commands/rollout.h"
#include "report/report.h"

/* `root` has its steps and tiers already. */
void traffic_add_json(json_t *root, const struct rollout_result *own);
void traffic_print(FILE *out, const struct rollout_result *own, const struct result *result);
