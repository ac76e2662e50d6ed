/* The readers of a hot-key file's forms. Each reads to the end, and fails, with the place in the
 * message, if the rest cannot be trusted. */
#pragma once

#include "base/lines.h"
#include "list/selection.h"

struct list_file {
    const struct key_list *list;
    struct selection *selection;
    const struct record_fields *fields;
    struct lines lines;
};

typedef bool form_reader(struct list_file *file, struct error *err);

form_reader key_table_read_csv, key_table_read_tsv;
/* One array of values or objects; a value or an object on each line. */
form_reader key_json_read_array, key_json_read_lines;
