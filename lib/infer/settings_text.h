/* The fields of `value` as a user would type them, for plans and for hints. */
#pragma once

#include "infer/settings.h"

enum setting {
    SETTING_FORMAT,
    SETTING_FIELD,
    SETTING_COLUMN,
    SETTING_MEMBER,
    SETTING_SCORE,
    SETTING_ROWS,
    SETTING_NAMES,
    SETTING_TYPES,
    SETTING_CLASS,
    SETTING_COMPRESS,
    SETTING_COLUMNS,
    SETTING_COUNT
};

extern const char *const setting_names[SETTING_COUNT];

/* Each setting as YAML, or NULL if it is at its default. */
struct spelled {
    const char *at[SETTING_COUNT];
};

struct spelled settings_spell(const struct value_rule *rule, struct arena *arena);
/* Adds {name: setting, ...}. It is false, and adds nothing, if all are NULL. */
bool settings_add_map(struct buffer *out, const struct spelled *spelled);
