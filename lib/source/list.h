/* Loads a tier's hot keys in PostgreSQL's text form. An entry and its row then give the same key,
 * byte for byte, so the key is known before the row is read. */
#pragma once

#include "source/source.h"

/* For a job that reads its lists again and again: the last of each tier that had no fault. */
struct good_lists {
    struct spool *by_tier;
    struct error fault; /* the first fault that made the job fall back on such a list */
};
