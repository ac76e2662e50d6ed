#include "commands/learn/gaps.h"

#include "base/number_map.h"
#include "key/purpose.h"
#include "stats/formulas.h"

enum {
    FEW_VALUES = 16,    /* a trait with no more is paired with the others */
    MOST_LISTED = 1000, /* values in a condition */
    OUTLIERS = 3,       /* cached rows beyond a bound, which may have changed since */
    FEWEST_ROWS = 5,    /* in a group */
    BAR = 7,            /* the surprise that makes a gap: about so many cached rows are missing */
    BAR_FOR_PAIRS = 10, /* there are more of them for chance to try */
};

struct gap_trait {
    struct number_map by_hash; /* to a value's index + 1 */
    struct gap_value {
        struct slice text;
        double number;           /* NAN if it is none */
        uint32_t cached, others; /* among the rows that were last counted */
    } * values;
    size_t count, capacity;
};

struct gap_row {
    uint32_t *values; /* for each trait */
    bool is_cached;
};

/* The rows with one value of a trait, or all rows. */
struct row_scope {
    const struct trait *trait; /* NULL for all */
    uint32_t value;
    struct gap_row *rows;
    size_t count;
};

struct gap {
    struct row_scope scope;
    size_t trait;
    enum { GAP_VALUE, GAP_BELOW, GAP_ABOVE, GAP_UNSEEN } kind;
    uint32_t value; /* or the bound; for GAP_UNSEEN, the most cached rows that such a value has */
    double surprise;
};

struct gaps gaps_begin(const struct conditions *conditions) {
    struct gaps gaps = {.conditions = conditions};
    gaps.traits = arena_allocate(&gaps.arena, conditions->trait_count, sizeof *gaps.traits);
    return gaps;
}

void gaps_free(struct gaps *gaps) {
    FOR_EACH (trait, gaps->traits, gaps->conditions->trait_count) {
        number_map_free(&trait->by_hash);
        free(trait->values);
    }
    free(gaps->rows);
    arena_free(&gaps->arena);
}

static uint32_t index_of(struct gap_trait *trait, struct slice text, struct arena *arena) {
    uint32_t *number = number_map_at(&trait->by_hash, text.data != NULL ? slice_hash(text, 0) : 1);
    if (*number == 0) {
        text = text.data != NULL ? arena_slice(arena, text) : text;
        APPEND(trait->values, trait->count, trait->capacity,
               (struct gap_value){text,
                                  .number = text.data != NULL ? strtod(text.data, NULL) : nan("")});
        *number = (uint32_t)trait->count;
    }
    return *number - 1;
}

void gaps_note(struct gaps *gaps, const struct slice *cells, bool is_cached) {
    uint32_t *values = arena_allocate(&gaps->arena, gaps->conditions->trait_count, sizeof *values);
    for (size_t i = 0; i < gaps->conditions->trait_count; i++)
        values[i] = index_of(&gaps->traits[i], cells[i], &gaps->arena);
    APPEND(gaps->rows, gaps->row_count, gaps->capacity, (struct gap_row){values, is_cached});
}

static void forget_sample(void *context) {
    struct gaps *gaps = context;
    while (gaps->row_count > 0 && !gaps->rows[gaps->row_count - 1].is_cached)
        gaps->row_count--;
}

static bool take_sampled(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    gaps_note(context, cells + 1, false);
    return true;
}

bool gaps_sample(struct gaps *gaps, struct postgres *pg, bool all_rows, const struct names *met,
                 struct error *err) {
    SCOPED(buffer) sql = {0};
    buffer_add(&sql, LITERAL("SELECT 1"));
    conditions_add_selection(gaps->conditions, &sql);
    sql_add_sample(&sql, gaps->conditions->table, all_rows ? 0 : GAPS_ROWS / 2);
    for (size_t i = 0; i < met->count; i++)
        buffer_printf(&sql, " %s %s", i > 0 ? "AND" : "WHERE", met->at[i]);
    buffer_printf(&sql, "%s LIMIT %d", all_rows ? " ORDER BY random()" : "", GAPS_ROWS);
    struct pg_query query = {.sql = buffer_text(&sql),
                             .cell_count = 1 + gaps->conditions->trait_count,
                             .on_start = forget_sample,
                             .on_row = take_sampled,
                             .context = gaps};
    return pg_run(pg, &query, err);
}

struct row_counts {
    double cached, others;
};

