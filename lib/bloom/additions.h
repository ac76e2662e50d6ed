/* Adds ids to a Bloom filter that is in use. A filter that is absent stays absent. */
#pragma once

#include "bloom/filter.h"

/* Set `filter`; the rest is zero. */
struct bloom_additions {
    struct bloom_filter *filter;
    struct spool candidates;
    bool wants_all;
    const char *lookup; /* the filter's query, for an array of candidates */
    enum column_type type;
};

/* Notes an id that the filter's query may give. One whose data is NULL stands for all ids. */
bool bloom_additions_note(struct bloom_additions *additions, struct slice id, struct error *err);
/* Adds those that the query does give, waits for Redis's replies, and forgets them all. */
bool bloom_additions_send(struct bloom_additions *additions, struct error *err);
void bloom_additions_free(struct bloom_additions *additions);
