/* Key templates: "product:{id}" or "user:{email|md5}", with {{ and }} for literal braces. */
#pragma once

#include "key/filter.h"

enum { TEMPLATE_MAX_NAMES = 8, TEMPLATE_MAX_PLACEHOLDERS = 16 };

/* A column with its filters. What it puts into a key is a "piece". */
struct placeholder {
    const char *text; /* between the braces */
    size_t name;
    struct key_filters filters;
};

/* literals[0] {placeholders[uses[0]]} literals[1] ... literals[use_count] */
struct template {
    const char *text;                      /* NULL if there is no template */
    const char *application_text;          /* `text` without a framework's prefix */
    size_t prefix_length;                  /* how much of each key is that prefix */
    const char *names[TEMPLATE_MAX_NAMES]; /* distinct, in order of appearance */
    size_t name_count;
    struct placeholder placeholders[TEMPLATE_MAX_NAMES]; /* distinct, in order of appearance */
    size_t placeholder_count;
    bool has_filters; /* if not, placeholders are numbered as names are, and pieces are values */
    bool lowers;      /* so different values may give one key */
    struct slice literals[TEMPLATE_MAX_PLACEHOLDERS + 1];
    size_t uses[TEMPLATE_MAX_PLACEHOLDERS];
    size_t use_count;
};

enum template_match { MATCH_NONE, MATCH_ONE, MATCH_SEVERAL };

/* `text` must outlive `tpl`. Fails with ERROR_PLAN. */
bool template_parse(struct template *tpl, const char *text, struct arena *arena, struct error *err);
/* Adds `text` as a template spells it, with each brace doubled. */
void template_spell_literal(struct buffer *out, struct slice text);
/* Puts a framework's prefix before every key. Braces in it are literal. */
void template_add_prefix(struct template *tpl, struct slice prefix, struct arena *arena);
/* Makes `tpl` take the same values as `key`. Fails if it uses a name that `key` lacks. */
bool template_share_names(struct template *tpl, const struct template *key, struct error *err);
bool template_has_name(const struct template *tpl, const char *name);
/* `values` has one element for each name. */
void template_render(const struct template *tpl, const struct slice *values, struct buffer *out);
/* Takes a whole key apart, into one piece for each placeholder. `pieces` point into `key`, and are
 * valid only for MATCH_ONE. */
enum template_match template_match(const struct template *tpl, struct slice key,
                                   struct slice *pieces);

/* Tries each way to take `key` apart, until `accepts` says yes. No piece is empty. */
typedef bool reading_test(void *context, const struct slice *pieces);
bool template_find(const struct template *tpl, struct slice key, reading_test *accepts,
                   void *context);

/* "Parts" are a key's values, each followed by a NUL, which PostgreSQL's text never holds. */
void parts_join(const struct slice *values, size_t count, struct buffer *out);
/* Returns what follows those values. */
struct slice parts_split(struct slice parts, size_t count, struct slice *values);
