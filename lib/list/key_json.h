/* The JSON forms of a hot-key list. Both read to the end, and fail, with the place in the message,
 * if the rest cannot be trusted. */
#pragma once

#include "base/lines.h"
#include "list/selection.h"

enum { KEY_JSON_FILE_LIMIT = 64 << 20, KEY_JSON_ELEMENT_LIMIT = 1 << 20 };

/* One array of values or objects. No line of `lines` has been read. */
bool key_json_read_array(const struct key_list *list, struct selection *selection,
                         struct lines *lines, struct error *err);
/* A value or an object on each line. */
bool key_json_read_lines(const struct key_list *list, struct selection *selection,
                         struct lines *lines, struct error *err);
