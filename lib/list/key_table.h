/* The CSV and TSV form of a hot-key list. */
#pragma once

#include "base/lines.h"
#include "list/selection.h"

/* Reads to the end. It fails, with the place in the message, if the rest cannot be trusted. */
bool key_table_read_csv(const struct key_list *list, struct selection *selection,
                        struct lines *lines, struct error *err);
bool key_table_read_tsv(const struct key_list *list, struct selection *selection,
                        struct lines *lines, struct error *err);
