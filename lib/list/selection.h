/* The last stage of reading a hot-key file. A file's reader hands over records, and this stage
 * makes entries of them by the plan's pattern, from, columns, rank_by and top. Each call notes a
 * fault of its record as a problem, and fails only if something else stopped it. */
#pragma once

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
