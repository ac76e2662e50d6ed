/* Checks a tier's key, `value` and `missing` against its format and what its framework declares. */
#include "plan/validate.h"
#include "value/codec.h"
#include "value/compress.h"
#include "value/formats/marshal.h"
#include "value/formats/php.h"
#include "value/formats/pickle.h"

static void check_key_characters(const struct reader *reader, const struct tier *tier,
                                 const char *refused) {
    const char *framework = framework_names[tier->cache.framework];
    if (tier->copies > 0 && strchr(refused, ':') != NULL)
        complain(reader, field_of(tier, "copies"),
                 "copies adds a colon to each key, which %s refuses", framework);
    bool is_refused = false;
    for (size_t i = 0; i <= tier->key.use_count; i++)
        is_refused |= strcspn(tier->key.literals[i].data, refused) < tier->key.literals[i].length;
    if (is_refused)
        complain(reader, field_of(tier, "key"),
                 "%s refuses keys with any of %s in them; write the key as the application does, "
                 "and its namespace as cache.prefix",
                 framework, refused);
}

bool apply_key_form(const struct reader *reader, struct tier *tier) {
    const struct framework *framework = frameworks[tier->cache.framework];
    if (framework->add_prefix == NULL)
        return true;
    if (framework->refused_in_keys != NULL)
        check_key_characters(reader, tier, framework->refused_in_keys);
    SCOPED(buffer) prefix = {0};
    struct error err;
    const bool ok = framework->add_prefix(&tier->cache, &prefix, &err);
    if (!ok) {
        complain_of(reader, inherited(reader, tier, "cache"), "", &err);
    } else if (prefix.length > 0) {
        struct template *lock = &tier->write.rebuild_lock.key;
        template_add_prefix(&tier->key, buffer_slice(&prefix), &reader->plan->arena);
        if (lock->text != NULL)
            template_add_prefix(lock, buffer_slice(&prefix), &reader->plan->arena);
    }
    return ok;
}

/* The stamp goes around the stored bytes, so they must be the row's JSON and nothing more. */
void check_stampable(const struct reader *reader, const struct tier *tier,
                     const struct plan_node *logical) {
    const enum framework_id framework = tier->cache.framework;
    if (frameworks[framework]->stamp != NULL)
        complain(reader, logical, "%s has an expiry stamp of its own, so remove logical_expiry",
                 framework_names[framework]);
    else if (!frameworks[framework]->takes_logical_expiry)
        complain(reader, logical,
                 "%s cannot read a value that logical_expiry wraps; remove it, or give the tier "
                 "cache: none",
                 framework_names[framework]);
    else if (tier->value.command.count > 0)
        complain(
            reader, logical,
            "logical_expiry cannot wrap what value.command answers; let the command add the stamp");
    else if (tier->value.format != FORMAT_JSON)
        complain(reader, logical, "logical_expiry needs value.format json");
    else if (tier->value.compress != COMPRESS_NONE)
        complain(reader, logical,
                 "logical_expiry cannot wrap a compressed value; remove it or value.compress");
}

void check_library_limits(const struct reader *reader, const struct tier *tier) {
    const struct framework *framework = frameworks[tier->cache.framework];
    if (framework->stamp != NULL && tier->write.existing == EXISTING_KEEP)
        complain(reader, inherited(reader, tier, "write.existing"),
                 "existing: keep cannot extend a key, since %s expires it by the stamp in its "
                 "value; use overwrite with write.recheck",
                 framework_names[tier->cache.framework]);
    struct error err;
    if (framework->check_key != NULL &&
        !framework->check_key(&tier->cache, tier->key.literals[0], &err))
        complain_of(reader, field_of(tier, "key"), "", &err);
}

