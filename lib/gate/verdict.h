/* Decides whether a rollout may go on. NAN stands for a limit that is off, or a figure that was
 * not measured. */
#pragma once

#include "base/text.h"
#include "plan/plan.h"

enum gate_moment { BEFORE_FIRST_STEP, BEFORE_KEY_STEP, ALL_KEYS_WRITTEN };

struct gate_context {
    enum gate_moment moment;
    double baseline;   /* the first hit rate that was measured */
    double step_floor; /* the last step's own min_hit_rate */
    bool traffic_began;
    bool has_traffic_steps;
    bool was_warm;      /* the baseline already held much of what the steps so far could give */
    bool awaits_shards; /* some other shard has yet to finish the last step */
    uint64_t other_shards;
};

struct gate_reading {
    double seconds;
    enum gate_scope scope;
    uint64_t hits, lookups;
    uint64_t other_reads;        /* with SCOPE_PLAN, if there was no read of the plan's keys */
    struct shown other_patterns; /* the commonest among those */
    double coverage;
    const char *worst_tier;      /* whose coverage that is; NULL for all tiers together */
    bool has_new_flush;          /* since the last reading */
    bool was_flushed;            /* keys are gone, and someone flushed Redis since the run began */
    double used_bytes;           /* of all primaries */
    bool is_undisturbed;         /* no eviction, flush, restart or failover can have taken keys */
    double health[HEALTH_COUNT]; /* each of the worst node */
};

enum verdict { VERDICT_PASS, VERDICT_FAIL, VERDICT_NO_TRAFFIC };
enum objection {
    OBJECTION_NONE,
    OBJECTION_COVERAGE,
    OBJECTION_HEALTH,
    OBJECTION_HOOK,
    OBJECTION_TRAFFIC,
    OBJECTION_HIT_RATE,
    OBJECTION_OTHER_KEYS
};

struct gate_check {
    struct gate_reading reading;
    double hit_rate;
    enum verdict verdict;
    enum objection objection; /* OBJECTION_NONE lets the rollout go on */
    struct shown reason;
    bool is_made; /* false for a gate that was not reached */
};

/* The figure's name in reports; "max_" before it gives the plan's field. */
const char *health_name(enum health health);

/* A reading in which nothing is measured yet. */
struct gate_reading gate_no_reading(void);
/* Whether coverage is short, but only the application's own deletes can be the cause. */
bool gate_blames_deletes(const struct gate_rule *rule, const struct gate_reading *reading);
/* Whether there was enough traffic to judge, but none of it on the plan's keys. */
bool gate_sees_only_other_keys(const struct gate_rule *rule, const struct gate_reading *reading);
bool gate_needs_hit_rate(const struct gate_rule *rule, const struct gate_context *context);
bool gate_needs_window(const struct gate_rule *rule, const struct gate_context *context);
/* The first limit that is passed, in words; else no text. */
struct shown gate_judge_health(const struct gate_rule *rule, const struct gate_reading *reading);
struct gate_check gate_judge(const struct gate_rule *rule, const struct gate_context *context,
                             const struct gate_reading *reading);
