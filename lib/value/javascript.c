#include "value/javascript.h"

#include "base/text.h"

#include <ctype.h>
#include <float.h>
#include <math.h>

/* JavaScript writes an exponent where the point would lie outside these places. */
enum { FIRST_PLAIN_POINT = -5, LAST_PLAIN_POINT = 21, LONGEST_SPELLING = 32 };

/* The number 0.DIGITS times ten to the power `point`, with no zero at either end of the digits.
 * Those past the first 17 are counted, but not kept. */
struct figures {
    char digits[DBL_DECIMAL_DIG];
    size_t count;
    long point;
};

static struct figures figures_of(struct slice text, struct arena *arena) {
    struct figures figures = {0};
    size_t at = text.data[0] == '-', seen = 0;
    for (bool is_fraction = false; at < text.length && tolower(text.data[at]) != 'e'; at++) {
        const char digit = text.data[at];
        if (digit == '.') {
            is_fraction = true;
        } else if (digit == '0' && seen == 0) {
            figures.point -= is_fraction;
        } else {
            if (seen++ < sizeof figures.digits)
                figures.digits[seen - 1] = digit;
            figures.count = digit != '0' ? seen : figures.count;
            figures.point += !is_fraction;
        }
    }
    if (at < text.length) {
        const long exponent = strtol(arena_slice(arena, slice_from(text, at + 1)).data, NULL, 10);
        figures.point += MAX(MIN(exponent, INT32_MAX), INT32_MIN);
    }
    return figures;
}

/* The fewest digits that read back as `real`, which is finite and not negative. */
static struct figures shortest_figures(double real, struct arena *arena) {
    for (int count = real < DBL_MIN ? 1 : DBL_DIG;; count++) {
        struct shown shown = show("%.*e", count - 1, real);
        /* A power of two has more room above it than below, so the next decimal may fit. */
        if (count > DBL_DIG && strtod(shown.text, NULL) < real && shown.text[count] != '9')
            shown.text[count]++;
        if (strtod(shown.text, NULL) == real)
            return figures_of(slice_of(shown.text), arena);
    }
}

static struct slice spell(bool is_negative, const struct figures *figures, struct arena *arena) {
    if (figures->count == 0)
        return LITERAL("0");
    char *text = arena_allocate(arena, LONGEST_SPELLING, 1), *end = text;
    const bool is_plain = figures->point >= FIRST_PLAIN_POINT && figures->point <= LAST_PLAIN_POINT;
    const long point = is_plain ? figures->point : 1, count = (long)figures->count;
    if (is_negative)
        *end++ = '-';
    for (long place = MIN(point - 1, 0); place < MAX(point, count); place++) {
        if (place == point)
            *end++ = '.';
        *end++ = (char)(place >= 0 && place < count ? figures->digits[place] : '0');
    }
    if (!is_plain) {
        char room[DIGITS_MAX];
        const struct slice exponent = decimal((uint64_t)labs(figures->point - 1), room);
        end =
            mempcpy(stpcpy(end, figures->point > 0 ? "e+" : "e-"), exponent.data, exponent.length);
    }
    return (struct slice){text, (size_t)(end - text)};
}

struct datum javascript_number(struct slice decimal, bool is_shortest, struct arena *arena) {
    if (!isdigit((unsigned char)decimal.data[decimal.length - 1]))
        return (struct datum){.kind = DATUM_DECIMAL, .text = decimal};
    struct figures figures = figures_of(decimal, arena);
    /* Up to 15 digits always survive the trip through a double of the normal range. */
    const size_t sure = is_shortest && figures.point <= DBL_DIG ? DBL_DECIMAL_DIG : DBL_DIG;
    if (figures.count > sure || labs(figures.point) >= -DBL_MIN_10_EXP) {
        const double real = fabs(strtod(arena_slice(arena, decimal).data, NULL));
        if (isinf(real))
            return (struct datum){.kind = DATUM_DECIMAL, .text = LITERAL("Infinity")};
        figures = shortest_figures(real, arena);
    }
    return (struct datum){.kind = DATUM_DECIMAL,
                          .text = spell(decimal.data[0] == '-', &figures, arena)};
}

/* An object lists the names that could index an array first, by their number, and then the others
 * in the order in which they came. */
struct property {
    struct datum name, value;
    uint64_t rank;
};

static uint64_t rank_of(struct slice name, size_t position) {
    const bool has_leading_zero = name.length > 1 && name.data[0] == '0';
    uint64_t index;
    return !has_leading_zero && decimal_read(name, UINT32_MAX - 1, &index)
               ? index
               : UINT32_MAX + (uint64_t)position;
}

static int by_rank(const void *left, const void *right) {
    const struct property *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static int by_name_and_rank(const void *left, const void *right) {
    const struct property *a = left, *b = right;
    const int order = slice_compare(a->name.text, b->name.text);
    return order != 0 ? order : by_rank(a, b);
}

/* jsonb sorts names by length and then by bytes, which shows at a glance that none is repeated. */
static bool needs_no_arranging(const struct datum *map) {
    for (size_t i = 0; i < map->count; i += 2) {
        const struct slice name = map->items[i].text, last = map->items[i > 0 ? i - 2 : 0].text;
        if (rank_of(name, 0) < UINT32_MAX || name.length < last.length ||
            (i > 0 && name.length == last.length && slice_compare(last, name) >= 0))
            return false;
    }
    return true;
}

/* A repeated name keeps its first place and takes its last value. */
static void arrange(struct datum *map, struct arena *arena) {
    const size_t count = map->count / 2;
    struct property *properties = arena_allocate(arena, count, sizeof *properties);
    for (size_t i = 0; i < count; i++)
        properties[i] = (struct property){map->items[2 * i], map->items[2 * i + 1], i};
    qsort(properties, count, sizeof *properties, by_name_and_rank);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && slice_equal(properties[kept - 1].name.text, properties[i].name.text)) {
            properties[kept - 1].value = properties[i].value;
        } else {
            properties[i].rank = rank_of(properties[i].name.text, properties[i].rank);
            properties[kept++] = properties[i];
        }
    }
    qsort(properties, kept, sizeof *properties, by_rank);
    for (size_t i = 0; i < kept; i++) {
        map->items[2 * i] = properties[i].name;
        map->items[2 * i + 1] = properties[i].value;
    }
    map->count = 2 * kept;
}

void javascript_adopt(struct datum *json, struct arena *arena) {
    if (json->kind == DATUM_INTEGER || json->kind == DATUM_FLOAT)
        *json = javascript_number(json->text, false, arena);
    if (json->kind == DATUM_MAP && !needs_no_arranging(json))
        arrange(json, arena);
    for (size_t i = 0; json->kind >= DATUM_LIST && i < json->count; i++)
        javascript_adopt(&json->items[i], arena);
}
