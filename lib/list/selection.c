/* A ranked list is summed twice. Each record is summed by its bytes, which is all that a line of a
 * long log costs. Each distinct one is then read as an entry, and summed by its values. */
#include "list/selection.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "key/template.h"

#include <ctype.h>
#include <math.h>

/* Finds hot_keys.pattern in a line or a cell. */

struct list_pattern {
    struct template shape;
    struct slice anchor; /* the bytes that every match begins with, which may be none */
    bool ends[256];      /* the bytes that end a placeholder */
    bool is_path;
};

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static void add_ends(struct list_pattern *pattern, const char *bytes) {
    for (; *bytes != '\0'; bytes++)
        pattern->ends[(unsigned char)*bytes] = true;
}

/* `more_ends` are bytes that end a placeholder besides the usual ones. The plan's checks must have
 * accepted `text`. */
static void list_pattern_parse(struct list_pattern *pattern, const char *text,
                               const char *more_ends, struct arena *arena) {
    *pattern = (struct list_pattern){.is_path = text[0] == '/'};
    template_parse(&pattern->shape, text, arena, &(struct error){0});
    add_ends(pattern, "/?#\"' \t\r\n");
    add_ends(pattern, more_ends);
    if (strpbrk(text, "?&") != NULL) /* the pattern reaches into a query string */
        add_ends(pattern, "&");
    const struct slice first = pattern->shape.literals[0];
    pattern->anchor.data = first.data;
    while (pattern->anchor.length < first.length && !is_blank(first.data[pattern->anchor.length]))
        pattern->anchor.length++;
}

/* Returns where `literal` ends, or NULL if it is not at `at`. Blanks stand for any run of blanks,
 * since tools pad their columns. */
static const char *pass_literal(struct slice literal, const char *at, const char *end) {
    if (literal.length == 0 || (!is_blank(literal.data[literal.length - 1]) &&
                                slice_starts((struct slice){at, (size_t)(end - at)}, literal)))
        return at + literal.length;
    for (size_t i = 0; i < literal.length; i++) {
        if (!is_blank(literal.data[i])) {
            if (at == end || *at++ != literal.data[i])
                return NULL;
        } else if (i == 0 || !is_blank(literal.data[i - 1])) {
            if (at == end || !is_blank(*at))
                return NULL;
            while (at < end && is_blank(*at))
                at++;
        }
    }
    return at;
}

/* Matches what follows the anchor, and sets `*resume` to where the first placeholder ended. */
static bool match_rest(const struct list_pattern *pattern, const char *at, const char *end,
                       struct slice *values, const char **resume) {
    const struct template *shape = &pattern->shape;
    at = pass_literal(slice_from(shape->literals[0], pattern->anchor.length), at, end);
    for (size_t i = 0; at != NULL && i < shape->use_count; i++) {
        const struct slice next = shape->literals[i + 1];
        const char *start = at;
        while (at < end && !pattern->ends[(unsigned char)*at] &&
               (next.length == 0 || *at != next.data[0] || pass_literal(next, at, end) == NULL))
            at++;
        if (i == 0)
            *resume = at;
        if (at == start)
            return false;
        values[shape->uses[i]] = (struct slice){start, (size_t)(at - start)};
        at = pass_literal(next, at, end);
    }
    return at != NULL;
}

/* In an access log, the URL that follows the request's protocol is the referrer. */
static bool is_in_referrer(struct slice text, const char *path) {
    return path > text.data && path[-1] != ' ' &&
           memmem(text.data, (size_t)(path - text.data), " HTTP/", strlen(" HTTP/")) != NULL;
}

/* For short lines, memchr and a comparison cost less than the table that memmem sets up. */
static const char *find_anchor(struct slice anchor, const char *at, const char *end) {
    if (anchor.length == 0)
        return at;
    while ((at = memchr(at, anchor.data[0], (size_t)(end - at))) != NULL &&
           !slice_starts((struct slice){at, (size_t)(end - at)}, anchor))
        at++;
    return at;
}

