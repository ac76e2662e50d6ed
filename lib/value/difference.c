#include "value/difference.h"

#include "base/number_map.h"
#include "base/ranking.h"
#include "key/patterns.h"

#include <ctype.h>
#include <math.h>

enum { SHOWN_BYTES = 80, DOUBLE_DIGITS = 17, LONGEST_TIME = 80, MILLI_DIGITS = 3 };

/* What a datum stands for, which says how much of it a changed row can change. */
enum level { LEVEL_ROW, LEVEL_COLUMN, LEVEL_DOCUMENT };

/* One place in the two values, and the way to it, which is spelled out only if it is kept. */
struct path_step {
    const struct path_step *parent;
    const struct datum *name; /* NULL in a list */
    size_t index;
    const struct datum *app, *plan; /* NULL where one lacks it */
    enum level level;
};

struct difference_walk {
    struct difference *found;
    const struct names *may_differ;
    struct arena *arena;
};

bool names_agree(struct slice a, struct slice b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.length && is_word_break(a.data[i]))
            i++;
        while (j < b.length && is_word_break(b.data[j]))
            j++;
        if (i == a.length || j == b.length)
            return i == a.length && j == b.length;
        if (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j]))
            return false;
    }
}

bool difference_names_have(const struct names *names, struct slice name) {
    for (size_t i = 0; i < names->count; i++)
        if (names_agree(slice_of(names->at[i]), name))
            return true;
    return false;
}

static bool is_name(const struct datum *datum) {
    return datum->kind == DATUM_TEXT || datum->kind == DATUM_SYMBOL;
}

static const char *keep_start(struct buffer *text, struct arena *arena) {
    const struct slice start = text_prefix(buffer_slice(text), SHOWN_BYTES);
    const char *kept = arena_printf(arena, "%.*s%s", (int)start.length, start.data,
                                    start.length < text->length ? "..." : "");
    buffer_free(text);
    return kept;
}

static void add_path(struct buffer *out, const struct path_step *step) {
    if (step->parent == NULL)
        return;
    add_path(out, step->parent);
    if (step->name == NULL) {
        buffer_printf(out, "[%zu]", step->index);
        return;
    }
    buffer_add(out, step->parent->parent != NULL ? LITERAL(".") : LITERAL(""));
    if (is_name(step->name) && step->name->text.length > 0)
        text_add_printable(out, step->name->text);
    else
        datum_show(out, step->name);
}

static const char *keep_path(const struct path_step *step, struct arena *arena) {
    struct buffer path = {0};
    add_path(&path, step);
    return keep_start(&path, arena);
}

/* The first step from the top that has a name, or NULL. */
static const struct path_step *field_of(const struct path_step *step) {
    const struct path_step *field = NULL;
    for (; step != NULL; step = step->parent)
        field = step->name != NULL ? step : field;
    return field;
}

static void note(struct difference_walk *walk, const struct path_step *step,
                 enum difference_cause cause) {
    struct difference *found = walk->found;
    const struct path_step *field = field_of(step);
    if (field != NULL && cause <= CAUSE_ONLY_APP &&
        difference_names_have(walk->may_differ, field->name->text))
        return;
    const enum difference_kind kind = cause == CAUSE_DATA        ? DIFFERENCE_CHANGED
                                      : cause == CAUSE_ONLY_PLAN ? DIFFERENCE_WIDER
                                                                 : DIFFERENCE_INCOMPATIBLE;
    found->kind = MAX(found->kind, kind);
    found->total++;
    if (found->count == DIFFERENCE_FIELDS_KEPT && found->fields[found->count - 1].kind >= kind)
        return;
    const struct path_step top = {0}, own = {&top, .name = field != NULL ? field->name : NULL};
    const struct field_difference added = {keep_path(step, walk->arena),
                                           keep_path(field != NULL ? &own : &top, walk->arena),
                                           keep_path(field != NULL ? field : step, walk->arena),
                                           kind,
                                           cause,
                                           step->app,
                                           step->plan};
    KEEP_HIGHEST(found->fields, found->count, DIFFERENCE_FIELDS_KEPT, kind, added);
}

static bool is_number(const struct datum *datum) {
    return datum->kind == DATUM_INTEGER || datum->kind == DATUM_FLOAT;
}

static bool is_container(const struct datum *datum) {
    return datum->kind == DATUM_LIST || datum->kind == DATUM_MAP;
}

