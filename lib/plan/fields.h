/* The table of plan fields. It drives the reader, the defaults and the JSON Schema. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Each type, and what the plan stores it as. */
enum field_type {
    FIELD_TEXT,              /* const char *, not empty */
    FIELD_BYTES,             /* const char *, may be empty */
    FIELD_FILE,              /* const char *, relative to the plan */
    FIELD_ARGUMENT,          /* struct setting, may be empty */
    FIELD_SETTING,           /* struct setting */
    FIELD_SETTING_FILE,      /* struct setting, relative to the plan */
    FIELD_SQL,               /* struct sql_text */
    FIELD_TEMPLATE,          /* struct template */
    FIELD_FLAG,              /* bool */
    FIELD_CHOICE,            /* an enum */
    FIELD_COUNT,             /* uint64_t */
    FIELD_SIZE,              /* uint64_t */
    FIELD_SHARE_OR_DURATION, /* struct amount */
    FIELD_SHARE_OR_COUNT,    /* struct amount */
    FIELD_MOMENT,            /* int64_t */
    FIELD_TIME_OF_DAY,       /* int */
    FIELD_DURATION,          /* double, and NAN when absent, from here ... */
    FIELD_DURATION_OR_FOREVER,
    FIELD_SHARE,
    FIELD_PERCENT,
    FIELD_COUNT_CEILING,
    FIELD_SIZE_CEILING, /* ... to here */
    FIELD_PARAMS,       /* struct params; from here on, none is a single value */
    FIELD_HEADERS,      /* struct params */
    FIELD_NAME_MAP,     /* const struct plan_node *, a map of single values */
    FIELD_LIST_MAP,     /* the same, of lists */
    FIELD_HOT_KEYS,     /* struct hot_keys */
    FIELD_SECTION,      /* the section's struct */
};

struct field {
    const char *name;
    enum field_type type;
    size_t offset;
    const char *help;
    const char *fallback; /* the default, as a plan would spell it */
    bool required, takes_null;
    const char *unless; /* fields, with spaces between, that make a required one needless */
    double least, most; /* `most` 0 is no bound; it also bounds a list's length */
    const char *const *choices;
    int unset;         /* what a choice with no default is until the plan spells it out */
    bool is_shorthand; /* for a section's first field: a plain value in the section's place sets it
                        */
    const struct section *section;
    size_t size; /* of each element, if the field is a list of its type: a pointer and a count */
    void (*inherit)(void *element, const void *parent);
};

struct section {
    const struct field *fields;
    size_t count;
};

extern const struct section plan_section;
