/* What must be known before a tier's first read, for PostgreSQL to tell later which of its rows
 * are still the same. That takes a query whose every value comes from one row of one table, and a
 * key that is a unique column of it. */
#pragma once

#include "session/standby.h"
#include "source/source.h"

/* Zero is a baseline that proves nothing. */
struct baseline {
    /* Gives those of the keys $1 whose rows were last written before the transaction $2, as lines.
     * NULL if the tier's rows can only be compared by reading them. */
    const char *probe;
    /* The same for all keys between the two in $1. NULL unless the key is an integer. */
    const char *range_probe;
    const char *horizon;   /* every transaction before this one had ended */
    const char *signature; /* of the server, the table and the types of its columns */
    const char *params[4]; /* of the query that gives the signature */
};

/* Call it before any row is read. Its strings lie in the source's arena. */
bool baseline_take(struct baseline *baseline, struct source *source, const struct standby *standby,
                   struct error *err);
/* Drops the probe if the server or the table's definition has changed since. */
bool baseline_confirm(struct baseline *baseline, struct source *source, struct error *err);
/* Forgives a fault that only means that the server refused our own query, and drops the probe. */
bool baseline_give_up(struct baseline *baseline, const struct error *fault, struct error *err);
