/* `learn`: a plan for the keys that the application wrote, proved against them. */
#pragma once

#include "infer/seen_keys.h"
#include "session/comparison.h"

enum { LEARN_MOST_PATTERNS = 100 };

struct learn_result {
    struct key_groups groups;
    struct learned_tier {
        struct draft draft;
        struct key_group keys; /* none for a draft from --table */
        struct seen_keys seen;
        struct comparison comparison;
        const char *fault; /* why it is not proved, or NULL */
    } tiers[LEARN_MOST_PATTERNS];
    size_t tier_count;
    struct passed_over {
        struct slice glob;
        uint64_t count;
        const char *reason;
        bool needs_command; /* only the application's own code can make the values */
    } others[LEARN_MOST_PATTERNS];
    size_t other_count;
    struct buffer text; /* the plan; empty if the command stopped before it had one */
};

bool command_learn(struct session *session, struct error *err);
void learn_result_free(void *own);
