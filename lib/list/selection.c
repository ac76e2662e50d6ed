/* The last stage of reading a hot-key file: makes entries of a reader's records by the plan's
 * pattern, from, columns, rank_by and top.
 *
 * A ranked list is summed twice. Each record is summed by its bytes, which is all that a line of a
 * long log costs. Each distinct one is then read as an entry, and summed by its values. */
#include "list/forms.h"
#include "list/pattern.h"
#include "protocol/resp.h"

#include <ctype.h>

/* Sums the heat of a list's entries, in memory that follows the number of distinct entries. */

struct heated {
    double heat;
    struct place place; /* where it stood first */
    uint32_t number;    /* how many distinct entries came before it */
    uint32_t length;
    char bytes[];
};

/* Zero is an empty table. */
struct heat_table {
    struct heated **entries; /* in order of appearance, until they are ranked */
    size_t count, capacity;
    struct heat_slot {
        uint64_t hash;
        struct heated *entry; /* NULL in a free slot */
    } * slots;
    size_t slot_count;
    struct arena arena;
};

enum { FIRST_SLOTS = 1024, LONGEST_COUNT = 40 };

static inline struct slice heated_bytes(const struct heated *entry) {
    return (struct slice){entry->bytes, entry->length};
}

static void enlarge(struct heat_table *table) {
    const size_t count = MAX(table->slot_count * 2, (size_t)FIRST_SLOTS);
    struct heat_slot *slots = allocate(count, sizeof *slots);
    FOR_EACH (old, table->slots, table->slot_count) {
        if (old->entry == NULL)
            continue;
        size_t at = old->hash & (count - 1);
        while (slots[at].entry != NULL)
            at = (at + 1) & (count - 1);
        slots[at] = *old;
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

static void heat_add(struct heat_table *table, struct slice entry, double heat,
                     struct place place) {
    if (table->count >= table->slot_count / 4 * 3)
        enlarge(table);
    const uint64_t hash = slice_hash(entry, 0), mask = table->slot_count - 1;
    size_t at = hash & mask;
    for (; table->slots[at].entry != NULL; at = (at + 1) & mask) {
        struct heated *known = table->slots[at].entry;
        if (table->slots[at].hash == hash && slice_equal(heated_bytes(known), entry)) {
            known->heat += heat;
            return;
        }
    }
    struct heated *added = arena_allocate(&table->arena, 1, sizeof *added + entry.length);
    *added = (struct heated){heat, place, (uint32_t)table->count, (uint32_t)entry.length};
    memcpy(added->bytes, entry.data, entry.length);
    table->slots[at] = (struct heat_slot){hash, added};
    APPEND(table->entries, table->count, table->capacity, added);
}

/* Frees the index. Nothing may be added afterwards. */
static void heat_close(struct heat_table *table) {
    free(table->slots);
    table->slots = NULL;
}

/* Entries of equal heat keep their order. */
static int hottest_first(const void *left, const void *right) {
    const struct heated *a = *(struct heated *const *)left, *b = *(struct heated *const *)right;
    const int order = (a->heat < b->heat) - (a->heat > b->heat);
    return order != 0 ? order : (a->number > b->number) - (a->number < b->number);
}

static void heat_free(struct heat_table *table) {
    free(table->slots);
    free(table->entries);
    arena_free(&table->arena);
    *table = (struct heat_table){0};
}

/* The length of a mark that stands before a group of three digits, or 0. */
static size_t group_mark(struct slice text) {
    static const char *const marks[] = {",", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < LENGTH(marks); i++) {
        const struct slice mark = slice_of(marks[i]);
        if (!slice_starts(text, mark))
            continue;
        text = slice_from(text, mark.length);
        return slice_take_digits(&text, SIZE_MAX).length == 3 ? mark.length : 0;
    }
    return 0;
}

bool count_is_absent(struct slice cell) {
    return cell.length == 0 ||
           (!isdigit((unsigned char)cell.data[0]) &&
            slice_is_among(cell,
                           "- -- \u2013 \u2014 ? n/a na <na> nan null none \\n #n/a #nv #div/0! "
                           "#value! #ref! #num! #name? #null! #error!"));
}

/* Reads a count as exports write it: 12345, 12,345, 12 345 or 12.5. */
static bool heat_parse(struct slice text, double *heat) {
    if (text.length == 0 || text.length > LONGEST_COUNT || !isdigit((unsigned char)text.data[0]))
        return false;
    char plain[LONGEST_COUNT + 1], *end;
    size_t length = 0;
    bool is_whole = true;
    for (size_t at = 0; at < text.length; at++) {
        if (is_whole && !isdigit((unsigned char)text.data[at]))
            at += group_mark(slice_from(text, at));
        is_whole = is_whole && isdigit((unsigned char)text.data[at]);
        plain[length++] = text.data[at];
    }
    plain[length] = '\0';
    *heat = strtod(plain, &end);
    return end == plain + length && isfinite(*heat) && strpbrk(plain, "xX") == NULL;
}

enum { NOWHERE = -1, SAMPLE_LEAD = 60 };

static const struct key_filters URL_ENCODING = {.at = {FILTER_URLENCODE}, .count = 1};

struct selection {
    struct list_reader *reader;
    const struct hot_keys *rule;
    size_t listed[TEMPLATE_MAX_NAMES], listed_count; /* the placeholders that the list gives */
    struct list_pattern pattern;
    size_t captures[TEMPLATE_MAX_NAMES]; /* each one's number among the pattern's values */
    int count_capture;                   /* that of rank_by, or NOWHERE */
    bool is_summed, is_refused;
    double record_heat; /* of a record that has no count */
    struct heat_table records, entries;
    double entry_heat; /* of the record that is being read as an entry */
    /* The first text that the pattern looked at, and the first count such as 12.345. */
    struct place sample_place, point_place;
    struct shown sample, point;
    bool has_whole_count, has_decimal_count;
    struct buffer scratch, spelled;
    struct arena arena;
};

void selection_create(struct list_reader *reader) {
    const struct tier *tier = reader->list->tier;
    const struct hot_keys *rule = &tier->hot_keys;
    const bool is_ranked = rule->pattern != NULL || rule->rank_by != NULL;
    struct selection *selection = reader->selection = allocate(1, sizeof *selection);
    *selection = (struct selection){reader, rule, .count_capture = NOWHERE,
                                    .is_summed = is_ranked || rule->top > 0,
                                    .record_heat = is_ranked ? 1 : 0};
    const struct template *shape = &selection->pattern.shape;
    if (rule->pattern != NULL)
        list_pattern_parse(&selection->pattern, reader->list, &selection->arena);
    if (rule->from != NULL)
        reader->fields[reader->field_count++] = rule->from;
    selection->listed_count = listed_names(tier, selection->listed);
    for (size_t i = 0; i < selection->listed_count; i++) {
        const char *name = tier->key.names[selection->listed[i]];
        const struct plan_node *column = node_get(rule->columns, name);
        if (rule->pattern != NULL)
            selection->captures[i] = template_find_name(shape, slice_of(name));
        else
            reader->fields[reader->field_count++] = column != NULL ? column->text : name;
    }
    reader->entry_fields = reader->field_count;
    if (rule->rank_by != NULL && template_has_name(shape, rule->rank_by))
        selection->count_capture = (int)template_find_name(shape, slice_of(rule->rank_by));
    else if (hot_keys_rank_by_count(rule))
        reader->fields[reader->field_count++] = rule->rank_by;
}

/* One text is a bare value or a whole key, unless the pattern found it. */
static bool read_entry(const struct selection *selection, const struct key_list *list,
                       const struct slice *values, size_t count, struct place place,
                       struct error *err) {
    return count == 1 && selection->rule->pattern == NULL
               ? key_list_take_text(list, values[0], place, err)
               : key_list_take_values(list, values, place, err);
}

static bool take_values(struct selection *selection, const struct slice *values, size_t count,
                        double heat, struct error *err) {
    const struct list_reader *reader = selection->reader;
    if (!selection->is_summed)
        return read_entry(selection, reader->list, values, count, reader->place, err);
    /* Several values are kept with a length before each, since JSON's text may hold any byte. */
    const bool is_packed = selection->listed_count > 1;
    selection->scratch.length = 0;
    for (size_t i = 0; is_packed && i < count; i++)
        resp_add(&selection->scratch, values[i]);
    heat_add(&selection->records, is_packed ? buffer_slice(&selection->scratch) : values[0], heat,
             reader->place);
    return true;
}

/* A load balancer's line is too long to show, and has its URL far from the start. */
static struct shown show_sample(const struct list_pattern *pattern, struct slice line) {
    const char *at = slice_find(line, pattern->anchor);
    if (at == NULL || pattern->anchor.length < 2)
        at = slice_find(line, LITERAL("GET"));
    if (at == NULL || at - line.data < SAMPLE_LEAD)
        return show_quoted(line);
    return show("...%s", show_quoted(slice_from(line, (size_t)(at - line.data))).text);
}

/* A line whose count is no number, such as a table's heading, does not match. */
static bool match(struct selection *selection, struct slice text, struct slice *values,
                  double *heat) {
    if (selection->sample_place.file == NULL && slice_trim(text).length > 0 &&
        text.data[0] != '#') {
        selection->sample_place = selection->reader->place;
        selection->sample = show_sample(&selection->pattern, text);
    }
    struct slice found[TEMPLATE_MAX_NAMES];
    if (!list_pattern_find(&selection->pattern, text, found))
        return false;
    for (size_t i = 0; i < selection->listed_count; i++)
        values[i] = found[selection->captures[i]];
    return selection->count_capture == NOWHERE || heat_parse(found[selection->count_capture], heat);
}

/* Every record would have the same fault, so only the first is noted. */
static bool note_once(struct selection *selection, struct error *err) {
    const bool was_refused = selection->is_refused;
    selection->is_refused = true;
    return was_refused ? recovered(err)
                       : key_list_note(selection->reader->list, selection->reader->place, err);
}

bool selection_take_text(struct selection *selection, struct slice text, struct error *err) {
    const struct hot_keys *rule = selection->rule;
    const bool has_count = selection->reader->field_count > selection->reader->entry_fields;
    if (rule->from != NULL || rule->columns != NULL || has_count) {
        error_set(err, ERROR_PLAN, "hot_keys.%s names a column, but this entry is a bare value",
                  rule->from != NULL      ? "from"
                  : rule->columns != NULL ? "columns"
                                          : "rank_by");
        return note_once(selection, err);
    }
    double heat = selection->record_heat;
    if (rule->pattern == NULL)
        return take_values(selection, &text, 1, heat, err);
    struct slice values[TEMPLATE_MAX_NAMES] = {0};
    return !match(selection, text, values, &heat) ||
           take_values(selection, values, selection->listed_count, heat, err);
}

/* Also notes what the count shows about the meaning of a point in this list. */
static bool read_count(struct selection *selection, struct slice cell, double *heat,
                       struct error *err) {
    *heat = 0;
    if (count_is_absent(cell)) {
        list_doubt(selection->reader, "%s is empty, so rank_by counts it as 0",
                   selection->rule->rank_by);
        return true;
    }
    if (!heat_parse(cell, heat)) {
        error_set(err, ERROR_PLAN, "%s is %s, which is not a count", selection->rule->rank_by,
                  show_quoted(cell).text);
        return failure_hint(err, "rank_by takes numbers such as 12345, \"12,345\" and 12.5");
    }
    struct slice fraction = cell;
    const struct slice whole = slice_split(&fraction, '.');
    if (whole.length == cell.length) {
        selection->has_whole_count = true;
    } else if (fraction.length != 3 || whole.length > 3 || whole.data[0] == '0') {
        selection->has_decimal_count = true;
    } else if (selection->point_place.file == NULL) {
        selection->point = show_quoted(cell);
        selection->point_place = selection->reader->place;
    }
    return true;
}

bool selection_take_row(struct selection *selection, const struct slice *cells, struct error *err) {
    const struct list_reader *reader = selection->reader;
    if (reader->field_count == 0) {
        error_set(
            err, ERROR_PLAN,
            "the entry is an object, so hot_keys.from must name the field that pattern looks at");
        return note_once(selection, err);
    }
    double heat = selection->record_heat;
    struct slice found[TEMPLATE_MAX_NAMES] = {0};
    const struct slice *values = selection->rule->pattern != NULL ? found : cells;
    if (selection->rule->pattern != NULL && !match(selection, cells[0], found, &heat))
        return true;
    if (reader->field_count > reader->entry_fields) {
        size_t length = 0;
        FOR_EACH (value, values, selection->listed_count)
            length += value->length;
        if (length == 0) /* a count that belongs to no entry is a total */
            return true;
        if (!read_count(selection, cells[reader->entry_fields], &heat, err))
            return key_list_note(reader->list, reader->place, err);
    }
    return take_values(selection, values, selection->listed_count, heat, err);
}

static bool sum_entry(void *context, const struct slice *values, struct place place,
                      struct error *err) {
    struct selection *selection = context;
    selection->spelled.length = 0;
    if (!key_list_spell(selection->reader->list, values, &selection->spelled, err))
        return false;
    heat_add(&selection->entries, buffer_slice(&selection->spelled), selection->entry_heat, place);
    return true;
}

/* The rest of a URL goes back into a URL, so it keeps its spelling. */
static void decode_values(struct selection *selection, struct slice *values, size_t count,
                          size_t size) {
    struct buffer *room = &selection->scratch;
    room->length = 0;
    buffer_reserve(room, size); /* so that it does not move under the values */
    for (size_t i = 0; i < count; i++) {
        if (selection->pattern.kinds[selection->captures[i]] == CAPTURE_REST)
            continue;
        const size_t start = room->length;
        key_filters_undo(&URL_ENCODING, values[i], room);
        values[i] = slice_from(buffer_slice(room), start);
    }
}

static bool sum_entries(struct selection *selection, struct error *err) {
    struct key_list summing = *selection->reader->list;
    summing.handler = sum_entry;
    summing.context = selection;
    summing.is_unexpanded = true;
    heat_close(&selection->records);
    for (size_t i = 0; i < selection->records.count; i++) {
        const struct heated *record = selection->records.entries[i];
        struct slice values[TEMPLATE_MAX_NAMES] = {heated_bytes(record)};
        size_t count = selection->listed_count == 1;
        for (struct slice rest = values[0]; selection->listed_count > 1 && rest.length > 0;)
            values[count++] = resp_take(&rest);
        if (selection->rule->pattern != NULL)
            decode_values(selection, values, count, record->length);
        selection->entry_heat = record->heat;
        if (!read_entry(selection, &summing, values, count, record->place, err))
            return false;
    }
    heat_free(&selection->records);
    heat_close(&selection->entries);
    return true;
}

bool selection_finish(struct selection *selection, struct error *err) {
    const struct key_list *list = selection->reader->list;
    if (selection->sample_place.file != NULL && selection->records.count == 0) {
        error_set(err, ERROR_PLAN, "hot_keys.pattern %s matches nothing in the list, which has %s",
                  in_quotes(selection->rule->pattern).text, selection->sample.text);
        error_hint(err, "copy the text around an id from such a line, with {%s} in the id's place",
                   list->tier->key.names[selection->listed[0]]);
        return key_list_note(list, selection->sample_place, err);
    }
    /* Each point may be a thousands mark, as in 12.345 beside 870, so that the order is open. */
    if (selection->has_whole_count && !selection->has_decimal_count &&
        selection->point_place.file != NULL) {
        error_set(err, ERROR_PLAN, "%s is %s, whose point may mark decimals or thousands",
                  selection->rule->rank_by, selection->point.text);
        error_hint(err, "export the counts with no thousands mark, or with two decimals");
        return key_list_note(list, selection->point_place, err);
    }
    if (!sum_entries(selection, err))
        return false;
    size_t count = selection->entries.count;
    if (count > 0)
        qsort(selection->entries.entries, count, sizeof(struct heated *), hottest_first);
    if (selection->rule->top > 0 && !list->handler_keeps_top)
        count = MIN(count, selection->rule->top);
    if (list->skipped != NULL)
        list->skipped->below_top = selection->entries.count - count;
    for (size_t i = 0; i < count; i++) {
        const struct heated *entry = selection->entries.entries[i];
        struct slice values[TEMPLATE_MAX_NAMES];
        parts_split(heated_bytes(entry), list->tier->key.name_count, values);
        for (size_t j = 0; j < selection->listed_count; j++)
            values[j] = values[selection->listed[j]];
        if (!key_list_take_values(list, values, entry->place, err))
            return false;
    }
    return true;
}

void selection_free(struct selection *selection) {
    heat_free(&selection->records);
    heat_free(&selection->entries);
    buffer_free(&selection->scratch);
    buffer_free(&selection->spelled);
    list_pattern_free(&selection->pattern);
    arena_free(&selection->arena);
    free(selection);
}
