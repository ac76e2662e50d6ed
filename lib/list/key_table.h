/* The CSV and TSV form of a hot-key list, fed line by line. */
#pragma once

#include "list/selection.h"

struct key_table *key_table_create(const struct key_list *list, struct selection *selection);
/* These fail, with the place in the message, when the rest of the file cannot be trusted. */
bool key_table_feed(struct key_table *table, struct slice line, struct place place,
                    struct error *err);
bool key_table_finish(struct key_table *table, struct error *err);
void key_table_free(struct key_table *table);
