/* Unpacks a block of S2, the extension of Snappy that Go programs use. No C library reads it. */
#pragma once

#include "value/decoder.h"

/* False if the block is damaged, or would grow past DECODE_MAX_BYTES. */
bool s2_decompress(struct slice block, struct arena *arena, struct slice *plain);
