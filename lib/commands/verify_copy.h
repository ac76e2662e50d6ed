/* Checks the keys of a copy tier: the target's are read as the source's were, and their contents
 * are compared. */
#pragma once

#include "store/key_reader.h"
#include "transfer/transfer.h"

/* Set `find`; the rest is zero. It must live until the session has settled. */
struct copy_check {
    bool (*find)(const struct flow *flow, enum count finding, struct slice key, const char *words);
    struct flow *flow;
    struct key_reading reading;
    struct key_reader *reader;
    struct buffer originals; /* of the keys that are being read, oldest first */
    size_t answered;         /* bytes of those */
};

bool copy_check_add(struct copy_check *check, struct flow *flow, const struct item *item,
                    struct error *err);
/* Must follow a tier's last key. */
bool copy_check_flush(struct copy_check *check, struct error *err);
void copy_check_free(struct copy_check *check);
