/* The first steps of settings_find: read the samples in one way, and lay each part of a value
 * beside the row that it came from. */
#pragma once

#include "compare/stored_value.h"
#include "value/difference.h"

/* One key: what the application stored, and the rows that the database has for it. */
struct key_with_rows {
    struct stored_value stored;
    /* Row after row. Each has the cells of `columns`, and then those of `server_json`. */
    const struct slice *cells;
    size_t row_count;
};

struct evidence {
    const struct columns *columns;
    /* The columns whose to_json follows each row, as in struct encoder. It may be empty: a
     * TYPE_OTHER column without it is judged for `types: postgres` by its text. */
    const size_t *server_json;
    size_t server_json_count;
    const struct key_with_rows *samples; /* null markers and odd keys may be among them */
    size_t sample_count;
    const struct value_rule *present; /* may be NULL; its choices win a tie */
};

/* A sample that can be judged, and its value as the application sees it. */
struct read_sample {
    const struct key_with_rows *sample;
    struct recognition seen;
    struct datum text; /* its bytes as they are */
};

struct read_samples {
    struct value_rule rule; /* as in struct recognition, for all of them */
    struct read_sample *at;
    size_t count;
};

/* Chooses the cache and the format that read most samples, and keeps those samples. */
struct read_samples readings_of(const struct evidence *evidence, struct arena *arena);

/* How a value is made of rows. */
enum layout {
    LAYOUT_ROW,   /* a map of one row's cells */
    LAYOUT_ROWS,  /* a list of such maps */
    LAYOUT_CELL,  /* one cell */
    LAYOUT_CELLS, /* a list with one cell of each row */
    LAYOUT_PAIRS, /* a map with two cells of each row */
    LAYOUT_TEXT,  /* one cell's text, which only happens to be JSON */
};

/* The part of a value that one row gave. */
struct record {
    size_t reading;
    const struct datum *part; /* a map, one cell, or the first of a pair */
    const struct slice *cells;
    bool is_in_place; /* the list is as long as the rows are many, and has it at the row's place */
};

struct records {
    enum layout layout;
    struct record *at;
    size_t count, values; /* the second counts the values that gave any */
};

static inline bool layout_has_names(enum layout layout) {
    return layout == LAYOUT_ROW || layout == LAYOUT_ROWS;
}

/* Values that are not laid out in this way give no records. */
struct records records_of(const struct evidence *evidence, const struct read_samples *readings,
                          enum layout layout, struct arena *arena);

/* field_sources.c */

/* One field of the application's value. A value that is one cell has one, whose name is "". So have
 * a list's or set's members, and both halves of a zset's or a hash's pairs. */
struct field_source {
    const char *name;            /* as the application spells it */
    const struct column *column; /* NULL if no column explains it */
    const char *alias;           /* the query must say AS this; NULL if the column's name will do */
    const char *cast;            /* the query must cast to this type, such as "text"; or NULL */
    /* With no `column`: one that has the field's name, but other values. May be NULL. */
    const struct column *namesake;
    bool namesake_has_its_type; /* so only the data differs, though in every sample */
};

struct field_sources {
    struct field_source *fields; /* without their aliases */
    size_t count, unexplained, casts;
    size_t same_cells;
    bool has_symbols; /* as its names */
    bool *differs;    /* for each record, by the fields that are explained */
};

/* `rule` gives the cache, the format and the types. */
struct field_sources field_sources_find(const struct evidence *evidence,
                                        const struct records *records,
                                        const struct value_rule *rule, struct arena *arena);
