/* Finds the ORDER BY that the cached lists of rows show. */
#include "commands/learn/origin.h"

/* A row may have moved since its list was cached, so one pair in ten may be out of order. */
enum { ITEMS_LOOKED_AT = 40, PAIRS_FOR_AN_EXCEPTION = 10 };

/* The cached lists, and the rows that the table has for each. */
struct lists {
    const struct readable_table *table;
    const struct live_values *values;
    const struct key_with_rows *samples;
    size_t width;
    /* The ranks of two rows that are neighbours in a list, where no term has put them in order yet.
     */
    struct pair {
        const struct slice *first, *second;
    } pairs[LIVE_KEYS_READ * ITEMS_LOOKED_AT];
    size_t pair_count;
};

static size_t count_agreement(const struct datum *item, const struct readable_table *table,
                              const struct slice *cells) {
    size_t count = 0;
    for (size_t column = 0; column < table->columns.count; column++) {
        count += datum_is_spelled(item, cells[column]);
        for (size_t i = 0; item->kind == DATUM_MAP && i < item->count; i += 2)
            if (datum_is_spelled(&item->items[i + 1], cells[column]))
                count += names_agree(item->items[i].text, slice_of(table->columns.at[column].name))
                             ? 4
                             : 1;
    }
    return count;
}

/* The row that is most like the item, or NULL if no single one is. In a list of single cells, only
 * the column `member` counts. */
static const struct slice *find_likest_row(const struct lists *lists, size_t list, size_t place,
                                           size_t member) {
    const struct datum *item = &lists->values->seen[list].datum.items[place];
    const struct slice *best = NULL;
    size_t most = 0;
    for (size_t row = 0; row < lists->samples[list].row_count; row++) {
        const struct slice *cells = lists->samples[list].cells + row * lists->width;
        const size_t count = item->kind == DATUM_MAP ? count_agreement(item, lists->table, cells)
                                                     : datum_is_spelled(item, cells[member]);
        if (count >= most)
            best = count > most ? cells : NULL;
        most = MAX(most, count);
    }
    return best;
}

static size_t items_to_look_at(const struct datum *value) {
    return value->kind == DATUM_LIST ? MIN(value->count, ITEMS_LOOKED_AT) : 0;
}

/* The column that holds the most items of lists of single cells. */
static size_t find_member(const struct lists *lists) {
    size_t best = 0, most = 0;
    for (size_t column = 0; column < lists->table->columns.count; column++) {
        size_t count = 0;
        for (size_t i = 0; i < lists->values->count; i++) {
            const struct datum *list = &lists->values->seen[i].datum;
            for (size_t j = 0; j < items_to_look_at(list); j++)
                count += list->items[j].kind != DATUM_MAP && find_likest_row(lists, i, j, column);
        }
        best = count > most ? column : best;
        most = MAX(most, count);
    }
    return best;
}

static void find_pairs(struct lists *lists) {
    const size_t ranks = lists->width - lists->table->columns.count, member = find_member(lists);
    for (size_t i = 0; i < lists->values->count; i++) {
        const struct slice *previous = NULL;
        for (size_t j = 0; j < items_to_look_at(&lists->values->seen[i].datum); j++) {
            const struct slice *row = find_likest_row(lists, i, j, member);
            if (row != NULL && previous != NULL && row != previous)
                lists->pairs[lists->pair_count++] = (struct pair){previous + ranks, row + ranks};
            previous = row != NULL ? row : previous;
        }
    }
}

/* Above 0 if the term gives the pair its order, below 0 if it gives the opposite. */
static long direction_of(const struct pair *pair, struct order_term term) {
    if (pair->first[term.column].data == NULL)
        return 0;
    const long rise = strtol(pair->second[term.column].data, NULL, 10) -
                      strtol(pair->first[term.column].data, NULL, 10);
    return term.is_descending ? -rise : rise;
}

/* Of the terms that fit, the one with the smallest share of exceptions, and then the most pairs. */
static bool choose_term(const struct lists *lists, struct order_term *best) {
    size_t best_right = 0, best_wrong = 0;
    for (size_t i = 0; i < 2 * lists->table->columns.count; i++) {
        const struct order_term term = {i / 2, i % 2 == 1};
        size_t right = 0, wrong = 0;
        FOR_EACH (pair, lists->pairs, lists->pair_count) {
            right += direction_of(pair, term) > 0;
            wrong += direction_of(pair, term) < 0;
        }
        if (right == 0 || wrong * PAIRS_FOR_AN_EXCEPTION > right + wrong)
            continue;
        if (wrong * best_right < best_wrong * right ||
            (wrong * best_right == best_wrong * right && right > best_right)) {
            *best = term;
            best_right = right;
            best_wrong = wrong;
        }
    }
    return best_right > 0;
}

static void break_ties(struct row_order *order, const struct key_guess *guess) {
    const struct unique_key *key = guess->table->unique_keys;
    for (size_t i = 0; guess->table->unique_key_count > 0 && i < key->count; i++) {
        bool is_used = key_guess_uses(guess, key->columns[i]);
        for (size_t j = 0; j < order->count; j++)
            is_used |= order->terms[j].column == key->columns[i];
        if (!is_used && order->count < ORDER_MOST_TERMS)
            order->terms[order->count++] = (struct order_term){.column = key->columns[i]};
    }
}

struct row_order row_order_find(const struct key_guess *guess, const struct live_values *values,
                                const struct key_with_rows *samples, size_t width) {
    struct lists lists = {guess->table, values, samples, .width = width};
    find_pairs(&lists);
    const size_t total = lists.pair_count;
    struct row_order order = {0};
    for (; order.count < ORDER_MOST_TERMS && choose_term(&lists, &order.terms[order.count]);
         order.count++) {
        size_t tied = 0;
        FOR_EACH (pair, lists.pairs, lists.pair_count)
            if (direction_of(pair, order.terms[order.count]) == 0)
                lists.pairs[tied++] = *pair;
        lists.pair_count = tied;
    }
    /* Rows that tie under the application's own ORDER BY may lie in any order. */
    order.is_explained = total == 0 || order.count > 0;
    break_ties(&order, guess);
    return order;
}

const char *row_order_text(const struct row_order *order, const struct readable_table *table,
                           bool qualifies, struct arena *arena) {
    struct buffer text = {0};
    FOR_EACH (term, order->terms, order->count)
        buffer_printf(&text, "%s%s%s%s%s", text.length > 0 ? ", " : "",
                      qualifies ? table->qualifier : "", qualifies ? "." : "",
                      table->facts[term->column].sql_name, term->is_descending ? " DESC" : "");
    return buffer_move(&text, arena).data;
}
