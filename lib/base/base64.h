#pragma once

#include "base/bytes.h"

/* Adds the bytes of padded base64 that has no line breaks. False if `text` is anything else. */
bool base64_decode(struct slice text, struct buffer *out);
