#include "commands/learn/key_guess.h"

#include "base/ranking.h"
#include "key/patterns.h"
#include "value/difference.h"

#include <ctype.h>

static int ends_word(int byte) {
    return is_word_break((char)byte);
}

static int ends_segment(int byte) {
    return segment_end((struct slice){&(char){(char)byte}, 1});
}

/* How many bytes at the start of every value are the same, and are no part of an id: the words of
 * product.7, product_7 or product7. */
static size_t stem_length(const struct key_part *part, size_t count) {
    const struct slice first = part->values[0];
    size_t length =
        MIN(slice_take_run(&(struct slice){first.data, first.length}, isdigit, false).length,
            first.length - 1);
    FOR_EACH (value, part->values, count)
        while (length > 0 &&
               (length >= value->length || memcmp(value->data, first.data, length) != 0))
            length--;
    bool are_numbers = true;
    FOR_EACH (value, part->values, count)
        are_numbers &= slice_is_digits(slice_from(*value, length));
    while (!are_numbers && length > 0 && !is_word_break(first.data[length - 1]))
        length--;
    return length;
}

/* Adds the part, after moving its stem to the text before it. */
static void add_part(struct key_parts *parts, struct key_part part, size_t count,
                     enum key_cut cut) {
    for (size_t i = 1; i < count; i++)
        part.varies |= !slice_equal(part.values[i], part.values[0]);
    const bool may_have_id = part.varies || glob_matches("*[0-9]*", part.values[0]);
    const size_t stem = cut != CUT_SEGMENTS && may_have_id ? stem_length(&part, count) : 0;
    part.before.length += stem;
    for (size_t i = 0; i < count; i++)
        part.values[i] = slice_from(part.values[i], stem);
    parts->at[parts->count++] = part;
}

bool key_parts_cut(const struct live_values *values, enum key_cut cut, struct key_parts *parts) {
    struct slice rests[LIVE_KEYS_READ] = {0};
    for (size_t i = 0; i < values->count; i++)
        rests[i] = values->seen[i].own_key;
    parts->count = 0;
    parts->end = (struct slice){rests[0].data, 0};
    for (;;) {
        struct key_part part = {.before = parts->end};
        size_t empty = 0;
        for (size_t i = 0; i < values->count; i++) {
            part.values[i] =
                slice_take_run(&rests[i], cut == CUT_WORDS ? ends_word : ends_segment, false);
            empty += part.values[i].length == 0;
            if (!slice_equal((struct slice){rests[i].data, rests[i].length > 0},
                             (struct slice){rests[0].data, rests[0].length > 0}))
                return false;
        }
        if (empty < values->count) {
            if (empty > 0 || parts->count == KEY_MOST_PARTS)
                return false;
            add_part(parts, part, values->count, cut);
            parts->end = (struct slice){rests[0].data, 0};
        }
        if (rests[0].length == 0)
            return true;
        parts->end.length++;
        FOR_EACH (rest, rests, values->count)
            *rest = slice_from(*rest, 1);
    }
}

bool key_parts_equal(const struct key_parts *a, const struct key_parts *b) {
    for (size_t i = 0; i < MIN(a->count, b->count); i++)
        if (!slice_equal(a->at[i].values[0], b->at[i].values[0]))
            return false;
    return a->count == b->count;
}

enum { CHOICES_A_PART = 4, GUESSES_A_TABLE = 4, MOST_COMBINATIONS = 20000 };

/* What speaks for a column in a part of the key. A part that never varies starts below zero. */
enum {
    FOR_SAME_FIELD = 8, /* the value has a field of the column's name, equal to the part */
    FOR_NAME = 4,       /* the key says product before the part, and the column is product_id */
    FOR_INDEX = 2,
    FOR_REFERENCE = 2,
    FOR_ANY = 1,
    FOR_UNIQUE_KEY = 16, /* together, the columns are one */
    AGAINST_FIXED = 7,
};
static const double FOR_TABLE_NAME = 20, FOR_ALL_FIELDS = 40, LEAST_SHARE_OF_FIELDS = 0.3;

/* Cuts off the last letters in which a plural may differ: category and categories give categor. */
static struct slice stem_of(struct slice word) {
    while (word.length > 3 && strchr("seiy", tolower((unsigned char)word.data[word.length - 1])))
        word.length--;
    return word;
}

static struct slice take_word(struct slice *rest) {
    slice_take_run(rest, isalpha, false);
    return slice_take_run(rest, isalpha, true);
}

static bool has_word(struct slice text, struct slice wanted) {
    for (struct slice word; (word = take_word(&text)).length > 0;)
        if (names_agree(stem_of(word), stem_of(wanted)))
            return true;
    return false;
}

/* The share of the name's words that the text has. */
static double share_named(struct slice text, const char *name) {
    if (has_word(text, slice_of(name)))
        return 1;
    size_t words = 0, found = 0;
    for (struct slice rest = slice_of(name), word; (word = take_word(&rest)).length > 0; words++)
        found += has_word(text, word);
    return words > 0 ? (double)found / (double)words : 0;
}

bool text_names_table(struct slice text, const struct readable_table *table) {
    return share_named(text, table->name) > 0;
}

static double share_of_fields(const struct readable_table *table,
                              const struct live_values *values) {
    for (size_t i = 0; i < values->count; i++) {
        const struct datum *row = datum_first_row(&values->seen[i].datum);
        if (row == NULL || row->kind != DATUM_MAP || row->count == 0)
            continue;
        double found = 0;
        for (size_t j = 0; j < row->count; j += 2)
            found += table_find_column(table, row->items[j].text) < table->columns.count;
        return 2 * found / (double)row->count;
    }
    return 0;
}

