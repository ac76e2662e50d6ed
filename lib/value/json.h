/* PostgreSQL's text output as the JSON that its own to_json gives. This is the per-row path. */
#pragma once

#include "value/columns.h"

void json_add_string(struct buffer *out, struct slice text);
/* Without its quotes. */
void json_add_timestamp(struct buffer *out, struct slice cell);
/* Needs DateStyle ISO. `type` is not TYPE_OTHER. */
void json_add_cell(struct buffer *out, enum column_type type, struct slice cell);
