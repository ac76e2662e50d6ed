/* Samples the application's reads of the plan's keys, for `gate.scope: plan`. */
#pragma once

#include "gate/key_history.h"
#include "redis/observe.h"
#include "source/source.h"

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
