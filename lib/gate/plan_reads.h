/* Samples the application's reads of the plan's keys, for `gate.scope: plan`. */
#pragma once

#include "protocol/monitor_stream.h"
#include "redis/observe.h"
#include "source/source.h"

/* Works out which reads hit, from what happened to their keys before and after. Keys and probes
 * are numbers from 0, which the caller gives out. Zero is an empty history. */
struct key_history {
    struct key_event {
        enum monitor_action action;
        uint32_t key;
        uint32_t probe; /* for MONITOR_PTTL */
        double at;
    } * events;
    size_t count, capacity;
    size_t key_count;
};

struct read_counts {
    uint64_t hits, misses; /* a read with no evidence either way is in neither */
    /* Hits that a write followed. Each was a miss after all if Redis had evicted the key. */
    uint64_t rewritten;
};

/* A key's events must come in the order in which Redis ran them. */
void key_history_add(struct key_history *history, struct key_event event);
/* Adds to `counts`. `ttls` has each probe's answer in seconds: negative for an absent key, and NAN
 * for no answer. A key that no probe reached is left out, since fills alone would show its misses
 * and no hits. */
void key_history_judge(const struct key_history *history, const double *ttls,
                       struct read_counts *counts);
void key_history_free(struct key_history *history);

struct plan_sample {
    struct read_counts counts;
    double seconds;
    uint64_t other_reads;        /* counted only if no key of the plan was read */
    struct shown other_patterns; /* the commonest among them */
    const char *cut_short_by;    /* what happened, if the sample could not run its course */
};

/* Starts to sample on `nodes`, in the background of the loop. Fails if one denies MONITOR. */
struct plan_reads *plan_reads_begin(struct session *session, const struct sources *sources,
                                    const struct observation *nodes, struct error *err);
/* Stops counting reads, and waits for the probes that judge the last of them. */
bool plan_reads_end(struct plan_reads *reads, struct plan_sample *sample, struct error *err);
void plan_reads_free(struct plan_reads *reads); /* takes NULL */
