/* What an administrator must do before a plan can be followed. preheat runs none of it. */
#pragma once

#include "follow/publication.h"

/* `follow --setup`. Adds a script for psql to `script`, or nothing if nothing is missing. Fails
 * with ERROR_PLAN for what SQL cannot safely put right. Needs session->pg. */
bool setup_script(struct session *session, struct buffer *script, struct error *err);
/* Fails with ERROR_PLAN, and the SQL in the hint, unless every change that is needed is sent. */
bool setup_check(const struct publication *publication, struct error *err);
