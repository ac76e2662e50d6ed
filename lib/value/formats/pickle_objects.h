/* What the calls in a pickle stand for. They are recognised by name, and none is made. Each
 * function is false for input that makes no sense, and past the bounds of the decoder. */
#pragma once

#include "value/decoder.h"

/* "module.name" */
bool pickle_join_names(struct decoder *decoder, struct slice owner, struct slice name,
                       struct slice *joined);
/* An unknown class gives a map of that class, with any arguments under the name "args". */
bool pickle_make_object(struct decoder *decoder, struct slice class_name,
                        const struct datum *arguments, struct datum *out);
/* Adds the fields of `state` to a map. A state that has no fields goes under the name "state". */
bool pickle_set_state(struct decoder *decoder, struct datum *object, struct datum state);
