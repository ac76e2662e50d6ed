/* What happens to an item between its source and the accounts: an entry with no row may get an
 * empty list, and a row may go through value.command. */
#pragma once

#include "transfer/transfer.h"

/* Fails with ERROR_PLAN if the flow needs a command that cannot be run. */
bool delivery_check(const struct flow *flow, struct error *err);
void delivery_begin(struct flow *flow);
/* `context` is the flow. The item is counted by the time that delivery_flush returns. */
bool delivery_add(void *context, const struct item *item, struct error *err);
bool delivery_flush(struct flow *flow, struct error *err);
void delivery_end(struct flow *flow);
