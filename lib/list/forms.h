/* Between the stages of reading a hot-key file: a reader for each form hands records to the
 * selection. A call of the selection notes a fault of its record as a problem, and fails only if
 * something else stopped it. */
#pragma once

#include "base/lines.h"
#include "list/key_list.h"

enum { RECORD_MAX_FIELDS = TEMPLATE_MAX_NAMES + 1 };

/* The columns or JSON fields that a record must have: `from`, or one for each placeholder, and
 * then that of `rank_by`. A name may stand twice. With a `pattern` and no `from` there are none,
 * and each line goes to selection_take_text as it stands, with no comments, quotes or cells. */
struct record_fields {
    const char *names[RECORD_MAX_FIELDS];
    size_t count;
    size_t entry_count; /* the first ones, which are all but that of rank_by */
};

/* Whether a cell is empty, or is what exports write where they have no number. */
bool count_is_absent(struct slice cell);

/* One selection serves all the files of a list. */
struct selection *selection_create(const struct key_list *list);
const struct record_fields *selection_fields(const struct selection *selection);
/* Takes a record that has no fields: a line of a text file, or a value of a JSON array. */
bool selection_take_text(struct selection *selection, struct slice text, struct place place,
                         struct error *err);
/* Takes a row or an object, with a cell for each of selection_fields. An absent cell is empty. */
bool selection_take_record(struct selection *selection, const struct slice *cells,
                           struct place place, struct error *err);

/* Hands on the entries that waited to be ranked. The places' file names must still be valid. */
bool selection_finish(struct selection *selection, struct error *err);
void selection_free(struct selection *selection);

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

/* Reads to the end. Fails, with the place in the message, if the rest cannot be trusted. */
typedef bool form_reader(struct list_file *file, struct error *err);

form_reader key_text_read, key_table_read_csv, key_table_read_tsv;
/* One array of values or objects; a value or an object on each line. */
form_reader key_json_read_array, key_json_read_lines;
/* A sitemap or a feed, for a pattern. */
form_reader key_xml_read;

/* A W3C log, as CloudFront and IIS write it, begins as text or a table does. Their readers hand
 * over each line from its header on. */
bool key_log_has_line(const struct list_file *file, struct slice line);
bool key_log_take_line(struct list_file *file, struct slice line, struct place place,
                       struct error *err);