static struct row_counts count_rows(struct gap_trait *traits, size_t index,
                                    const struct row_scope *scope) {
    struct gap_trait *trait = &traits[index];
    struct row_counts all = {0};
    for (size_t i = 0; i < trait->count; i++)
        trait->values[i].cached = trait->values[i].others = 0;
    FOR_EACH (row, scope->rows, scope->count) {
        struct gap_value *value = &trait->values[row->values[index]];
        ++*(row->is_cached ? &value->cached : &value->others);
        ++*(row->is_cached ? &all.cached : &all.others);
    }
    return all;
}

/* A few cached rows in a group may have been hidden since. A list that lacks them is wrong. */
static double surprise_at(const struct gaps *gaps, struct row_counts group, struct row_counts all) {
    const double few = gaps->conditions->is_for_lists ? 0 : fmax(OUTLIERS, all.cached / 100);
    if (group.others < FEWEST_ROWS || group.cached > few ||
        5 * group.cached * all.others > group.others * all.cached)
        return 0;
    return surprise_at_few(group.cached, group.cached + group.others,
                           all.cached / (all.cached + all.others));
}

static void consider(struct gap *best, struct gap gap) {
    gap.surprise -= gap.scope.trait != NULL ? BAR_FOR_PAIRS : BAR;
    if (gap.surprise > best->surprise)
        *best = gap;
}

/* The surprise that the cached rows have so few different values of the trait just counted, had
 * they been drawn from all rows by lot. */
static double surprise_at_variety(const struct gap_trait *trait, struct row_counts all) {
    const double share = all.cached / (all.cached + all.others);
    double missing = 0, variance = 1, covariance = 0;
    FOR_EACH (at, trait->values, trait->count) {
        const double rows = at->cached + at->others, unseen = pow(1 - share, rows);
        missing += (at->cached == 0) - unseen;
        variance += unseen * (1 - unseen);
        covariance += rows * share * unseen;
    }
    variance -= covariance * covariance / (all.cached * (1 - share));
    return missing > 0 ? missing * missing / fmax(variance, 1) / 2 : 0;
}

/* Among many values, such as tenants, no one need be missed by itself, though together they are. */
static void try_values(const struct gaps *gaps, struct gap gap, bool all_rows, struct gap *best) {
    const struct row_counts all = count_rows(gaps->traits, gap.trait, &gap.scope);
    const struct gap_trait *trait = &gaps->traits[gap.trait];
    double once = 0, unseen = 0;
    for (gap.value = 0; gap.value < trait->count; gap.value++) {
        const struct gap_value *value = &trait->values[gap.value];
        once += value->cached == 1;
        unseen += value->cached == 0 ? value->others : 0;
        gap.surprise = surprise_at(gaps, (struct row_counts){value->cached, value->others}, all);
        consider(best, gap);
    }
    const bool are_outliers = !gaps->conditions->is_for_lists && once <= all.cached / 30;
    if (all.cached == 0 || unseen == 0 ||
        !(all_rows || are_outliers || gaps->conditions->is_for_lists))
        return;
    gap.kind = GAP_UNSEEN;
    gap.value = are_outliers;
    /* The half lets a bound or one value win where it explains as much. */
    gap.surprise = fmin(surprise_at_variety(trait, all),
                        surprise_at(gaps, (struct row_counts){0, unseen}, all) / 2);
    consider(best, gap);
}

static bool is_beyond(const struct gap_value *value, const struct gap_value *bound, bool is_below) {
    return is_below ? value->number < bound->number : value->number > bound->number;
}

/* The lowest or highest cached value within `last`, or NULL. The trait has just been counted. */
static const struct gap_value *next_bound(const struct gap_trait *trait,
                                          const struct gap_value *last, bool is_below) {
    const struct gap_value *bound = NULL;
    FOR_EACH (at, trait->values, trait->count)
        if (at->cached > 0 && isfinite(at->number) &&
            (last == NULL || is_beyond(last, at, is_below)) &&
            (bound == NULL || is_beyond(at, bound, is_below)))
            bound = at;
    return bound;
}

static void try_bounds(const struct gaps *gaps, struct gap gap, struct gap *best) {
    const struct row_counts all = count_rows(gaps->traits, gap.trait, &gap.scope);
    const struct gap_trait *trait = &gaps->traits[gap.trait];
    for (gap.kind = GAP_BELOW; gap.kind <= GAP_ABOVE; gap.kind++) {
        const bool is_below = gap.kind == GAP_BELOW;
        const struct gap_value *bound = NULL;
        for (int i = 0; i <= OUTLIERS && (bound = next_bound(trait, bound, is_below)) != NULL;
             i++) {
            struct row_counts group = {0};
            FOR_EACH (value, trait->values, trait->count)
                if (is_beyond(value, bound, is_below)) {
                    group.cached += value->cached;
                    group.others += value->others;
                }
            gap.value = (uint32_t)(bound - trait->values);
            gap.surprise = surprise_at(gaps, group, all);
            consider(best, gap);
        }
    }
}

