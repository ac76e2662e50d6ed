/* The readers of a hot-key file's forms. Each reads to the end, and fails, with the place in the
 * message, if the rest cannot be trusted. */
#pragma once

#include "base/lines.h"
#include "list/selection.h"

/* What the last #Fields: line of a W3C log said. */
struct log_header {
    bool is_known;
    size_t columns[RECORD_MAX_FIELDS]; /* of each field, or with none, of the referrer */
};

struct list_file {
    const struct key_list *list;
    struct selection *selection;
    const struct record_fields *fields;
    struct lines lines;
    struct log_header log;
    struct buffer scratch;
};

typedef bool form_reader(struct list_file *file, struct error *err);

form_reader key_table_read_csv, key_table_read_tsv;
/* One array of values or objects; a value or an object on each line. */
form_reader key_json_read_array, key_json_read_lines;
/* A sitemap or a feed, for a pattern. */
form_reader key_xml_read;

/* A W3C log, as CloudFront and IIS write it, begins as text or a table does. Their readers hand
 * over each line from its header on. */
bool key_log_has_line(const struct list_file *file, struct slice line);
bool key_log_take_line(struct list_file *file, struct slice line, struct place place,
                       struct error *err);
