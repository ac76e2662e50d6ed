/* Asks Redis which of a page's keys need writing. */
#pragma once

#include "gate/coverage.h"
#include "transfer/transfer.h"

/* Judges one copy that expires at `expires_at`, which is NAN if it is absent (KEY_UNKNOWN). One
 * that is not due is KEY_BRIEF if it has at most `longest_marker` seconds left, and else KEY_LEFT.
 */
enum key_state due_state(struct schedule *schedule, double expires_at, double ahead,
                         double longest_marker, double now);
/* A key takes the first of these states that any copy has: due, brief, unknown, left. */
enum key_state due_merge(enum key_state key, enum key_state copy);
/* Sets each key's state. Copies that are left join the coverage sample, since the run now relies on
 * them. Without `seeks_markers`, no key is KEY_BRIEF. */
bool due_screen(const struct tier_progress *progress, struct page *page, struct schedule *schedule,
                struct coverage *coverage, bool seeks_markers, struct error *err);
