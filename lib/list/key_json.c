/* The JSON forms of a hot-key list. */
#include "list/forms.h"

#include "base/bytes.h"
#include "value/json.h"

#include <ctype.h>
#include <jansson.h>
#include <strings.h>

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

enum {
    DECODING = JSON_DECODE_ANY | JSON_ALLOW_NUL,
    FILE_LIMIT = 64 << 20,
    ELEMENT_LIMIT = 1 << 20
};

struct json_reader {
    const struct key_list *list;
    struct selection *selection;
    const struct record_fields *fields;
    bool has_lines; /* so a record may be about something else, and lack the fields */
    bool is_log;    /* so it may also have lines that are no JSON object */
    bool has_field[RECORD_MAX_FIELDS];
    struct place first_place; /* of the first object */
    struct shown first_names;
    uint64_t lacking, broken;
    struct error first_broken;
};

static struct shown names_in(json_t *object) {
    SCOPED(buffer) names = {0};
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "", json_object_iter_key(at));
    return show_quoted(buffer_slice(&names));
}

static bool take_object(struct json_reader *reader, json_t *object, struct place place,
                        struct error *err) {
    if (reader->first_place.line == 0) {
        reader->first_place = place;
        reader->first_names = names_in(object);
    }
    struct slice cells[RECORD_MAX_FIELDS];
    const char *absent = NULL;
    for (size_t i = 0; i < reader->fields->count; i++) {
        const char *name = reader->fields->names[i];
        json_t *value = json_find_field(object, slice_of(name));
        reader->has_field[i] |= value != NULL;
        if (json_is_object(value) || json_is_array(value)) {
            error_set(err, ERROR_PLAN, "the field %s holds %s, and no single value", name,
                      json_is_object(value) ? "an object" : "an array");
            error_hint(err, "a nested field is named with dots, as in request.path");
            return key_list_note(reader->list, place, err);
        }
        cells[i] = json_field_text(value);
        if (i < reader->fields->entry_count &&
            (value == NULL || (reader->is_log && cells[i].length == 0)))
            absent = name;
    }
    if (absent == NULL)
        return selection_take_record(reader->selection, cells, place, err);
    reader->lacking++;
    if (reader->has_lines || reader->list->tier->hot_keys.pattern != NULL)
        return true;
    error_set(err, ERROR_PLAN, "the object has no field %s, only %s", absent,
              names_in(object).text);
    error_hint(err, "name the field in hot_keys.columns, with dots if it is nested");
    return key_list_note(reader->list, place, err);
}

static bool take_value(struct json_reader *reader, json_t *value, struct place place,
                       struct error *err) {
    if (json_is_object(value))
        return take_object(reader, value, place, err);
    if (!json_is_array(value))
        return selection_take_text(reader->selection, json_field_text(value), place, err);
    error_set(err, ERROR_PLAN, "the entry is an array, but must be a value or an object");
    if (reader->has_lines)
        error_hint(err, "if the file is one array, name it .json");
    return key_list_note(reader->list, place, err);
}

/* A field that no object has is misspelt, and would leave the list empty or unranked. */
static bool check_fields(const struct json_reader *reader, struct error *err) {
    for (size_t i = 0; reader->first_place.line > 0 && i < reader->fields->count; i++) {
        if (reader->has_field[i])
            continue;
        error_set(err, ERROR_PLAN, "no object has a field %s; this one has %s",
                  reader->fields->names[i], reader->first_names.text);
        error_hint(err, "hot_keys.columns, from and rank_by name the fields, with dots if nested");
        return failure_at(err, reader->first_place);
    }
    return true;
}

static bool refuse_syntax(const char *fault, struct place place, struct error *err) {
    error_set(err, ERROR_PLAN, "not valid JSON: %s", fault);
    return failure_at(err, place);
}

static bool take_line(struct json_reader *reader, struct slice json, struct place place,
                      struct error *err) {
    json_error_t fault;
    json_auto_t *value = json_loadb(
        json.data, json.length, DECODING | (reader->is_log ? 0 : JSON_REJECT_DUPLICATES), &fault);
    if (value != NULL)
        return take_value(reader, value, place, err);
    if (reader->is_log) {
        if (reader->broken++ == 0)
            refuse_syntax(fault.text, place, &reader->first_broken);
        return true;
    }
    refuse_syntax(fault.text, place, err);
    error_hint(err, "each line must be one whole value; a file that is one array is named .json");
    return key_list_note(reader->list, (struct place){0}, err);
}

