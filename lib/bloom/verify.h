#pragma once

#include "bloom/filter.h"

/* Notes a finding if the filter is absent or unfinished, or turns away an id that exists. */
bool bloom_verify(struct bloom_filter *filter, struct error *err);
