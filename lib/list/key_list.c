#include "list/key_list.h"

#include "base/lines.h"
#include "list/key_table.h"
#include "plan/scalars.h"

#include <strings.h>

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
            ok = key_list_note(list, place, err);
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

static bool take_line(const struct key_list *list, struct selection *selection, struct slice line,
                      struct place place, struct buffer *unquoted, struct error *err) {
    if (selection_takes_lines(selection))
        return selection_take_text(selection, line, place, err);
    line = slice_trim(line);
    if (!slice_starts(line, LITERAL("\""))) {
        line = without_comment(line);
        return line.length == 0 || selection_take_text(selection, line, place, err);
    }
    unquoted->length = 0;
    if (text_unquote(&line, unquoted) && without_comment(slice_trim(line)).length == 0)
        return selection_take_text(selection, buffer_slice(unquoted), place, err);
    error_set(err, ERROR_PLAN, "a line that begins with a quote must be one quoted entry");
    return key_list_note(list, place, err);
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

static bool read_file(const struct key_list *list, struct selection *selection, struct lines *lines,
                      struct error *err) {
    struct key_table *table = is_table(lines->place.file) && !selection_takes_lines(selection)
                                  ? key_table_create(list, selection)
                                  : NULL;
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
                               : take_line(list, selection, line, lines->place, &scratch, err);
        }
        if (!ok)
            break;
    }
    ok = ok && (table == NULL || line.data != NULL || key_table_finish(table, err));
    key_table_free(table);
    buffer_free(&scratch);
    return ok || key_list_note(list, (struct place){0}, err);
}

bool key_list_read(const struct key_list *list, struct error *err) {
    const struct hot_keys *hot_keys = &list->tier->hot_keys;
    if (hot_keys->entries != NULL)
        return read_inline(list, err);
    struct lines lines;
    if (!lines_open(&lines, hot_keys->file, KEY_LIST_LINE_LIMIT, err))
        return key_list_note(list, list->tier->list_place, err);
    struct selection *selection = selection_create(list);
    const bool ok = read_file(list, selection, &lines, err) && selection_finish(selection, err);
    selection_free(selection);
    lines_close(&lines);
    return ok;
}