static bool is_json_type(const struct datum *datum) {
    return is_number(datum) || is_container(datum) || datum->kind == DATUM_BOOLEAN ||
           datum->kind == DATUM_TEXT;
}

static bool is_same_type(const struct datum *a, const struct datum *b) {
    if (!is_number(a) || !is_number(b))
        return a->kind == b->kind;
    /* A format that spells its floats, as JSON does, may spell a whole one as an integer. */
    if (a->kind != b->kind)
        return a->text.length > 0 && b->text.length > 0;
    return a->bits == b->bits || a->bits == 0 || b->bits == 0;
}

static double real_of(const struct datum *number) {
    return number->kind == DATUM_FLOAT ? number->real : number_to_double(number->text);
}

static bool is_same_number(const struct datum *a, const struct datum *b) {
    const bool is_exact = (a->kind != DATUM_FLOAT && b->kind != DATUM_FLOAT) ||
                          MIN(number_precision(a->text), number_precision(b->text)) > DOUBLE_DIGITS;
    if (is_exact)
        return slice_equal(a->text, b->text) || numbers_are_equal(a->text, b->text);
    const double x = real_of(a), y = real_of(b);
    return x == y || (isnan(x) && isnan(y));
}

/* For two scalars of one type. */
static bool is_same_value(const struct datum *a, const struct datum *b) {
    if (a->kind == DATUM_BOOLEAN)
        return a->truth == b->truth;
    if (is_number(a) || a->kind == DATUM_DECIMAL)
        return is_same_number(a, b);
    if (a->kind < DATUM_DATE)
        return slice_equal(a->text, b->text);
    return a->micros == b->micros &&
           (a->kind != DATUM_INTERVAL || (a->days == b->days && a->months == b->months));
}

/* How a zone is spelled: none, Z, UTC, +05, +0530 or +05:30. */
enum { NO_ZONE, ZONE_Z, ZONE_NAME, ZONE_HOURS };
static size_t zone_style(const struct written_time *time) {
    return slice_equal(time->zone, LITERAL("UTC")) ? ZONE_NAME : time->zone.length;
}

/* One writer may give Z in winter and +01:00 in summer, or +05 in one year and +05:30 in another.
 */
static bool is_short_for(const struct written_time *brief, const struct written_time *full) {
    return (zone_style(brief) == ZONE_Z && full->offset != 0) ||
           (zone_style(brief) == ZONE_HOURS && full->offset % 3600 != 0);
}

/* Writers drop a fraction's last zeros one by one, three by three, all together or never. */
static bool is_padded_unlike(struct slice padded, struct slice other) {
    const size_t needed = without_last_zeros(padded).length;
    return needed < padded.length && other.length != padded.length &&
           (needed == 0 || other.length % MILLI_DIGITS != 0);
}

static bool is_cut_from(struct slice cut, struct slice whole) {
    return cut.length >= MILLI_DIGITS && slice_starts(whole, cut);
}

static bool times_differ(const struct written_time *a, const struct written_time *b) {
    if (a->separator != b->separator ||
        (zone_style(a) != zone_style(b) && !is_short_for(a, b) && !is_short_for(b, a)) ||
        is_padded_unlike(a->fraction, b->fraction) || is_padded_unlike(b->fraction, a->fraction))
        return true;
    return floor_divide(a->micros, MICROS_A_SECOND) == floor_divide(b->micros, MICROS_A_SECOND) &&
           (slice_equal(without_last_zeros(a->fraction), without_last_zeros(b->fraction)) ||
            is_cut_from(a->fraction, b->fraction) || is_cut_from(b->fraction, a->fraction));
}

/* Unix seconds or milliseconds, or a year and a clock as in Thu, 01 Jan 2026 00:00:00 GMT. */
static bool is_other_kind_of_time(struct slice text) {
    if (slice_is_digits(text))
        return text.length == 10 || text.length == 13;
    return text.length <= LONGEST_TIME && glob_matches("*[0-9][0-9][0-9][0-9]*", text) &&
           glob_matches("*[0-9][0-9]:[0-9][0-9]:*", text);
}

