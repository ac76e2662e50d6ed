#include "list/key_list.h"

#include "base/log.h"
#include "list/key_json.h"
#include "list/key_table.h"
#include "list/key_text.h"
#include "list/list_files.h"
#include "plan/scalars.h"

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

/* A text file has no fields. Where the plan names some, a name such as access.log, export.txt or -
 * therefore stands for JSON if the file begins like it, and else for a table. */
static enum list_form choose_form(const struct hot_keys *rule, const struct selection *selection,
                                  const struct lines *lines) {
    const enum list_form named = list_form_of(lines->place.file);
    const struct slice start = slice_trim(buffer_slice(&lines->input.raw));
    if (selection_takes_lines(selection)) /* but one line of a JSON array may hold many entries */
        return named == LIST_JSON && slice_starts(start, LITERAL("[")) ? LIST_JSON : LIST_TEXT;
    if (named != LIST_TEXT ||
        (rule->from == NULL && rule->columns == NULL && !hot_keys_rank_by_count(rule)))
        return named;
    if (slice_starts(start, LITERAL("{")))
        return LIST_JSON_LINES;
    return slice_starts(start, LITERAL("[")) ? LIST_JSON : LIST_CSV;
}

typedef bool form_reader(const struct key_list *list, struct selection *selection,
                         struct lines *lines, struct error *err);

static form_reader *const READERS[] = {
    [LIST_TEXT] = key_text_read,
    [LIST_CSV] = key_table_read,
    [LIST_TSV] = key_table_read,
    [LIST_JSON] = key_json_read_array,
    [LIST_JSON_LINES] = key_json_read_lines,
};

static bool read_file(const struct key_list *list, struct selection *selection, const char *path,
                      struct error *err) {
    const struct hot_keys *rule = &list->tier->hot_keys;
    struct lines lines;
    if (!lines_open_text(&lines, path, rule->encoding, KEY_LIST_LINE_LIMIT, err))
        return key_list_note(list, list->tier->list_place, err);
    const enum list_form form = choose_form(rule, selection, &lines);
    /* In a table or a JSON document, a line may be part of a record, and so cannot be left out. */
    if (rule->pattern != NULL && (form == LIST_TEXT || form == LIST_JSON_LINES))
        lines_tolerate_junk(&lines);
    const bool ok = READERS[form](list, selection, &lines, err);
    if (ok && lines.passed > 0)
        log_line(LOG_WARNING, "%s: passed over %s of more than %s", path,
                 show_counted(lines.passed, "line").text, show_size((double)lines.limit).text);
    lines_close(&lines);
    return ok || key_list_note(list, (struct place){0}, err);
}

static bool read_files(const struct key_list *list, const struct list_files *files,
                       struct error *err) {
    struct selection *selection = selection_create(list);
    const size_t known_problems = list->problems->total;
    bool ok = true;
    for (size_t i = 0; ok && i < files->count; i++)
        ok = read_file(list, selection, files->paths[i], err);
    /* What was selected from a part of the list would only add misleading problems. */
    ok = ok && (list->problems->total > known_problems || selection_finish(selection, err));
    selection_free(selection);
    return ok;
}

bool key_list_read(const struct key_list *list, struct error *err) {
    const struct hot_keys *hot_keys = &list->tier->hot_keys;
    if (hot_keys->entries != NULL)
        return read_inline(list, err);
    if (hot_keys->is_faulty)
        return true;
    struct arena arena = {0};
    struct list_files files;
    const bool ok = list_files_find(hot_keys->file, &files, &arena, err)
                        ? read_files(list, &files, err)
                        : key_list_note(list, list->tier->list_place, err);
    arena_free(&arena);
    return ok;
}