/* A cache often holds the newest rows, and a list lacks those that were added since. So this keeps
 * the rows that are as old as the cached ones, by their serial ids. Returns how many. */
static size_t keep_peers(const struct gaps *gaps, struct gap_row *rows, size_t count) {
    size_t id = 0, kept = 0;
    while (id < gaps->conditions->trait_count && !gaps->conditions->traits[id].is_serial)
        id++;
    if (id == gaps->conditions->trait_count)
        return count;
    const struct gap_trait *trait = &gaps->traits[id];
    count_rows(gaps->traits, id, &(struct row_scope){.rows = rows, .count = count});
    const struct gap_value *first = NULL, *last = NULL;
    for (int i = 0; i <= (gaps->conditions->is_for_lists ? 0 : OUTLIERS); i++) {
        first = next_bound(trait, first, true);
        last = next_bound(trait, last, false);
        if (first == NULL || last == NULL)
            return 0;
    }
    FOR_EACH (row, rows, count) {
        const struct gap_value *value = &trait->values[row->values[id]];
        if (!is_beyond(value, last, false) &&
            (gaps->conditions->is_for_lists || !is_beyond(value, first, true)))
            rows[kept++] = *row;
    }
    return kept;
}

static bool is_in_scope(const struct gaps *gaps, const struct row_scope *scope,
                        const struct gap_row *row) {
    return scope->trait == NULL ||
           row->values[scope->trait - gaps->conditions->traits] == scope->value;
}

/* Copies the scope's rows to its `rows`, which has room for all. */
static void fill_scope(const struct gaps *gaps, struct row_scope *scope) {
    scope->count = 0;
    for (size_t i = 0; i < gaps->row_count; i++)
        if (is_in_scope(gaps, scope, &gaps->rows[i]))
            scope->rows[scope->count++] = gaps->rows[i];
}

/* A list's own key is no reason for the rows that it lacks. */
static bool can_group(const struct gaps *gaps, size_t index) {
    const struct trait *trait = &gaps->conditions->traits[index];
    return gaps->traits[index].count > 1 && !trait->names_list;
}

static void try_scope(const struct gaps *gaps, struct row_scope scope, bool all_rows,
                      struct gap *best) {
    const struct conditions *conditions = gaps->conditions;
    fill_scope(gaps, &scope);
    if (scope.trait != NULL && scope.count == gaps->row_count)
        return;
    for (size_t i = 0; i < conditions->trait_count; i++)
        if (can_group(gaps, i))
            try_values(gaps, (struct gap){scope, .trait = i}, all_rows, best);
    scope.count = keep_peers(gaps, scope.rows, scope.count);
    for (size_t i = 0; i < conditions->trait_count; i++)
        if (conditions->traits[i].is_amount)
            try_bounds(gaps, (struct gap){scope, .trait = i}, best);
}

static struct gap find_widest(const struct gaps *gaps, struct gap_row *room, bool all_rows) {
    struct gap best = {0};
    try_scope(gaps, (struct row_scope){.rows = room}, all_rows, &best);
    if (best.surprise > 0) /* one column is the plainer reason */
        return best;
    for (size_t i = 0; i < gaps->conditions->trait_count; i++) {
        const struct trait *trait = &gaps->conditions->traits[i];
        if (!can_group(gaps, i) || gaps->traits[i].count > FEW_VALUES)
            continue;
        for (uint32_t value = 0; value < gaps->traits[i].count; value++)
            try_scope(gaps, (struct row_scope){trait, value, .rows = room}, all_rows, &best);
    }
    return best;
}

static bool is_in_gap(const struct gaps *gaps, const struct gap *gap, uint32_t index) {
    const struct gap_value *values = gaps->traits[gap->trait].values;
    if (gap->kind == GAP_UNSEEN)
        return values[index].cached <= gap->value;
    return gap->kind == GAP_VALUE
               ? index == gap->value
               : is_beyond(&values[index], &values[gap->value], gap->kind == GAP_BELOW);
}

static bool is_secret(const struct trait *trait, struct slice text) {
    return text.data != NULL && (trait->is_secret || text_is_secret(text));
}