struct guess_search {
    struct key_guess guess; /* being built */
    const struct live_values *values;
    struct choice {
        size_t column;
        int weight;
    } choices[KEY_MOST_PARTS][CHOICES_A_PART];
    struct key_guesses found;
    size_t combinations;
    bool wants_many;
};

static bool can_hold(enum column_type type, const struct key_part *part, size_t count) {
    if (type == TYPE_JSON || type == TYPE_BYTES || type == TYPE_BOOLEAN)
        return false;
    SCOPED(buffer) spelled = {0};

    size_t held = 0;
    for (size_t i = 0; i < count; i++)
        held += !type_is_respellable(type) ||
                respell(type, part->values[i], &spelled, &(struct error){0});
    return 2 * held > count;
}

static bool field_equals_part(const struct live_values *values, const char *column,
                              const struct key_part *part) {
    size_t rows = 0, equal = 0;
    for (size_t i = 0; i < values->count; i++) {
        const struct datum *row = datum_first_row(&values->seen[i].datum);
        rows += row != NULL;
        for (size_t j = 0; row != NULL && row->kind == DATUM_MAP && j < row->count; j += 2)
            equal += names_agree(row->items[j].text, slice_of(column)) &&
                     datum_is_spelled(&row->items[j + 1], part->values[i]);
    }
    return 2 * equal > rows;
}

static int weigh(const struct guess_search *search, size_t index, size_t column) {
    const struct readable_table *table = search->guess.table;
    const struct key_part *part = &search->guess.parts->at[index];
    const struct column_facts *facts = &table->facts[column];
    const char *name = table->columns.at[column].name;
    const struct slice label = index > 0 ? part[-1].values[0] : LITERAL("");
    if (!can_hold(table->columns.at[column].type, part, search->values->count))
        return 0;
    return FOR_ANY + FOR_SAME_FIELD * field_equals_part(search->values, name, part) +
           FOR_NAME * (share_named(label, name) > 0 || share_named(part->before, name) > 0) +
           FOR_INDEX *
               (facts->is_indexed || (table->is_view && has_word(slice_of(name), LITERAL("id")))) +
           FOR_REFERENCE * (facts->is_reference && search->wants_many);
}

static void choose_columns(struct guess_search *search, size_t index) {
    const struct readable_table *table = search->guess.table;
    const struct key_part *part = &search->guess.parts->at[index];
    if (!part->varies && text_names_table(part->values[0], table))
        return;
    for (size_t column = 0; column < table->columns.count; column++) {
        struct choice choice = {column, weigh(search, index, column)};
        if (!part->varies && choice.weight == FOR_ANY)
            continue;
        FOR_EACH (kept, search->choices[index], CHOICES_A_PART) {
            if (choice.weight > kept->weight) {
                const struct choice displaced = *kept;
                *kept = choice;
                choice = displaced;
            }
        }
    }
}

bool key_guess_uses(const struct key_guess *guess, size_t column) {
    for (size_t i = 0; i < guess->parts->count; i++)
        if (guess->columns[i] == column)
            return true;
    return false;
}

static bool is_unique_key(const struct key_guess *guess, size_t used) {
    FOR_EACH (key, guess->table->unique_keys, guess->table->unique_key_count) {
        size_t covered = 0;
        while (covered < key->count && key_guess_uses(guess, key->columns[covered]))
            covered++;
        if (covered == key->count && covered == used)
            return true;
    }
    return false;
}

static void combine(struct guess_search *search, size_t index, size_t used, int weight) {
    struct key_guess *guess = &search->guess;
    if (used > TEMPLATE_MAX_NAMES || search->combinations++ > MOST_COMBINATIONS)
        return;
    if (index == guess->parts->count) {
        const int unique = is_unique_key(guess, used) ? FOR_UNIQUE_KEY : 0;
        guess->likelihood = weight + (search->wants_many ? -unique : unique);
        KEEP_HIGHEST(search->found.at, search->found.count, GUESSES_A_TABLE, likelihood, *guess);
        return;
    }
    const bool varies = guess->parts->at[index].varies;
    if (!varies)
        combine(search, index + 1, used, weight);
    for (size_t i = 0; i < CHOICES_A_PART && search->choices[index][i].weight > 0; i++) {
        const struct choice *choice = &search->choices[index][i];
        if (key_guess_uses(guess, choice->column))
            continue;
        guess->columns[index] = choice->column;
        combine(search, index + 1, used + 1,
                weight + choice->weight - (varies ? 0 : AGAINST_FIXED));
        guess->columns[index] = NO_COLUMN;
    }
}

void key_guesses_add(struct key_guesses *guesses, const struct readable_table *table, bool is_named,
                     const struct live_values *values, const struct key_parts *parts) {
    const double named = share_named(values->stored[0].key, table->name),
                 fields = share_of_fields(table, values);
    if (!is_named && named == 0 && fields < LEAST_SHARE_OF_FIELDS)
        return;
    struct guess_search search = {.guess = {.table = table, .parts = parts},
                                  .values = values,
                                  .wants_many = value_takes_many_rows(&values->seen[0].rule) ||
                                                values->seen[0].rule.type == STORED_ZSET ||
                                                values->seen[0].datum.kind == DATUM_LIST};
    for (size_t i = 0; i < parts->count; i++) {
        search.guess.columns[i] = NO_COLUMN;
        choose_columns(&search, i);
    }
    combine(&search, 0, 0, 0);
    FOR_EACH (guess, search.found.at, search.found.count) {
        guess->likelihood += FOR_TABLE_NAME * named + FOR_ALL_FIELDS * fields;
        KEEP_HIGHEST(guesses->at, guesses->count, GUESSES_KEPT, likelihood, *guess);
    }
}
