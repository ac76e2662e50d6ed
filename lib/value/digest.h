/* Fingerprints of values, equal whenever Redis would hold the same thing. */
#pragma once

#include "base/bytes.h"
#include "value/rule.h"

/* `words` are in the order of the command that adds them: field and value, or score and member.
 * Outside a list their order does not matter, and of repeated members the last counts. */
uint64_t digest_words(enum stored_type type, const struct slice *words, size_t count);
/* `value` is a string's bytes, or a collection's `words` in wire format. */
uint64_t digest_value(enum stored_type type, struct slice value, size_t words);