static bool check_columns(const struct value_rule *value, struct error *err) {
    enum { COLUMNS = 1, COLUMN = 2, FIELD = 4, MEMBER = 8, SCORE = 16 };
    static const struct forms {
        unsigned allowed[3];
        const char *words;
    } of_datums = {{0, COLUMNS, COLUMN}, "takes only columns, or one column"},
      of_cells[FORMAT_COUNT] = {
          [FORMAT_COLUMN] = {{COLUMN, COLUMN, COLUMN}, "takes column: NAME, and nothing else"},
          [FORMAT_HASH] = {{0, COLUMNS, FIELD | COLUMN}, "takes columns, or both field and column"},
          [FORMAT_LIST] = {{MEMBER, MEMBER, MEMBER}, "takes member: NAME, and nothing else"},
          [FORMAT_SET] = {{MEMBER, MEMBER, MEMBER}, "takes member: NAME, and nothing else"},
          [FORMAT_ZSET] = {{MEMBER | SCORE, MEMBER | SCORE, MEMBER | SCORE},
                           "takes both member and score, and nothing else"}};
    const struct forms *forms =
        codecs[value->format].write != NULL ? &of_datums : &of_cells[value->format];
    const unsigned given = (value->columns.at ? COLUMNS : 0U) | (value->column ? COLUMN : 0U) |
                           (value->field ? FIELD : 0U) | (value->member ? MEMBER : 0U) |
                           (value->score ? SCORE : 0U);
    if (given != forms->allowed[0] && given != forms->allowed[1] && given != forms->allowed[2])
        return failure(err, ERROR_PLAN, "value: format %s %s", format_names[value->format],
                       forms->words);
    if (value->columns.at != NULL && value->columns.count == 0)
        return failure(err, ERROR_PLAN, "value.columns is empty");
    for (size_t i = 0; value->columns.at != NULL && i < value->columns.count; i++)
        if (names_have(&(struct names){value->columns.at, i}, value->columns.at[i]))
            return failure(err, ERROR_PLAN, "value.columns names %s twice", value->columns.at[i]);
    return true;
}

static bool check_class(const struct value_rule *value, struct error *err) {
    if (!codecs[value->format].carries_class && !frameworks[value->cache.framework]->carries_class)
        return failure(err, ERROR_PLAN, "value: format %s carries no class",
                       format_names[value->format]);
    if (value->format == FORMAT_PHP && !php_is_class_name(slice_of(value->class_name)))
        return failure(err, ERROR_PLAN,
                       "value.class is not a PHP class name; write it as in App\\Product, with no "
                       "backslash in front");
    if (value->names == NAMES_SYMBOLS)
        return failure(err, ERROR_PLAN,
                       "value: only a plain Hash has symbols as names; leave out class or names");
    if (value->format == FORMAT_MARSHAL && !marshal_is_class_name(value->class_name))
        return failure(
            err, ERROR_PLAN,
            "value.class must name a Ruby class such as Shop::Product; leave it out for a "
            "plain Hash");
    return value->format != FORMAT_PICKLE || pickle_check_class(value->class_name, err);
}

static bool check_format(const struct value_rule *value, const struct plan_node *node,
                         struct error *err) {
    const struct codec *codec = &codecs[value->format];
    const char *format = format_names[value->format];
    const bool has_names = value->column == NULL && value->member == NULL;
    const char *useless = codec->write == NULL && node_get(node, "types") != NULL ? "types"
                          : codec->write == NULL && value->rows == ROWS_MANY      ? "rows"
                          : codec->type != STORED_STRING && value->compress != COMPRESS_NONE
                              ? "compress"
                              : NULL;
    if (useless != NULL)
        return failure(err, ERROR_PLAN, "value: format %s takes no %s", format, useless);
    if (!has_names && (value->names != NAMES_AS_IS || value->class_name != NULL))
        return failure(err, ERROR_PLAN, "value: names and class need a value that has fields");
    if (value->names == NAMES_SYMBOLS && value->format != FORMAT_MARSHAL)
        return failure(err, ERROR_PLAN, "value: only format marshal has symbols");
    if (value->class_name != NULL && !check_class(value, err))
        return false;
    const unsigned formats = value_formats_for(value, value->types);
    return codec->write == NULL || (formats & ONE_OF(value->format)) != 0 ||
           failure(err, ERROR_PLAN, "value: format %s cannot hold the types of %s, which need %s",
                   format, driver_names[value->types], show_set(format_names, formats).text);
}

