/* What an item of a copy tier says about its value. It lies in the item's `parts`. */
#pragma once

#include "item/item.h"
#include "value/rule.h"

enum copied_form {
    COPIED_PLAIN, /* as a row's value of that type would be */
    COPIED_DUMP,  /* the bytes that DUMP gave */
    /* Words that spell the commands which build the stream, without its key. Each command is the
     * number of its words, and then those words. */
    COPIED_STREAM,
};

struct copied {
    enum copied_form form;
    enum stored_type type; /* a dump passes for a string, and a stream for a list */
    double expires_at;     /* Unix seconds by the target's clock, or NEVER */
};

static inline struct copied copied_of(const struct item *item) {
    struct copied copied;
    memcpy(&copied, item->parts.data, sizeof copied);
    return copied;
}