/* Finds the first match. `values` gets one for each of the shape's names. They point into `text`,
 * and are not yet percent-decoded. */
static bool list_pattern_find(const struct list_pattern *pattern, struct slice text,
                              struct slice *values) {
    const char *end = text.data + text.length;
    for (const char *at = text.data; at < end;) {
        at = find_anchor(pattern->anchor, at, end);
        if (at == NULL)
            return false;
        const char *resume = at;
        if (match_rest(pattern, at + pattern->anchor.length, end, values, &resume))
            return !pattern->is_path || !is_in_referrer(text, at);
        /* A match that began within that placeholder would fail in the same way. */
        const size_t tried = (size_t)(resume - at), lead = pattern->shape.literals[0].length;
        at += tried > lead ? tried - lead : 1;
    }
    return false;
}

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
    struct heat_slot *slots;
    size_t slot_count;
    struct arena arena;
};

static inline struct slice heated_bytes(const struct heated *entry) {
    return (struct slice){entry->bytes, entry->length};
}

/* What a list's counts show about the meaning of a point in them. Zero is before the first. */
struct count_points {
    bool has_whole, has_decimal;
    struct shown doubtful; /* the first count such as 12.345 */
    struct place place;
};

/* Whether each point may be a thousands mark, as in 12.345 beside 870, so that the order is open.
 */
static inline bool count_points_are_ambiguous(const struct count_points *points) {
    return points->has_whole && !points->has_decimal && points->doubtful.text[0] != '\0';
}

enum { FIRST_SLOTS = 1024, LONGEST_COUNT = 40 };

struct heat_slot {
    uint64_t hash;
    struct heated *entry; /* NULL in a free slot */
};