bool key_json_read_lines(struct list_file *file, struct error *err) {
    const struct key_list *list = file->list;
    struct lines *lines = &file->lines;
    const struct hot_keys *rule = &list->tier->hot_keys;
    struct json_reader reader = {list, file->selection, file->fields, .has_lines = true};
    reader.is_log = rule->pattern != NULL || (rule->rank_by != NULL && rule->columns != NULL &&
                                              reader.fields->count == reader.fields->entry_count);
    SCOPED(buffer) json = {0};
    struct slice line;
    bool ok = true;
    while (ok && (ok = lines_next(lines, &line, err)) && line.data != NULL &&
           list->problems->total < PROBLEMS_KEPT) {
        json.length = 0;
        json_quote_numbers(&json, slice_trim(line));
        ok = json.length == 0 || take_line(&reader, buffer_slice(&json), lines->place, err);
    }
    if (!ok || !check_fields(&reader, err))
        return false;
    if (reader.broken > 0 && reader.first_place.line == 0)
        return failure_from(err, &reader.first_broken);
    if (reader.broken > 0)
        key_list_warn(list, "passed over %s, the first at %s",
                      show_counted(reader.broken, "line").text, reader.first_broken.message);
    if (reader.lacking > 0 && !reader.is_log)
        key_list_warn(list, "%s: passed over %s without the entry's fields", lines->place.file,
                      show_counted(reader.lacking, "line").text);
    return true;
}

static bool read_document(struct lines *lines, struct buffer *json, struct error *err) {
    SCOPED(buffer) text = {0};
    for (size_t known = SIZE_MAX; known != text.length;) {
        known = text.length;
        if (!lines_read_block(lines, &text, err))
            return false;
        if (text.length > FILE_LIMIT) {
            error_set(err, ERROR_PLAN, "a JSON list has at most %s", show_size(FILE_LIMIT).text);
            return failure_hint(err, "a .jsonl file has no limit; jq -c '.[]' makes one");
        }
    }
    json_quote_numbers(json, text_without_bom(buffer_slice(&text)));
    return true;
}

/* The array is decoded an element at a time, so that each has its line and little memory is used.
 */
struct array_cursor {
    struct slice rest;
    struct place place;
};

/* Moves past `count` bytes, and the white space after them. */
static void move_on(struct array_cursor *cursor, size_t count) {
    const struct slice rest = cursor->rest;
    size_t at = 0;
    for (; at < rest.length && (at < count || isspace((unsigned char)rest.data[at])); at++)
        cursor->place.line += rest.data[at] == '\n';
    cursor->rest = slice_from(rest, at);
}

static bool accept(struct array_cursor *cursor, const char *token) {
    const bool is_next = slice_starts(cursor->rest, slice_of(token));
    if (is_next)
        move_on(cursor, strlen(token));
    return is_next;
}

static bool take_element(struct json_reader *reader, struct array_cursor *cursor,
                         struct error *err) {
    const size_t window = MIN(cursor->rest.length, ELEMENT_LIMIT);
    struct place place = cursor->place;
    json_error_t fault;
    json_auto_t *value =
        json_loadb(cursor->rest.data, window,
                   DECODING | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &fault);
    if (value == NULL && window < cursor->rest.length && (size_t)fault.position >= window) {
        error_set(err, ERROR_PLAN, "an element of the array is longer than %s",
                  show_size(ELEMENT_LIMIT).text);
        return failure_at(err, place);
    }
    if (value == NULL) {
        place.line += (uint32_t)MAX(fault.line - 1, 0);
        return refuse_syntax(fault.text, place, err);
    }
    move_on(cursor, (size_t)fault.position);
    return take_value(reader, value, place, err);
}

static bool take_array(struct json_reader *reader, struct array_cursor *cursor, struct error *err) {
    move_on(cursor, 0);
    if (!accept(cursor, "[")) {
        error_set(err, ERROR_PLAN, "expected a JSON array, got %s",
                  cursor->rest.length == 0 ? "an empty file" : show_quoted(cursor->rest).text);
        error_hint(err, "a file with a value on each line is named .jsonl; take an array out of an "
                        "object with jq, as in jq .items");
        return failure_at(err, cursor->place);
    }
    const size_t known_problems = reader->list->problems->total;
    for (bool is_first = true; !accept(cursor, "]"); is_first = false) {
        if (cursor->rest.length == 0)
            return refuse_syntax("the array is not closed, so the file is cut off", cursor->place,
                                 err);
        if (!is_first && !accept(cursor, ","))
            return refuse_syntax("',' or ']' expected", cursor->place, err);
        if (!take_element(reader, cursor, err))
            return false;
        if (reader->list->problems->total >= PROBLEMS_KEPT)
            return true;
    }
    if (cursor->rest.length > 0)
        return refuse_syntax("text follows the array's end", cursor->place, err);
    return reader->list->problems->total > known_problems || check_fields(reader, err);
}

bool key_json_read_array(struct list_file *file, struct error *err) {
    struct json_reader reader = {file->list, file->selection, .fields = file->fields};
    struct place place = {.file = file->lines.place.file};
    SCOPED(buffer) json = {0};
    if (!read_document(&file->lines, &json, err))
        return failure_at(err, place);
    return take_array(&reader, &(struct array_cursor){buffer_slice(&json), {place.file, 1, 0}},
                      err);
}
