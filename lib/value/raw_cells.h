/* The formats in which Redis gets the cells as they are: column, hash, list, set and zset. */
#pragma once

#include "value/encoder.h"

/* Of a cell that is not NULL, once a bytea is decoded. */
size_t raw_length(enum column_type type, struct slice cell);
/* As encoder_encode. */
bool raw_cells_encode(const struct encoder *encoder, const struct slice *cells, struct buffer *out,
                      uint32_t *words);
