/* The JSON forms of a hot-key list. */
#include "list/forms.h"

#include "value/json.h"

#include <ctype.h>
#include <jansson.h>

/* Adds `json` to `out` with its numbers in quotes. Jansson would refuse or round those that do not
 * fit 63 bits, and as strings they keep their spelling. */
static void json_quote_numbers(struct buffer *out, struct slice json) {
    while (json.length > 0) {
        /* A leading zero stays bare, so that Jansson refuses 1,001 and does not see two ids. */
        const struct json_token token = json_scan(&json);
        const bool is_number = token.kind == SCANNED_INTEGER || token.kind == SCANNED_FLOAT;
        if (is_number)
            buffer_add_char(out, '"');
        buffer_add(out, token.text);
        if (is_number)
            buffer_add_char(out, '"');
    }
}

static json_t *member(json_t *object, struct slice name) {
    json_t *exact = json_object_getn(object, name.data, name.length);
    if (exact != NULL)
        return exact;
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        if (slice_equal_any_case(name, json_object_iter_key(at)))
            return json_object_iter_value(at);
    return NULL;
}

/* The field with that name, in any letter case, or NULL. Dots may lead into nested objects. A name
 * may hold dots itself, as "url.path" does in many logs. */
static json_t *json_find_field(json_t *object, struct slice name) {
    if (!json_is_object(object))
        return NULL;
    json_t *found = member(object, name);
    for (size_t i = 0; found == NULL && i < name.length; i++)
        if (name.data[i] == '.')
            found = json_find_field(member(object, (struct slice){name.data, i}),
                                    slice_from(name, i + 1));
    return found;
}

/* The text of a string or a boolean. It is empty for anything else. */
static struct slice json_field_text(const json_t *value) {
    if (json_is_string(value))
        return (struct slice){json_string_value(value), json_string_length(value)};
    if (json_is_boolean(value))
        return slice_of(json_is_true(value) ? "true" : "false");
    return LITERAL("");
}

enum { DECODING = JSON_DECODE_ANY | JSON_ALLOW_NUL };
enum { FILE_LIMIT = 64 << 20, ELEMENT_LIMIT = 1 << 20 };

struct json_list {
    struct list_reader *reader;
    bool has_lines; /* so a record may be about something else, and lack the fields */
    bool is_log;    /* so it may also have lines that are no JSON object */
    bool has_field[RECORD_MAX_FIELDS];
    struct place first_place; /* of the first object */
    struct shown first_names;
    uint64_t lacking, broken;
    struct error first_broken;
    struct slice rest; /* of an array */
};

static struct shown names_in(json_t *object) {
    SCOPED(buffer) names = {0};
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "", json_object_iter_key(at));
    return show_quoted(buffer_slice(&names));
}

static bool take_object(struct json_list *json, json_t *object, struct error *err) {
    const struct list_reader *reader = json->reader;
    if (json->first_place.line == 0) {
        json->first_place = reader->place;
        json->first_names = names_in(object);
    }
    struct slice cells[RECORD_MAX_FIELDS];
    const char *absent = NULL;
    for (size_t i = 0; i < reader->field_count; i++) {
        json_t *value = json_find_field(object, slice_of(reader->fields[i]));
        json->has_field[i] |= value != NULL;
        if (json_is_object(value) || json_is_array(value)) {
            error_set(err, ERROR_PLAN, "the field %s holds %s, and no single value",
                      reader->fields[i], json_is_object(value) ? "an object" : "an array");
            return failure_hint(err, "a nested field is named with dots, as in request.path");
        }
        cells[i] = json_field_text(value);
        if (i < reader->entry_fields && (value == NULL || (json->is_log && cells[i].length == 0)))
            absent = reader->fields[i];
    }
    if (absent == NULL)
        return selection_take_row(reader->selection, cells, err);
    json->lacking++;
    if (json->has_lines || reader->list->tier->hot_keys.pattern != NULL)
        return true;
    error_set(err, ERROR_PLAN, "the object has no field %s, only %s", absent,
              names_in(object).text);
    return failure_hint(err, "name the field in hot_keys.columns, with dots if it is nested");
}

static bool take_value(struct json_list *json, json_t *value, struct error *err) {
    const struct list_reader *reader = json->reader;
    if (json_is_object(value))
        return take_object(json, value, err) || key_list_note(reader->list, reader->place, err);
    if (!json_is_array(value))
        return selection_take_text(reader->selection, json_field_text(value), err);
    error_set(err, ERROR_PLAN, "the entry is an array, but must be a value or an object");
    if (json->has_lines)
        error_hint(err, "if the file is one array, name it .json");
    return key_list_note(reader->list, reader->place, err);
}

/* A field that no object has is misspelt, and would leave the list empty or unranked. */
static bool check_fields(const struct json_list *json, struct error *err) {
    json->reader->place = json->first_place;
    for (size_t i = 0; json->first_place.line > 0 && i < json->reader->field_count; i++) {
        if (json->has_field[i])
            continue;
        error_set(err, ERROR_PLAN, "no object has a field %s; this one has %s",
                  json->reader->fields[i], json->first_names.text);
        return failure_hint(
            err, "hot_keys.columns, from and rank_by name the fields, with dots if nested");
    }
    return true;
}

static bool refuse_syntax(const char *fault, struct error *err) {
    return failure(err, ERROR_PLAN, "not valid JSON: %s", fault);
}