static bool check_framework(const struct value_rule *value, struct error *err) {
    const struct framework *framework = frameworks[value->cache.framework];
    const char *name = framework_names[value->cache.framework];
    const unsigned formats = ONE_OF(framework->format) | framework->other_formats;
    if ((formats & ONE_OF(value->format)) == 0) {
        error_set(err, ERROR_PLAN, "%s cannot read format %s, only %s", name,
                  format_names[value->format], show_set(format_names, formats).text);
        return failure_hint(err, "give the tier cache: none if the application reads these keys "
                                 "with its own Redis client");
    }
    if (value->compress != COMPRESS_NONE &&
        (framework->compressions & ONE_OF(value->compress)) == 0)
        return failure(err, ERROR_PLAN, "%s cannot read compress: %s, only %s", name,
                       compression_names[value->compress],
                       show_set(compression_names, framework->compressions | 1).text);
    return framework->check == NULL || framework->check(value, err);
}

static bool check_command(const struct tier *tier, struct error *err) {
    const struct value_rule *value = &tier->value;
    const struct plan_node *node = field_of(tier, "value");
    for (size_t i = 0; i < node->count; i += 2) {
        const char *name = node->children[i]->text;
        if (!slice_is_among(slice_of(name), "command columns rows"))
            return failure(err, ERROR_PLAN,
                           "value: command makes the whole value, so it takes no %s; only columns "
                           "and rows go with it",
                           name);
    }
    if (value->command.count == 0)
        return failure(err, ERROR_PLAN, "value.command is empty");

    return check_columns(value, err);
}

static void choose_defaults(struct value_rule *value, const struct plan_node *node) {
    const struct framework *framework = frameworks[value->cache.framework];
    if (node == NULL || (node->kind == NODE_MAP && node_get(node, "format") == NULL))
        value->format = framework->format;
    if (node_get(node, "types") == NULL)
        value->types = value_default_types(value);
    value->type = framework->in_data_field ? STORED_DATA_FIELD : codecs[value->format].type;
}

/* An application that unpacks every value would fail on bare text, so there the marker is written
 * like any string. */
static bool make_marker(struct tier *tier, const struct plan_node *node, struct arena *arena,
                        struct error *err) {
    struct marker_rule *marker = &tier->missing;
    const struct value_rule *value = &tier->value;
    if (!tier_has_list(tier) || codecs[value->format].type != STORED_STRING)
        return failure(err, ERROR_PLAN,
                       "missing needs hot_keys, and a format that is stored as a string");
    if ((marker->value == NULL) == (marker->value_base64 == NULL))
        return failure(err, ERROR_PLAN, "missing takes one of value and value_base64");
    if (marker->value == NULL)
        return base64_decode_in(arena, slice_of(marker->value_base64), &marker->bytes) ||
               failure(err, ERROR_PLAN, "missing.value_base64 is not base64");
    const bool is_null = node_get(node, "value")->kind == NODE_NULL;
    if (is_null && value->format == FORMAT_COLUMN)
        return failure(err, ERROR_PLAN, "format column has no null; write \"null\" for that text");
    struct buffer bytes = {0};
    bool ok = true;
    if (!is_null && value->format <= FORMAT_COLUMN && value->cache.framework == NO_FRAMEWORK) {
        buffer_add(&bytes, slice_of(marker->value));
        compress_tail(value->compress, &bytes, 0);
    } else {
        const struct datum datum =
            is_null ? (struct datum){0} : datum_text(slice_of(marker->value));
        ok = value_write(value, &datum, &bytes, err);
    }
    marker->bytes = buffer_move(&bytes, arena);
    return ok;
}

void check_value(const struct reader *reader, struct tier *tier) {
    const struct plan_node *value = field_of(tier, "value"), *missing = field_of(tier, "missing");
    struct error err;
    tier->value.cache = tier->cache;
    choose_defaults(&tier->value, value);
    const bool is_sound = tier->value.command.at != NULL
                              ? check_command(tier, &err)
                              : check_framework(&tier->value, &err) &&
                                    check_columns(&tier->value, &err) &&
                                    check_format(&tier->value, value, &err);
    if (is_sound && (missing == NULL || make_marker(tier, missing, &reader->plan->arena, &err)))
        return;
    err.kind = ERROR_PLAN;
    complain_of(reader, is_sound ? missing : field_or_tier(tier, "value"), "", &err);
}