static void enlarge(struct heat_table *table) {
    const size_t count = MAX(table->slot_count * 2, (size_t)FIRST_SLOTS);
    struct heat_slot *slots = allocate(count, sizeof *slots);
    for (size_t i = 0; i < table->slot_count; i++) {
        if (table->slots[i].entry == NULL)
            continue;
        size_t at = table->slots[i].hash & (count - 1);
        while (slots[at].entry != NULL)
            at = (at + 1) & (count - 1);
        slots[at] = table->slots[i];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

static void heat_add(struct heat_table *table, struct slice entry, double heat,
                     struct place place) {
    if (table->count >= table->slot_count / 4 * 3)
        enlarge(table);
    const uint64_t hash = slice_hash(entry, 0);
    const size_t mask = table->slot_count - 1;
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
    table->entries = grow(table->entries, table->count, &table->capacity, sizeof(struct heated *));
    table->entries[table->count++] = added;
}

/* Frees the index. Nothing may be added afterwards. */
static void heat_close(struct heat_table *table) {
    free(table->slots);
    table->slots = NULL;
}

static int hottest_first(const void *left, const void *right) {
    const struct heated *a = *(struct heated *const *)left, *b = *(struct heated *const *)right;
    const int order = (a->heat < b->heat) - (a->heat > b->heat);
    return order != 0 ? order : (a->number > b->number) - (a->number < b->number);
}

/* Puts the hottest first. Entries of equal heat keep their order. */
static void heat_rank(struct heat_table *table) {
    if (table->count > 0)
        qsort(table->entries, table->count, sizeof(struct heated *), hottest_first);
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
        size_t end = mark.length;
        while (end < text.length && isdigit((unsigned char)text.data[end]))
            end++;
        return end - mark.length == 3 ? mark.length : 0;
    }
    return 0;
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

static void count_points_note(struct count_points *points, struct slice count, struct place place) {
    struct slice fraction = count;
    const struct slice whole = slice_split(&fraction, '.');
    if (whole.length == count.length) {
        points->has_whole = true;
    } else if (fraction.length != 3 || whole.length > 3 || whole.data[0] == '0') {
        points->has_decimal = true;
    } else if (points->doubtful.text[0] == '\0') {
        points->doubtful = show_quoted(count);
        points->place = place;
    }
}

enum { NOWHERE = -1 };

static const struct key_filters URL_ENCODING = {.at = {FILTER_URLENCODE}, .count = 1};

struct selection {
    struct count_points points;
    const struct key_list *list;
    const struct hot_keys *rule;
    const struct template *key;
    struct record_fields fields;
    struct list_pattern pattern;
    int key_values[TEMPLATE_MAX_NAMES]; /* each placeholder's number among the pattern's values */
    int count_value, count_cell;        /* where rank_by is found, or NOWHERE */
    bool is_summed, is_refused;
    double record_heat; /* of a record that has no count */
    struct heat_table records, entries;
    double entry_heat; /* of the record that is being read as an entry */
    /* The first text that the pattern looked at. */
    struct place sample_place;
    struct shown sample;
    uint64_t empty_counts;
    struct place first_empty_count;
    struct buffer scratch, spelled;
    struct arena arena;
};

static int number_of(const struct template *shape, const char *name) {
    for (size_t i = 0; name != NULL && i < shape->name_count; i++)
        if (strcmp(shape->names[i], name) == 0)
            return (int)i;
    return NOWHERE;
}

static void prepare_pattern(struct selection *selection) {
    const struct hot_keys *rule = selection->rule;
    const bool spans_cells = rule->from == NULL && strcasestr(rule->file, ".csv") != NULL;
    list_pattern_parse(&selection->pattern, rule->pattern, spans_cells ? ",;" : "",
                       &selection->arena);
    for (size_t i = 0; i < selection->key->name_count; i++)
        selection->key_values[i] = number_of(&selection->pattern.shape, selection->key->names[i]);
    selection->count_value = number_of(&selection->pattern.shape, rule->rank_by);
}

struct selection *selection_create(const struct key_list *list) {
    const struct hot_keys *rule = &list->tier->hot_keys;
    const struct template *key = &list->tier->key;
    const bool is_ranked = rule->pattern != NULL || rule->rank_by != NULL;
    struct selection *selection = allocate(1, sizeof *selection);
    *selection = (struct selection){.list = list,
                                    .rule = rule,
                                    .key = key,
                                    .count_value = NOWHERE,
                                    .count_cell = NOWHERE,
                                    .is_summed = is_ranked || rule->top > 0,
                                    .record_heat = is_ranked ? 1 : 0};
    struct record_fields *fields = &selection->fields;
    if (rule->pattern != NULL)
        prepare_pattern(selection);
    if (rule->from != NULL)
        fields->names[fields->count++] = rule->from;
    for (size_t i = 0; rule->pattern == NULL && i < key->name_count; i++) {
        const struct plan_node *column = node_get(rule->columns, key->names[i]);
        fields->names[fields->count++] = column != NULL ? column->text : key->names[i];
    }
    if (hot_keys_rank_by_count(rule) && selection->count_value == NOWHERE) {
        selection->count_cell = (int)fields->count;
        fields->names[fields->count++] = rule->rank_by;
    }
    return selection;
}

const struct record_fields *selection_fields(const struct selection *selection) {
    return &selection->fields;
}

bool selection_takes_lines(const struct selection *selection) {
    return selection->fields.count == 0;
}

/* One text is a bare value or a whole key, unless the pattern found it. */
static bool read_entry(const struct selection *selection, const struct key_list *list,
                       const struct slice *values, size_t count, struct place place,
                       struct error *err) {
    return count == 1 && selection->rule->pattern == NULL
               ? key_list_take_text(list, values[0], place, err)
               : key_list_take_values(list, values, place, err);
}

/* Several values are kept with a length before each, since JSON's text may hold any byte. The
 * first byte is their number. */
static void sum_record(struct selection *selection, const struct slice *values, size_t count,
                       double heat, struct place place) {
    struct buffer *packed = &selection->scratch;
    packed->length = 0;
    buffer_add_char(packed, (char)count);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            buffer_add(packed, (struct slice){(const char *)&values[i].length, sizeof(size_t)});
        buffer_add(packed, values[i]);
    }
    heat_add(&selection->records, buffer_slice(packed), heat, place);
}

static size_t unpack_record(struct slice packed, struct slice *values) {
    const size_t count = (size_t)packed.data[0];
    packed = slice_from(packed, 1);
    for (size_t i = 0; i + 1 < count; i++) {
        memcpy(&values[i].length, packed.data, sizeof(size_t));
        values[i].data = packed.data + sizeof(size_t);
        packed = slice_from(packed, sizeof(size_t) + values[i].length);
    }
    values[count - 1] = packed;
    return count;
}

static bool take_values(struct selection *selection, const struct slice *values, size_t count,
                        double heat, struct place place, struct error *err) {
    if (!selection->is_summed)
        return read_entry(selection, selection->list, values, count, place, err);
    sum_record(selection, values, count, heat, place);
    return true;
}

/* A line whose count is no number, such as a table's heading, does not match. */
static bool match(struct selection *selection, struct slice text, struct place place,
                  struct slice *values, double *heat) {
    if (selection->sample_place.file == NULL && slice_trim(text).length > 0 &&
        text.data[0] != '#') {
        selection->sample_place = place;
        selection->sample = show_quoted(text);
    }
    struct slice found[TEMPLATE_MAX_NAMES];
    if (!list_pattern_find(&selection->pattern, text, found))
        return false;
    for (size_t i = 0; i < selection->key->name_count; i++)
        values[i] = found[selection->key_values[i]];
    return selection->count_value == NOWHERE || heat_parse(found[selection->count_value], heat);
}

/* Every record would have the same fault, so only the first is noted. */
static bool note_once(struct selection *selection, struct place place, struct error *err) {
    if (selection->is_refused) {
        *err = (struct error){0};
        return true;
    }
    selection->is_refused = true;
    return key_list_note(selection->list, place, err);
}

static bool refuse_text(struct selection *selection, struct place place, struct error *err) {
    const struct hot_keys *rule = selection->rule;
    error_set(err, ERROR_PLAN, "hot_keys.%s names a column, but this entry is a bare value",
              rule->from != NULL      ? "from"
              : rule->columns != NULL ? "columns"
                                      : "rank_by");
    return note_once(selection, place, err);
}

bool selection_take_text(struct selection *selection, struct slice text, struct place place,
                         struct error *err) {
    const struct hot_keys *rule = selection->rule;
    if (rule->from != NULL || rule->columns != NULL || selection->count_cell != NOWHERE)
        return refuse_text(selection, place, err);
    double heat = selection->record_heat;
    if (rule->pattern == NULL)
        return take_values(selection, &text, 1, heat, place, err);
    struct slice values[TEMPLATE_MAX_NAMES];
    return !match(selection, text, place, values, &heat) ||
           take_values(selection, values, selection->key->name_count, heat, place, err);
}

static bool are_empty(const struct slice *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (cells[i].length > 0)
            return false;
    return true;
}

bool selection_take_record(struct selection *selection, const struct slice *cells,
                           struct place place, struct error *err) {
    if (selection->fields.count == 0) {
        error_set(
            err, ERROR_PLAN,
            "the entry is an object, so hot_keys.from must name the field that pattern looks at");
        return note_once(selection, place, err);
    }
    const size_t count = selection->key->name_count;
    double heat = selection->record_heat;
    struct slice found[TEMPLATE_MAX_NAMES];
    const struct slice *values = selection->rule->pattern != NULL ? found : cells;
    if (selection->rule->pattern != NULL && !match(selection, cells[0], place, found, &heat))
        return true;
    if (selection->count_cell == NOWHERE)
        return take_values(selection, values, count, heat, place, err);
    if (are_empty(values, count)) /* a count that belongs to no entry is a total */
        return true;
    const struct slice cell = cells[selection->count_cell];
    heat = 0;
    if (cell.length == 0) {
        if (selection->empty_counts++ == 0)
            selection->first_empty_count = place;
        return take_values(selection, values, count, heat, place, err);
    }
    if (heat_parse(cell, &heat)) {
        count_points_note(&selection->points, cell, place);
        return take_values(selection, values, count, heat, place, err);
    }
    error_set(err, ERROR_PLAN, "%s is %s, which is not a count", selection->rule->rank_by,
              show_quoted(cell).text);
    error_hint(err, "rank_by takes numbers such as 12345, \"12,345\" and 12.5");
    return key_list_note(selection->list, place, err);
}

static bool sum_entry(void *context, const struct slice *values, struct place place,
                      struct error *err) {
    struct selection *selection = context;
    selection->spelled.length = 0;
    if (!key_list_spell(selection->list, values, &selection->spelled, err))
        return false;
    heat_add(&selection->entries, buffer_slice(&selection->spelled), selection->entry_heat, place);
    return true;
}

static void decode_values(struct buffer *room, struct slice *values, size_t count, size_t size) {
    room->length = 0;
    buffer_reserve(room, size); /* so that it does not move under the values */
    for (size_t i = 0; i < count; i++) {
        const size_t start = room->length;
        key_filters_undo(&URL_ENCODING, values[i], room);
        values[i] = slice_from(buffer_slice(room), start);
    }
}

static bool sum_entries(struct selection *selection, struct error *err) {
    struct key_list summing = *selection->list;
    summing.handler = sum_entry;
    summing.context = selection;
    heat_close(&selection->records);
    for (size_t i = 0; i < selection->records.count; i++) {
        const struct heated *record = selection->records.entries[i];
        struct slice values[TEMPLATE_MAX_NAMES];
        const size_t count = unpack_record(heated_bytes(record), values);
        if (selection->rule->pattern != NULL)
            decode_values(&selection->scratch, values, count, record->length);
        selection->entry_heat = record->heat;
        if (!read_entry(selection, &summing, values, count, record->place, err))
            return false;
    }
    heat_free(&selection->records);
    heat_close(&selection->entries);
    return true;
}

static bool refuse_pattern(const struct selection *selection, struct error *err) {
    error_set(err, ERROR_PLAN, "hot_keys.pattern %s matches nothing in the list, which has %s",
              show_quoted(slice_of(selection->rule->pattern)).text, selection->sample.text);
    error_hint(err, "copy the text around an id from such a line, with {%s} in the id's place",
               selection->key->names[0]);
    return key_list_note(selection->list, selection->sample_place, err);
}

bool selection_finish(struct selection *selection, struct error *err) {
    const struct key_list *list = selection->list;
    if (selection->sample_place.file != NULL && selection->records.count == 0)
        return refuse_pattern(selection, err);
    if (count_points_are_ambiguous(&selection->points)) {
        error_set(err, ERROR_PLAN, "%s is %s, whose point may mark decimals or thousands",
                  selection->rule->rank_by, selection->points.doubtful.text);
        error_hint(err, "export the counts with no thousands mark, or with two decimals");
        return key_list_note(list, selection->points.place, err);
    }
    if (selection->empty_counts > 0)
        log_line(LOG_WARNING, "%s:%u: %s is empty, so rank_by counts it as 0 (%s in all)",
                 selection->first_empty_count.file, selection->first_empty_count.line,
                 selection->rule->rank_by, show_counted(selection->empty_counts, "row").text);
    if (!sum_entries(selection, err))
        return false;
    heat_rank(&selection->entries);
    size_t count = selection->entries.count;
    if (selection->rule->top > 0 && !list->handler_keeps_top)
        count = MIN(count, selection->rule->top);
    if (list->skipped != NULL)
        list->skipped->below_top = selection->entries.count - count;
    for (size_t i = 0; i < count; i++) {
        const struct heated *entry = selection->entries.entries[i];
        struct slice values[TEMPLATE_MAX_NAMES];
        parts_split(heated_bytes(entry), selection->key->name_count, values);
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
    arena_free(&selection->arena);
    free(selection);
}
