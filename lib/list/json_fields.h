/* Gets the text of a JSON record's fields, with every digit of a number. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* Adds `json` to `out` with its numbers in quotes. Jansson would refuse or round those that do not
 * fit 63 bits, and as strings they keep their spelling. */
void json_quote_numbers(struct buffer *out, struct slice json);
/* The field with that name, in any letter case, or NULL. Dots may lead into nested objects. */
json_t *json_find_field(json_t *object, struct slice name);
/* The text of a string or a boolean. It is empty for anything else. */
struct slice json_field_text(const json_t *value);
