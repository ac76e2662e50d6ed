/* Key templates: "product:{id}" or "user:{email|md5}", with {{ and }} for literal braces. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* What a placeholder does to its cell, as in {email|lower|md5}. */
enum key_filter {
    FILTER_MD5,
    FILTER_SHA1,
    FILTER_SHA256,
    FILTER_LOWER,
    FILTER_URLENCODE,
    FILTER_COUNT
};

#define KEY_FILTER_WORDS "md5, sha1, sha256, lower and urlencode"

enum { KEY_FILTERS_MAX = 4 };

/* They apply from first to last. Zero leaves a cell as it is. */
struct key_filters {
    enum key_filter at[KEY_FILTERS_MAX];
    size_t count;
    size_t digest_length; /* of every result, or 0 if there is no digest */
    bool lowers, escapes;
};

/* Adds the filtered cell to `out`. `lower` needs a UTF-8 LC_CTYPE. */
void key_filters_apply(const struct key_filters *filters, struct slice cell, struct buffer *out);
/* Adds `result` to `out` with its escapes undone. The filters must hold no digest. */
void key_filters_undo(const struct key_filters *filters, struct slice result, struct buffer *out);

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
/* The name's number, or `name_count` if the template lacks it. */
size_t template_find_name(const struct template *tpl, struct slice name);
bool template_has_name(const struct template *tpl, const char *name);
/* The same number, never 0, for all templates with the same literals. */
uint64_t template_form(const struct template *tpl);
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

/* From a key's cells to its names in Redis, and back. With the template "p:{id}", the cell 7 gives
 * the key "p:7". With `copies: 2`, its names are "p:7:1" and "p:7:2"; otherwise it is its own. */
/* Adds the key to `out`. Items carry it, so that it is built once however many copies it has. */
void key_name(const struct template *tpl, const struct slice *cells, struct buffer *out);
/* The name of copy number `index`, from 0. It is `key` itself if `copies` is 0. */
struct slice key_copy_name(struct slice key, uint64_t copies, size_t index, struct buffer *scratch);
/* Takes a whole name apart. `pieces` point into `name`, and are valid only for MATCH_ONE. */
enum template_match key_name_pieces(const struct template *tpl, uint64_t copies, struct slice name,
                                    struct slice *pieces);

enum recovery {
    RECOVERED,
    RECOVERY_HASHED,  /* a column is in the key only as a digest */
    RECOVERY_MISSPELT /* the filters never give these pieces */
};

/* Finds cells that give `pieces`; what `lower` took stays lost. The cells point into `scratch`. */
enum recovery key_recover_cells(const struct template *tpl, const struct slice *pieces,
                                struct slice *cells, struct buffer *scratch);
/* Whether some placeholder of the name with this index has the filter `lower`. */
bool template_lowers(const struct template *tpl, size_t name);
/* The same parts, with those of the columns that have the filter `lower` in lower case. */
struct slice key_lower_parts(const struct template *tpl, struct slice parts,
                             struct buffer *scratch);
/* Shortens a name to its key, and sets `copy` from 1, or to 0. False if it names no copy. */
bool key_copy_split(struct slice *name, uint64_t copies, uint64_t *copy);