/* Each of these returns false if a plan cannot hold the values. */
static bool add_value(struct buffer *sql, const struct gaps *gaps, const struct trait *trait,
                      struct slice text) {
    if (text.data == NULL && trait->scale > 0) {
        buffer_printf(sql, "%s IS NULL", trait->sql);
        return true;
    }
    if (text.data != NULL && trait->if_true != NULL) {
        const bool is_true = slice_equal(text, LITERAL("true"));
        buffer_add(sql, slice_of(is_true ? trait->if_true : trait->if_false));
        return true;
    }
    trait_add_comparison(sql, gaps->conditions->table, trait, &text, 1);
    return !is_secret(trait, text);
}

static bool add_unseen(struct buffer *sql, const struct gaps *gaps, const struct gap *gap) {
    const struct gap_trait *values = &gaps->traits[gap->trait];
    const struct trait *trait = &gaps->conditions->traits[gap->trait];
    struct slice seen[MOST_LISTED];
    size_t count = 0;
    for (uint32_t i = 0; i < values->count; i++) {
        const struct slice text = values->values[i].text;
        if (is_in_gap(gaps, gap, i))
            continue;
        if (count == MOST_LISTED || is_secret(trait, text))
            return false;
        seen[count++] = text;
    }
    if (trait->if_true == NULL) {
        trait_add_comparison(sql, gaps->conditions->table, trait, seen, count);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        buffer_add(sql, i > 0 ? LITERAL(" OR ") : LITERAL("("));
        add_value(sql, gaps, trait, seen[i]);
    }
    buffer_add_char(sql, ')');
    return true;
}

static bool add_condition(struct buffer *sql, const struct gaps *gaps, const struct gap *gap) {
    const struct trait *traits = gaps->conditions->traits, *trait = &traits[gap->trait];
    const struct row_scope *scope = &gap->scope;
    if (gap->kind == GAP_UNSEEN && scope->trait == NULL)
        return add_unseen(sql, gaps, gap);
    bool ok = true;
    buffer_add_char(sql, '(');
    if (scope->trait != NULL) {
        ok = add_value(sql, gaps, scope->trait,
                       gaps->traits[scope->trait - traits].values[scope->value].text);
        buffer_add(sql, gap->kind == GAP_UNSEEN ? LITERAL(") IS NOT TRUE OR ") : LITERAL(" AND "));
    }
    if (gap->kind == GAP_UNSEEN)
        return add_unseen(sql, gaps, gap) && ok;
    const struct slice text = gaps->traits[gap->trait].values[gap->value].text;
    if (gap->kind == GAP_VALUE) {
        ok &= add_value(sql, gaps, trait, text);
    } else {
        buffer_printf(sql, "%s %c ", gaps->conditions->table->facts[trait->column].sql_name,
                      gap->kind == GAP_BELOW ? '<' : '>');
        sql_add_literal(sql, text, gaps->conditions->table->columns.at[trait->column].type);
    }
    buffer_add(sql, LITERAL(") IS NOT TRUE"));
    return ok;
}

static void drop_rows(struct gaps *gaps, const struct gap *gap) {
    size_t kept = 0;
    FOR_EACH (row, gaps->rows, gaps->row_count)
        if (!is_in_scope(gaps, &gap->scope, row) || !is_in_gap(gaps, gap, row->values[gap->trait]))
            gaps->rows[kept++] = *row;
    gaps->row_count = kept;
}

const char *gaps_close(struct gaps *gaps, bool all_rows, struct names *found) {
    const struct conditions *conditions = gaps->conditions;
    if (conditions->is_for_lists)
        gaps->row_count = keep_peers(gaps, gaps->rows, gaps->row_count);
    struct gap_row *room = arena_allocate(&gaps->arena, gaps->row_count + 1, sizeof *room);
    for (size_t closed = 0;; closed++) {
        struct gap gap = find_widest(gaps, room, all_rows);
        if (gap.surprise <= 0)
            return NULL;
        fill_scope(gaps, &gap.scope);
        count_rows(gaps->traits, gap.trait, &gap.scope);
        SCOPED(buffer) sql = {0};
        const bool is_closed = closed < MOST_GAPS && add_condition(&sql, gaps, &gap);
        const bool has_or = gap.kind == GAP_UNSEEN && gap.scope.trait != NULL;
        if (is_closed)
            found->at[found->count++] =
                arena_printf(conditions->arena, has_or ? "(%s)" : "%s", buffer_text(&sql));
        if (!is_closed)
            return conditions->table->columns.at[conditions->traits[gap.trait].column].name;
        drop_rows(gaps, &gap);
    }
}
