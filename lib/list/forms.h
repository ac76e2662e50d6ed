/* Between the stages of reading a hot-key file: a reader for each form hands records to the
 * selection. A call of the selection notes a fault of its record as a problem, and fails only if
 * something else stopped it. */
#pragma once

#include "base/lines.h"
#include "list/key_list.h"

enum { RECORD_MAX_FIELDS = TEMPLATE_MAX_NAMES + 1 };

/* One serves all the files of a list. */
struct list_reader {
    const struct key_list *list;
    struct selection *selection;
    /* The columns or JSON fields that a record must have: `from`, or one for each placeholder, and
     * then that of `rank_by`. A name may stand twice. With a `pattern` and no `from` there are
     * none, and each line goes to selection_take_text as it stands. */
    const char *fields[RECORD_MAX_FIELDS];
    size_t field_count;
    size_t entry_fields; /* the first ones, which are all but that of rank_by */

    struct lines lines;
    struct place place; /* of the record that is being read, and so of any fault */
    bool is_w3c_log;
    size_t columns[RECORD_MAX_FIELDS]; /* of each field; in a log with none, of the referrer */
    struct buffer scratch;

    struct doubt {
        const char *format;
        uint64_t rows;
        struct error first;
    } * doubts;
    size_t doubt_count, doubt_capacity;
};

/* Warns that the record may not be read as it was meant. The list gets one warning for each
 * `format`, which names the first such record and counts them all. */
void list_doubt(struct list_reader *reader, const char *format, ...) PRINTF_LIKE(2);

/* The line's data is NULL at the end of the file, and once no more problems can be kept. */
static inline bool list_next_line(struct list_reader *reader, struct slice *line,
                                  struct error *err) {
    const bool ok = lines_next(&reader->lines, line, err);
    reader->place = ok ? reader->lines.place : (struct place){0}; /* the error has its place */
    if (reader->list->problems->total >= PROBLEMS_KEPT)
        *line = (struct slice){0};
    return ok;
}

/* Fails if the line holds a NUL. */
bool check_is_text(struct slice line, struct error *err);
/* Whether a cell is empty, or is what exports write where they have no number. */
bool count_is_absent(struct slice cell);

/* Sets the reader's selection and its fields. */
void selection_create(struct list_reader *reader);
/* Takes a record that has no fields: a line of a text file, or a value of a JSON array. */
bool selection_take_text(struct selection *selection, struct slice text, struct error *err);
/* Takes a row or an object, with a cell for each field. An absent cell is empty. */
bool selection_take_row(struct selection *selection, const struct slice *cells, struct error *err);
/* Hands on the entries that waited to be ranked. The places' file names must still be valid. */
bool selection_finish(struct selection *selection, struct error *err);
void selection_free(struct selection *selection);

/* Reads a file to its end. Fails if the rest cannot be trusted. */
typedef bool form_reader(struct list_reader *reader, struct error *err);

form_reader key_text_read, key_table_read;
/* One array of values or objects; a value or an object on each line. */
form_reader key_json_read_array, key_json_read_lines;
/* A sitemap or a feed, for a pattern. */
form_reader key_xml_read;

/* Passes over .gz and what rotation adds, as in ids.csv.2.gz. Bars divide the `extensions`. */
bool list_has_extension(const struct list_reader *reader, const char *extensions);

/* A W3C log, as CloudFront and IIS write it, begins as text or a table does. Their readers hand
 * over each line from its header on. */
bool key_log_has_line(const struct list_reader *reader, struct slice line);
bool key_log_take_line(struct list_reader *reader, struct slice line, struct error *err);
