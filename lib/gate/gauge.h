/* Takes the measurements that the gate judges. */
#pragma once

#include "gate/coverage.h"
#include "gate/verdict.h"
#include "postgres/catalog.h"
#include "redis/observe.h"
#include "source/source.h"

struct gauge {
    struct session *session;
    const struct sources *sources;
    const struct coverage *coverage;
    const struct gate_rule *rule;
    bool needs_hit_rate;
    enum observe_scope scope;
    struct observation first, before, after;
    struct pg_load load;       /* at the time of `after` */
    struct observation judged; /* at the last reading of the coverage */
    uint64_t lapses;           /* of the job's lock, by then */
    bool was_flushed;          /* the job's database, at any reading */
};

/* Takes the first observation. Fails if the plan has a limit that this server cannot measure. */
bool gauge_open(struct gauge *gauge, struct session *session, const struct sources *sources,
                const struct coverage *coverage, const struct gate_rule *rule, bool needs_hit_rate,
                struct error *err);
void gauge_close(struct gauge *gauge);
/* Measures rates over the gate's window, or else since the last reading. */
bool gauge_read(struct gauge *gauge, bool over_window, struct gate_reading *reading,
                struct error *err);
/* The health figures alone, since the last reading. It needs neither sources nor coverage. */
bool gauge_read_health(struct gauge *gauge, struct gate_reading *reading, struct error *err);
