/* key_list_read: finds the files that hot_keys.file stands for, and hands each to the reader of its
 * form. A list that stands in the plan is read here. */
#include "key/patterns.h"
#include "list/forms.h"
#include "plan/reader.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

/* How much of `path` is the name of something that exists, up to a slash or the end. */
static size_t existing_length(const char *path, struct arena *arena) {
    char *part = arena_printf(arena, "%s", path);
    while (part[0] != '\0' && access(part, F_OK) != 0) {
        char *slash = strrchr(part, '/');
        *(slash != NULL ? slash : part) = '\0';
    }
    return strlen(part);
}

static int by_version(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* A folder that cannot be read would leave the list short. */
static int is_fatal(const char *folder, int cause) {
    (void)folder;
    return cause != ENOENT && cause != ENOTDIR;
}

/* Finds the path itself, or the files that a glob matches, with part-2 before part-10. No match is
 * ERROR_PLAN. */
static bool find_files(const char *path, struct names *files, struct arena *arena,
                       struct error *err) {
    /* A file or folder that really has [ or * in its name is taken as it is. */
    const size_t literal = existing_length(path, arena);
    if (strpbrk(path + literal, "*?[") == NULL) {
        names_add(files, path, arena);
        return true;
    }
    SCOPED(buffer) pattern = {0};
    glob_add_literal(&pattern, (struct slice){path, literal});
    buffer_add(&pattern, slice_of(path + literal));
    glob_t found = {0};
    const int status = glob(buffer_text(&pattern), GLOB_NOSORT | GLOB_MARK, is_fatal, &found);

    for (size_t i = 0; i < found.gl_pathc; i++)
        if (found.gl_pathv[i][strlen(found.gl_pathv[i]) - 1] != '/')
            names_printf(files, arena, "%s", found.gl_pathv[i]);
    if (files->count > 0)
        qsort((void *)files->at, files->count, sizeof *files->at, by_version);
    globfree(&found);
    if (status != 0 && status != GLOB_NOMATCH)
        return failure(err, ERROR_PLAN, "cannot list a folder of %s; check its permissions", path);
    return files->count > 0 || failure(err, ERROR_PLAN, "no file matches %s", path);
}

static bool inline_text(const struct plan_node *node, struct slice *text, struct arena *arena,
                        struct error *err) {
    if (node->kind != NODE_SCALAR)
        return failure(err, ERROR_PLAN,
                       "an entry is a value, a whole key, or a map from placeholders to values");
    const char *expanded = node->text, *unset;
    const bool ok = expand_variables(&expanded, &unset, arena, err);
    *text = slice_of(expanded);
    return ok;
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
    SCOPED(arena) arena = {0};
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
    return ok;
}

bool list_has_extension(const struct list_reader *reader, const char *extensions) {
    return fnmatch(show("*.@(%s)*([0-9._-])?(.gz)", extensions).text, reader->lines.place.file,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static form_reader *choose_form(const struct list_reader *reader) {
    const struct hot_keys *rule = &reader->list->tier->hot_keys;
    const struct slice start = slice_trim(text_without_bom(buffer_slice(&reader->lines.raw)));
    const bool is_array = slice_starts(start, LITERAL("[")),
               is_json = list_has_extension(reader, "json");
    if (reader->field_count == 0 &&
        (list_has_extension(reader, "xml") || slice_starts(start, LITERAL("<?xml")) ||
         slice_starts(start, LITERAL("<urlset"))))
        return key_xml_read;
    if (reader->field_count == 0) /* but one line of a JSON array may hold many entries */
        return is_json && is_array ? key_json_read_array : key_text_read;
    if (list_has_extension(reader, "csv|tsv"))
        return key_table_read;
    if (list_has_extension(reader, "json|jsonl|ndjson"))
        return is_json ? key_json_read_array : key_json_read_lines;
    if (rule->from == NULL && rule->columns == NULL && !hot_keys_rank_by_count(rule))
        return key_text_read;
    /* A text file has no fields. Where the plan names some, a name such as access.log or - stands
     * for JSON if the file begins like it, and else for a table. */
    if (slice_starts(start, LITERAL("{")))
        return key_json_read_lines;
    return is_array ? key_json_read_array : key_table_read;
}

void list_doubt(struct list_reader *reader, const char *format, ...) {
    size_t i = 0;
    while (i < reader->doubt_count && reader->doubts[i].format != format)
        i++;
    if (i == reader->doubt_count) {
        APPEND(reader->doubts, reader->doubt_count, reader->doubt_capacity,
               (struct doubt){.format = format});
        FORMAT_INTO(reader->doubts[i].first.message, format);
        error_place(&reader->doubts[i].first, reader->place);
    }
    reader->doubts[i].rows++;
}

static bool read_file(struct list_reader *reader, const char *path, struct error *err) {
    const struct key_list *list = reader->list;
    const struct hot_keys *rule = &list->tier->hot_keys;
    if (!lines_open_text(&reader->lines, path, rule->encoding, KEY_LIST_LINE_LIMIT, err))
        return key_list_note(list, list->tier->list_place, err);
    reader->place = reader->lines.place;
    reader->is_w3c_log = false;
    form_reader *read_form = choose_form(reader);
    /* In a table or a JSON document, a line may be part of a record, and so cannot be left out. */
    if (rule->pattern != NULL && (read_form == key_text_read || read_form == key_json_read_lines))
        reader->lines.long_lines = LONG_LINES_PASS;
    const bool ok = read_form(reader, err);
    if (ok && reader->lines.passed > 0)
        key_list_warn(list, "%s: passed over %s of more than %s", path,
                      show_counted(reader->lines.passed, "line").text,
                      show_size(KEY_LIST_LINE_LIMIT).text);
    lines_close(&reader->lines);
    buffer_free(&reader->scratch);
    return ok || key_list_note(list, reader->place, err);
}

bool key_list_read(const struct key_list *list, struct error *err) {
    const struct hot_keys *hot_keys = &list->tier->hot_keys;
    if (hot_keys->entries != NULL)
        return read_inline(list, err);
    if (hot_keys->is_faulty)
        return true;
    SCOPED(arena) arena = {0};
    struct names files = {0};
    if (!find_files(hot_keys->file, &files, &arena, err))
        return key_list_note(list, list->tier->list_place, err);
    struct list_reader reader = {.list = list};
    selection_create(&reader);
    const size_t known_problems = list->problems->total;
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++)
        ok = read_file(&reader, files.at[i], err);
    FOR_EACH (doubt, reader.doubts, reader.doubt_count)
        key_list_warn(list, "%s (%s in all)", doubt->first.message,
                      show_counted(doubt->rows, "row").text);
    /* What was selected from a part of the list would only add misleading problems. */
    ok = ok && (list->problems->total > known_problems || selection_finish(reader.selection, err));
    selection_free(reader.selection);
    free(reader.doubts);
    return ok;
}
