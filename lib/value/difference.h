/* How the value that an application stored differs from the plan's value for the same key. The row
 * may have changed in between, so other data alone never makes two values incompatible. */
#pragma once

#include "value/datum.h"
#include "value/rule.h"

/* From the mildest to the worst. */
enum difference_kind {
    DIFFERENCE_SAME,         /* but for the order of fields, and how a format spells one number */
    DIFFERENCE_CHANGED,      /* the same shape, with other data */
    DIFFERENCE_WIDER,        /* only the plan has a field */
    DIFFERENCE_INCOMPATIBLE, /* the application would not get what it expects */
};

enum difference_cause {
    CAUSE_DATA,      /* changed */
    CAUSE_ONLY_PLAN, /* wider */
    CAUSE_ONLY_APP,  /* this one and the rest are incompatible */
    CAUSE_CLASS,
    CAUSE_TYPE,
    CAUSE_NAME_TYPE, /* a symbol against a string; `app` and `plan` are the two names */
    CAUSE_SPELLING,  /* of a number or a time */
};

struct field_difference {
    const char *path; /* printable, such as price or lines[2].sku; empty for the whole value */
    /* The row's own field in that path, as lines, and the path up to it. Deeper names may be data.
     */
    const char *field, *field_path;
    enum difference_kind kind;
    enum difference_cause cause;
    const struct datum *app, *plan; /* within the two values; NULL where one lacks the field */
};

enum { DIFFERENCE_FIELDS_KEPT = 16 };

struct difference {
    enum difference_kind kind; /* the worst of its fields */
    uint64_t total;            /* of fields that differ, kept or not */
    size_t count;
    struct field_difference fields[DIFFERENCE_FIELDS_KEPT]; /* the worst kinds first */
};

/* A map at the top, or in a list at the top, is a row, and its fields are its shape. A map inside a
 * row is a JSON column's document, where other names and JSON types are only other data. The
 * paths lie in `arena`. */
struct difference difference_between(const struct datum *app, const struct datum *plan,
                                     struct arena *arena);
/* The same, where the row's fields in `may_differ` may have other data, or be on one side only. */
struct difference difference_apart_from(const struct datum *app, const struct datum *plan,
                                        const struct names *may_differ, struct arena *arena);
/* Whether two names are the same but for letter case and word breaks: unit_price and unitPrice. */
bool names_agree(struct slice a, struct slice b);
bool difference_names_have(const struct names *names, struct slice name);
/* "same", "changed", "wider" or "incompatible". */
const char *difference_kind_name(enum difference_kind kind);

/* Cells are cached data, which only stdout may get, and only under --values. */
enum cells { CELLS_HIDDEN, CELLS_SHOWN };

/* One side of a field for people to read: its type, or its cell, cut short if that is long. NULL
 * if that side lacks the field. */
const char *difference_show(const struct datum *side, enum cells cells, struct arena *arena);
/* Such as: price is a string in Redis and a float in the plan; or with its cells: price is "4.50"
 * in Redis and 4.5 in the plan. */
const char *difference_describe(const struct field_difference *field, enum cells cells,
                                struct arena *arena);