static bool take_line(struct json_list *json, struct slice line, struct error *err) {
    struct list_reader *reader = json->reader;
    reader->scratch.length = 0;
    json_quote_numbers(&reader->scratch, line);
    json_error_t fault;
    json_auto_t *value = json_loadb(reader->scratch.data, reader->scratch.length,
                                    DECODING | (json->is_log ? 0 : JSON_REJECT_DUPLICATES), &fault);
    if (value != NULL)
        return take_value(json, value, err);
    if (!json->is_log) {
        refuse_syntax(fault.text, err);
        error_hint(err,
                   "each line must be one whole value; a file that is one array is named .json");
        return key_list_note(reader->list, reader->place, err);
    }
    if (json->broken++ == 0) {
        refuse_syntax(fault.text, &json->first_broken);
        error_place(&json->first_broken, reader->place);
    }
    return true;
}

bool key_json_read_lines(struct list_reader *reader, struct error *err) {
    const struct hot_keys *rule = &reader->list->tier->hot_keys;
    struct json_list json = {reader, .has_lines = true};
    json.is_log = rule->pattern != NULL ||
                  (rule->rank_by != NULL && rule->columns != NULL && !hot_keys_rank_by_count(rule));
    bool ok = true;
    for (struct slice line; ok && (ok = list_next_line(reader, &line, err)) && line.data != NULL;)
        ok = (line = slice_trim(line)).length == 0 || take_line(&json, line, err);
    if (!ok || !check_fields(&json, err))
        return false;
    if (json.broken > 0 && json.first_place.line == 0)
        return key_list_note(reader->list, (struct place){0}, &json.first_broken);
    if (json.broken > 0)
        key_list_warn(reader->list, "passed over %s, the first at %s",
                      show_counted(json.broken, "line").text, json.first_broken.message);
    if (json.lacking > 0 && !json.is_log)
        key_list_warn(reader->list, "%s: passed over %s without the entry's fields",
                      reader->lines.place.file, show_counted(json.lacking, "line").text);
    return true;
}

/* Puts the whole file in the reader's scratch. */
static bool read_document(struct list_reader *reader, struct error *err) {
    SCOPED(buffer) text = {0};
    for (size_t known = SIZE_MAX; known != text.length;) {
        known = text.length;
        if (!lines_read_block(&reader->lines, &text, err))
            return false;
        if (text.length > FILE_LIMIT) {
            error_set(err, ERROR_PLAN, "a JSON list has at most %s", show_size(FILE_LIMIT).text);
            return failure_hint(err, "a .jsonl file has no limit; jq -c '.[]' makes one");
        }
    }
    json_quote_numbers(&reader->scratch, text_without_bom(buffer_slice(&text)));
    return true;
}

/* Moves past `count` bytes, and the white space after them. */
static void move_on(struct json_list *json, size_t count) {
    const struct slice rest = json->rest;
    size_t at = 0;
    for (; at < rest.length && (at < count || isspace((unsigned char)rest.data[at])); at++)
        json->reader->place.line += rest.data[at] == '\n';
    json->rest = slice_from(rest, at);
}

static bool accept(struct json_list *json, char token) {
    move_on(json, 0);
    return slice_accept(&json->rest, token);
}

static bool take_element(struct json_list *json, struct error *err) {
    move_on(json, 0);
    const size_t window = MIN(json->rest.length, ELEMENT_LIMIT);
    json_error_t fault;
    json_auto_t *value =
        json_loadb(json->rest.data, window,
                   DECODING | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &fault);
    if (value == NULL && window < json->rest.length && (size_t)fault.position >= window)
        return failure(err, ERROR_PLAN, "an element of the array is longer than %s",
                       show_size(ELEMENT_LIMIT).text);
    if (value == NULL) {
        json->reader->place.line += (uint32_t)MAX(fault.line - 1, 0);
        return refuse_syntax(fault.text, err);
    }
    const bool ok = take_value(json, value, err);
    move_on(json, (size_t)fault.position);
    return ok;
}

/* It is decoded an element at a time, so that each has its line and little memory is used. */
bool key_json_read_array(struct list_reader *reader, struct error *err) {
    if (!read_document(reader, err))
        return false;
    struct json_list json = {reader, .rest = buffer_slice(&reader->scratch)};
    reader->place.line = 1;
    if (!accept(&json, '[')) {
        error_set(err, ERROR_PLAN, "expected a JSON array, got %s",
                  json.rest.length == 0 ? "an empty file" : show_quoted(json.rest).text);
        return failure_hint(
            err, "a file with a value on each line is named .jsonl; take an array out of an "
                 "object with jq, as in jq .items");
    }
    const size_t known_problems = reader->list->problems->total;
    for (bool is_first = true; !accept(&json, ']'); is_first = false) {
        if (json.rest.length == 0)
            return refuse_syntax("the array is not closed, so the file is cut off", err);
        if (!is_first && !accept(&json, ','))
            return refuse_syntax("',' or ']' expected", err);
        if (!take_element(&json, err))
            return false;
        if (reader->list->problems->total >= PROBLEMS_KEPT)
            return true;
    }
    move_on(&json, 0);
    if (json.rest.length > 0)
        return refuse_syntax("text follows the array's end", err);
    return reader->list->problems->total > known_problems || check_fields(&json, err);
}