/* 1 for true, 0 for false, and -1 for any other text. */
static int truth_of(struct slice text) {
    static const char *const words[] = {"f", "t", "false", "true", "False", "True", "0", "1"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (slice_equal(text, slice_of(words[i])))
            return (int)(i % 2);
    return -1;
}

/* Whether two unequal strings are numbers, booleans or times that one writer would not both give.
 * Times show that even when they are different moments. */
static bool spelling_differs(struct slice a, struct slice b) {
    struct written_time x, y;
    const bool a_is_time = civil_read(a, &x), b_is_time = civil_read(b, &y);
    if (a_is_time && b_is_time)
        return times_differ(&x, &y);
    if (a_is_time || b_is_time)
        return (a_is_time ? x : y).separator != 0 && is_other_kind_of_time(a_is_time ? b : a);
    /* Without a point, 007 and 7 are more likely two codes. */
    return (numbers_are_equal(a, b) &&
            (slice_find(a, LITERAL(".")) || slice_find(b, LITERAL(".")))) ||
           (truth_of(a) >= 0 && truth_of(a) == truth_of(b));
}

static enum difference_cause cause_of_other_type(const struct path_step *step) {
    const struct datum *app = step->app, *plan = step->plan;
    if (step->level == LEVEL_DOCUMENT && is_json_type(app) && is_json_type(plan))
        return CAUSE_DATA;
    /* A JSON column may hold either, and to PHP an empty list and an empty map are one thing. */
    if (is_container(app) && is_container(plan) &&
        (step->level == LEVEL_COLUMN || app->count == 0 || plan->count == 0))
        return CAUSE_DATA;
    const struct datum *text = app->kind == DATUM_TEXT ? app : plan,
                       *other = text == app ? plan : app;
    if (text->kind != DATUM_TEXT || !is_number(other))
        return CAUSE_TYPE;
    /* JSON has no other way to hold these three. */
    if (slice_equal(text->text, LITERAL("NaN")) || slice_equal(text->text, LITERAL("Infinity")) ||
        slice_equal(text->text, LITERAL("-Infinity")))
        return CAUSE_DATA;
    return numbers_are_equal(text->text, text->text) ? CAUSE_SPELLING : CAUSE_TYPE;
}

static void compare(struct difference_walk *walk, const struct path_step *step);

/* An array column's elements have one type, and a JSON column's need not. */
static bool is_uniform(const struct datum *list) {
    const struct datum *first = NULL;
    FOR_EACH (item, list->items, list->count) {
        if (item->kind == DATUM_NULL)
            continue;
        first = first != NULL ? first : item;
        if (!is_same_type(first, item))
            return false;
    }
    return true;
}

static void compare_lists(struct difference_walk *walk, const struct path_step *step) {
    const struct datum *app = step->app, *plan = step->plan;
    const bool is_document = step->level == LEVEL_COLUMN && !(is_uniform(app) && is_uniform(plan));
    for (size_t i = 0; i < MAX(app->count, plan->count); i++)
        compare(walk, &(struct path_step){step, NULL, i, i < app->count ? &app->items[i] : NULL,
                                          i < plan->count ? &plan->items[i] : NULL,
                                          is_document ? LEVEL_DOCUMENT : step->level});
}

/* A symbol, a string and an integer that read alike get one hash, so that they meet. */
static uint64_t hash_name(const struct datum *name) {
    if (is_name(name) || name->kind == DATUM_INTEGER || name->kind == DATUM_BYTES)
        return slice_hash(name->text, 0);
    SCOPED(buffer) shown = {0};
    datum_show(&shown, name);
    return slice_hash(buffer_slice(&shown), 0);
}

/* Gives each name the place of its value. Of two equal names the last counts, as for any reader. */
static struct number_map index_names(const struct datum *map) {
    struct number_map places = {0};
    for (size_t i = 1; i < map->count; i += 2)
        *number_map_at(&places, hash_name(&map->items[i - 1])) = (uint32_t)i;
    return places;
}

static void compare_maps(struct difference_walk *walk, const struct path_step *step) {
    const struct datum *app = step->app->items, *plan = step->plan->items;
    const enum level level = step->level == LEVEL_ROW ? LEVEL_COLUMN : LEVEL_DOCUMENT;
    SCOPED(number_map) in_app = index_names(step->app), in_plan = index_names(step->plan);
    for (size_t i = 1; i < step->app->count; i += 2) {
        const struct datum *name = &app[i - 1];
        const size_t place = number_map_get(&in_plan, hash_name(name));
        if (number_map_get(&in_app, hash_name(name)) != i)
            continue;
        if (place > 0 && name->kind != plan[place - 1].kind)
            note(walk, &(struct path_step){step, name, 0, name, &plan[place - 1], level},
                 CAUSE_NAME_TYPE);
        compare(walk, &(struct path_step){step, name, 0, &app[i], place > 0 ? &plan[place] : NULL,
                                          level});
    }
    for (size_t i = 1; i < step->plan->count; i += 2)
        if (number_map_get(&in_app, hash_name(&plan[i - 1])) == 0)
            compare(walk, &(struct path_step){step, &plan[i - 1], 0, NULL, &plan[i], level});
}

static void compare(struct difference_walk *walk, const struct path_step *step) {
    const struct datum *app = step->app, *plan = step->plan;
    const bool is_document = step->level == LEVEL_DOCUMENT;
    if (app == NULL || plan == NULL) {
        const bool is_field = step->name != NULL && !is_document;
        note(walk, step, !is_field ? CAUSE_DATA : app != NULL ? CAUSE_ONLY_APP : CAUSE_ONLY_PLAN);
    } else if (app->kind == DATUM_NULL || plan->kind == DATUM_NULL) {
        if (app->kind != plan->kind)
            note(walk, step, CAUSE_DATA);
    } else if (!is_same_type(app, plan) && !(is_document && is_number(app) && is_number(plan))) {
        note(walk, step, cause_of_other_type(step));
    } else if (is_container(app)) {
        if (!slice_equal(app->text, plan->text))
            note(walk, step, CAUSE_CLASS);
        (app->kind == DATUM_MAP ? compare_maps : compare_lists)(walk, step);
    } else if (!is_same_value(app, plan)) {
        const bool is_respelled =
            !is_document && app->kind == DATUM_TEXT && spelling_differs(app->text, plan->text);
        note(walk, step, is_respelled ? CAUSE_SPELLING : CAUSE_DATA);
    }
}

struct difference difference_apart_from(const struct datum *app, const struct datum *plan,
                                        const struct names *may_differ, struct arena *arena) {
    struct difference found = {0};
    const struct path_step top = {.app = app, .plan = plan, .level = LEVEL_ROW};
    compare(&(struct difference_walk){&found, may_differ, arena}, &top);
    return found;
}

struct difference difference_between(const struct datum *app, const struct datum *plan,
                                     struct arena *arena) {
    return difference_apart_from(app, plan, &(struct names){0}, arena);
}

const char *difference_kind_name(enum difference_kind kind) {
    return (const char *[]){"same", "changed", "wider", "incompatible"}[kind];
}

const char *difference_show(const struct datum *side, enum cells cells, struct arena *arena) {
    if (side == NULL || cells == CELLS_HIDDEN)
        return side != NULL ? datum_kind_name(side->kind) : NULL;
    struct buffer text = {0};
    datum_show(&text, side);
    return keep_start(&text, arena);
}

static const char *show_side(const struct field_difference *field, const struct datum *side,
                             enum cells cells, struct arena *arena) {
    if (side == NULL)
        return "absent";
    if (field->cause == CAUSE_CLASS && side->text.length > 0)
        return arena_printf(arena, "of class %s", show_quoted(side->text).text);
    if (field->cause == CAUSE_CLASS)
        return side->kind == DATUM_MAP ? "a plain map" : "a plain list";
    const char *shown = difference_show(side, cells, arena);
    if (field->cause == CAUSE_TYPE && field->app->kind == field->plan->kind)
        return arena_printf(arena, "%s (%d bits)", shown, side->bits);
    if (field->cause == CAUSE_NAME_TYPE)
        return arena_printf(arena, "named %s%s", cells == CELLS_HIDDEN ? "by " : "", shown);
    return shown;
}

const char *difference_describe(const struct field_difference *field, enum cells cells,
                                struct arena *arena) {
    const char *path = cells == CELLS_SHOWN ? field->path : field->field_path,
               *name = path[0] != '\0' ? path : "the value",
               *app = show_side(field, field->app, cells, arena),
               *plan = show_side(field, field->plan, cells, arena);
    if (cells == CELLS_HIDDEN && field->cause == CAUSE_DATA)
        return arena_printf(arena, "%s differs", name);
    if (cells == CELLS_HIDDEN && field->cause == CAUSE_SPELLING && strcmp(app, plan) == 0)
        return arena_printf(arena, "%s is spelled another way in Redis than in the plan", name);
    return arena_printf(arena, "%s is %s in Redis and %s in the plan", name, app, plan);
}
