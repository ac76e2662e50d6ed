/* Asks Redis which of a page's keys need writing. */
#pragma once

#include "gate/coverage.h"
#include "transfer/transfer.h"

/* Marks each key KEY_UNKNOWN if it is absent, KEY_DUE, or KEY_LEFT. Those that are left join the
 * coverage sample, as the run now counts on them. With `seeks_markers`, a key that may be a marker
 * is KEY_BRIEF in place of KEY_LEFT. */
bool due_screen(const struct flow *flow, struct page *page, struct schedule *schedule,
                struct coverage *coverage, bool seeks_markers, struct error *err);
