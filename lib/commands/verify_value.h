/* The fields in which a value differs from its row, for the report of `verify`. */
#pragma once

#include "commands/verify.h"

/* Keeps the fields for the report, to go with the result's last finding. */
void verify_keep_fields(const struct session *session, const struct tier *tier, struct slice key,
                        const struct difference *found);
