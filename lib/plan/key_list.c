#include "plan/key_list.h"

#include "base/lines.h"
#include "plan/key_table.h"
#include "plan/scalars.h"

#include <strings.h>

/* Turns a fault of the list into a problem, so that reading can go on. */
static bool note(const struct key_list *list, struct place place, struct error *err) {
    if (err->kind != ERROR_PLAN)
        return false;
    problems_add(list->problems, place, err);
    *err = (struct error){0};
    return true;
}

static bool hand_on(const struct key_list *list, const struct slice *values, struct place place,
                    struct error *err) {
    for (size_t i = 0; i < list->tier->key.name_count; i++) {
        if (values[i].length == 0)
            error_set(err, ERROR_PLAN, "the entry has no value for {%s}", list->tier->key.names[i]);
        else if (!text_is_valid(values[i]))
            error_set(err, ERROR_PLAN, "%s is not UTF-8; save the file as UTF-8",
                      show_quoted(values[i]).text);
        else
            continue;
        return false;
    }
    return list->handler(list->context, values, place, err);
}

bool key_list_take_values(const struct key_list *list, const struct slice *values,
                          struct place place, struct error *err) {
    return hand_on(list, values, place, err) || note(list, place, err);
}

/* Takes apart the name of one of a key's copies, KEY:1 to KEY:N, as `discover` prints them. */
static bool match_copy(const struct tier *tier, struct slice text, struct slice *values) {
    return tier->copies > 0 && key_name_cells(&tier->key, tier->copies, text, values) == MATCH_ONE;
}

bool key_list_take_text(const struct key_list *list, struct slice text, struct place place,
                        struct error *err) {
    const struct template *key = &list->tier->key;
    struct slice values[TEMPLATE_MAX_NAMES];
    const enum template_match match = key_name_cells(key, 0, text, values);
    /* An id may itself end in :2, so an entry names a copy only if it cannot be a whole key. */
    if (match == MATCH_ONE) {
        if (hand_on(list, values, place, err))
            return true;
        if (err->kind != ERROR_PLAN || !match_copy(list->tier, text, values))
            return note(list, place, err);
        *err = (struct error){0};
        return key_list_take_values(list, values, place, err);
    }
    if (match_copy(list->tier, text, values))
        return key_list_take_values(list, values, place, err);
    if (match == MATCH_NONE && key->name_count == 1)
        return key_list_take_values(list, &text, place, err);
    error_set(err, ERROR_PLAN,
              match == MATCH_NONE ? "%s is not a whole key of the form %s"
                                  : "%s is ambiguous: it fits %s in more than one way",
              show_quoted(text).text, key->text);
    error_hint(err, "a CSV file, or a map in the plan, gives each placeholder its own value");
    return note(list, place, err);
}

static bool inline_text(const struct plan_node *node, struct slice *text, struct arena *arena,
                        struct error *err) {
    if (node->kind != NODE_SCALAR)
        return failure(err, ERROR_PLAN,
                       "an entry is a value, a whole key, or a map from placeholders to values");
    const char *expanded = node->text, *unset;
    if (!expand_variables(&expanded, &unset, arena, err))
        return false;
    *text = slice_of(expanded);
    return true;
}

static bool inline_values(const struct template *key, const struct plan_node *map,
                          struct slice *values, struct arena *arena, struct error *err) {
    for (size_t i = 0; i < key->name_count; i++) {
        const struct plan_node *value = node_get(map, key->names[i]);
        if (value == NULL)
            return failure(err, ERROR_PLAN, "the entry has no value for {%s}", key->names[i]);
        if (!inline_text(value, &values[i], arena, err))
            return false;
    }
    return map->count / 2 == key->name_count ||
           failure(err, ERROR_PLAN, "the entry has a field that %s does not use", key->text);
}

static bool read_inline(const struct key_list *list, struct error *err) {
    const struct plan_node *entries = list->tier->hot_keys.entries;
    struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < entries->count; i++) {
        const struct plan_node *entry = entries->children[i];
        const struct place place = {list->tier->place.file, entry->line, entry->column};
        struct slice values[TEMPLATE_MAX_NAMES] = {0};
        if (entry->kind == NODE_MAP ? !inline_values(&list->tier->key, entry, values, &arena, err)
                                    : !inline_text(entry, values, &arena, err))
            ok = note(list, place, err);
        else if (entry->kind == NODE_MAP)
            ok = key_list_take_values(list, values, place, err);
        else
            ok = key_list_take_text(list, values[0], place, err);
    }
    arena_free(&arena);
    return ok;
}

static struct slice without_comment(struct slice line) {
    for (size_t i = 0; i < line.length; i++)
        if (line.data[i] == '#' && (i == 0 || line.data[i - 1] == ' ' || line.data[i - 1] == '\t'))
            return slice_trim((struct slice){line.data, i});
    return line;
}

static bool take_line(const struct key_list *list, struct slice line, struct place place,
                      struct buffer *unquoted, struct error *err) {
    line = slice_trim(line);
    if (!slice_starts(line, LITERAL("\""))) {
        line = without_comment(line);
        return line.length == 0 || key_list_take_text(list, line, place, err);
    }
    unquoted->length = 0;
    if (text_unquote(&line, unquoted) && without_comment(slice_trim(line)).length == 0)
        return key_list_take_text(list, buffer_slice(unquoted), place, err);
    error_set(err, ERROR_PLAN, "a line that begins with a quote must be one quoted entry");
    return note(list, place, err);
}

void key_list_add_line(struct buffer *out, struct slice key) {
    const size_t start = out->length;
    text_add_printable(out, key);
    if (out->length - start != key.length || key.length == 0 || key.data[0] == '"' ||
        slice_starts(key, LITERAL("\xef\xbb\xbf")) || /* it would pass for a BOM */
        without_comment(slice_trim(key)).length != key.length) {
        out->length = start;
        text_add_quoted(out, key);
    }
    buffer_add_char(out, '\n');
}

static bool is_table(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension != NULL &&
           (strcasecmp(extension, ".csv") == 0 || strcasecmp(extension, ".tsv") == 0);
}

static bool read_file(const struct key_list *list, struct lines *lines, struct error *err) {
    struct key_table *table = is_table(lines->place.file) ? key_table_create(list) : NULL;
    struct buffer scratch = {0};
    struct slice line;
    bool ok;
    while ((ok = lines_next(lines, &line, err)) && line.data != NULL &&
           list->problems->total < PROBLEMS_KEPT) {
        if (memchr(line.data, '\0', line.length) != NULL) {
            error_set(err, ERROR_PLAN,
                      "the file holds NUL bytes, as UTF-16 does; save it as UTF-8");
            ok = failure_at(err, lines->place);
        } else {
            ok = table != NULL ? key_table_feed(table, line, lines->place, err)
                               : take_line(list, line, lines->place, &scratch, err);
        }
        if (!ok)
            break;
    }
    ok = ok && (table == NULL || line.data != NULL || key_table_finish(table, err));
    key_table_free(table);
    buffer_free(&scratch);
    return ok || note(list, (struct place){0}, err);
}

bool key_list_read(const struct key_list *list, struct error *err) {
    const struct hot_keys *hot_keys = &list->tier->hot_keys;
    if (hot_keys->entries != NULL)
        return read_inline(list, err);
    struct lines lines;
    if (!lines_open(&lines, hot_keys->file, KEY_LIST_LINE_LIMIT, err))
        return note(list, list->tier->list_place, err);
    const bool ok = read_file(list, &lines, err);
    lines_close(&lines);
    return ok;
}
