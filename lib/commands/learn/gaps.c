/* Finds the groups of rows that the cache lacks, though chance would have put several of them
 * there. These are the rules that do not show in one column of few values. */
#include "base/formulas.h"
#include "commands/learn/conditions.h"
#include "key/purpose.h"

enum {
    FEW_VALUES = 16,    /* a trait with no more is paired with the others */
    MOST_LISTED = 1000, /* values in a condition */
    MOST_GAPS = 16,
    OUTLIERS = 3,       /* cached rows beyond a bound, which may have changed since */
    FEWEST_ROWS = 5,    /* in a group */
    BAR = 7,            /* the surprise that makes a gap: about so many cached rows are missing */
    BAR_FOR_PAIRS = 10, /* there are more of them for chance to try */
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
    struct trait *trait;
    enum { GAP_VALUE, GAP_BELOW, GAP_ABOVE, GAP_UNSEEN } kind;
    uint32_t value; /* or the bound; for GAP_UNSEEN, the most cached rows that such a value has */
    double surprise;
};

void gaps_note(struct conditions *study, const struct slice *cells, bool is_cached) {
    uint32_t *values = arena_allocate(&study->arena, study->trait_count, sizeof *values);
    for (size_t i = 0; i < study->trait_count; i++)
        values[i] = trait_index_of(&study->traits[i], cells[i], &study->arena);
    APPEND(study->rows, study->row_count, study->capacity, (struct gap_row){values, is_cached});
}

static void forget_sample(void *context) {
    struct conditions *study = context;
    while (study->row_count > 0 && !study->rows[study->row_count - 1].is_cached)
        study->row_count--;
}

static bool take_sampled(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    gaps_note(context, cells + 1, false);
    return true;
}

bool gaps_sample(struct conditions *study, struct error *err) {
    const char *sql =
        arena_printf(&study->arena, "SELECT 1%s %s%s%s%s LIMIT %d", study->selection,
                     sql_sample(study, GAPS_ROWS / 2), study->found->count > 0 ? " WHERE " : "",
                     names_joined(study->found, " AND ", &study->arena),
                     study->reads_all_rows ? " ORDER BY random()" : "", GAPS_ROWS);
    struct pg_query query = {.sql = sql,
                             .cell_count = 1 + study->trait_count,
                             .on_start = forget_sample,
                             .on_row = take_sampled,
                             .context = study};
    return pg_run(study->pg, &query, err);
}

static uint32_t value_in(const struct conditions *study, const struct gap_row *row,
                         const struct trait *trait) {
    return row->values[trait - study->traits];
}

struct row_counts {
    double cached, others;
};

static struct row_counts count_rows(const struct conditions *study, struct trait *trait,
                                    const struct row_scope *scope) {
    struct row_counts all = {0};
    FOR_EACH (value, trait->values, trait->value_count)
        value->cached = value->others = 0;
    FOR_EACH (row, scope->rows, scope->count) {
        struct trait_value *value = &trait->values[value_in(study, row, trait)];
        ++*(row->is_cached ? &value->cached : &value->others);
        ++*(row->is_cached ? &all.cached : &all.others);
    }
    return all;
}

/* A few cached rows in a group may have been hidden since. A list that lacks them is wrong. */
static double surprise_at(const struct conditions *study, struct row_counts group,
                          struct row_counts all) {
    const double few = study->is_for_lists ? 0 : fmax(OUTLIERS, all.cached / 100);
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
static double surprise_at_variety(const struct trait *trait, struct row_counts all) {
    const double share = all.cached / (all.cached + all.others);
    double missing = 0, variance = 1, covariance = 0;
    FOR_EACH (at, trait->values, trait->value_count) {
        const double rows = (double)(at->cached + at->others), unseen = pow(1 - share, rows);
        missing += (at->cached == 0) - unseen;
        variance += unseen * (1 - unseen);
        covariance += rows * share * unseen;
    }
    variance -= covariance * covariance / (all.cached * (1 - share));
    return missing > 0 ? missing * missing / fmax(variance, 1) / 2 : 0;
}

/* Among many values, such as tenants, no one need be missed by itself, though together they are. */
static void try_values(const struct conditions *study, struct gap gap, struct gap *best) {
    const struct row_counts all = count_rows(study, gap.trait, &gap.scope);
    double once = 0, unseen = 0;
    for (gap.value = 0; gap.value < gap.trait->value_count; gap.value++) {
        const struct trait_value *value = &gap.trait->values[gap.value];
        const struct row_counts group = {(double)value->cached, (double)value->others};
        once += value->cached == 1;
        unseen += value->cached == 0 ? group.others : 0;
        gap.surprise = surprise_at(study, group, all);
        consider(best, gap);
    }
    const bool are_outliers = !study->is_for_lists && once <= all.cached / 30;
    if (all.cached == 0 || unseen == 0 ||
        !(study->reads_all_rows || are_outliers || study->is_for_lists))
        return;
    gap.kind = GAP_UNSEEN;
    gap.value = are_outliers;
    /* The half lets a bound or one value win where it explains as much. */
    gap.surprise = fmin(surprise_at_variety(gap.trait, all),
                        surprise_at(study, (struct row_counts){0, unseen}, all) / 2);
    consider(best, gap);
}

static bool is_beyond(const struct trait_value *value, const struct trait_value *bound,
                      bool is_below) {
    return is_below ? value->number < bound->number : value->number > bound->number;
}

/* The lowest or highest cached value within `last`, or NULL. The trait has just been counted. */
static const struct trait_value *next_bound(const struct trait *trait,
                                            const struct trait_value *last, bool is_below) {
    const struct trait_value *bound = NULL;
    FOR_EACH (at, trait->values, trait->value_count)
        if (at->cached > 0 && isfinite(at->number) &&
            (last == NULL || is_beyond(last, at, is_below)) &&
            (bound == NULL || is_beyond(at, bound, is_below)))
            bound = at;
    return bound;
}

static void try_bounds(const struct conditions *study, struct gap gap, struct gap *best) {
    const struct row_counts all = count_rows(study, gap.trait, &gap.scope);
    for (gap.kind = GAP_BELOW; gap.kind <= GAP_ABOVE; gap.kind++) {
        const bool is_below = gap.kind == GAP_BELOW;
        const struct trait_value *bound = NULL;
        for (int i = 0; i <= OUTLIERS && (bound = next_bound(gap.trait, bound, is_below)) != NULL;
             i++) {
            struct row_counts group = {0};
            FOR_EACH (value, gap.trait->values, gap.trait->value_count)
                if (is_beyond(value, bound, is_below)) {
                    group.cached += (double)value->cached;
                    group.others += (double)value->others;
                }
            gap.value = (uint32_t)(bound - gap.trait->values);
            gap.surprise = surprise_at(study, group, all);
            consider(best, gap);
        }
    }
}

/* A cache often holds the newest rows, and a list lacks those that were added since. So this keeps
 * the rows that are as old as the cached ones, by their serial ids. Returns how many. */
static size_t keep_peers(const struct conditions *study, struct gap_row *rows, size_t count) {
    struct trait *id = NULL;
    FOR_EACH (trait, study->traits, study->trait_count)
        id = id == NULL && trait->is_serial ? trait : id;
    if (id == NULL)
        return count;
    count_rows(study, id, &(struct row_scope){.rows = rows, .count = count});
    const struct trait_value *first = NULL, *last = NULL;
    for (int i = 0; i <= (study->is_for_lists ? 0 : OUTLIERS); i++) {
        first = next_bound(id, first, true);
        last = next_bound(id, last, false);
        if (first == NULL || last == NULL)
            return 0;
    }
    size_t kept = 0;
    FOR_EACH (row, rows, count) {
        const struct trait_value *value = &id->values[value_in(study, row, id)];
        if (!is_beyond(value, last, false) &&
            (study->is_for_lists || !is_beyond(value, first, true)))
            rows[kept++] = *row;
    }
    return kept;
}

static bool is_in_scope(const struct conditions *study, const struct row_scope *scope,
                        const struct gap_row *row) {
    return scope->trait == NULL || value_in(study, row, scope->trait) == scope->value;
}

/* Copies the scope's rows to its `rows`, which has room for all. */
static void fill_scope(const struct conditions *study, struct row_scope *scope) {
    scope->count = 0;
    FOR_EACH (row, study->rows, study->row_count)
        if (is_in_scope(study, scope, row))
            scope->rows[scope->count++] = *row;
}

/* A list's own key is no reason for the rows that it lacks. */
static bool can_group(const struct trait *trait) {
    return trait->value_count > 1 && !trait->names_list;
}

static void try_scope(const struct conditions *study, struct row_scope scope, struct gap *best) {
    fill_scope(study, &scope);
    if (scope.trait != NULL && scope.count == study->row_count)
        return;
    FOR_EACH (trait, study->traits, study->trait_count)
        if (can_group(trait))
            try_values(study, (struct gap){scope, .trait = trait}, best);
    scope.count = keep_peers(study, scope.rows, scope.count);
    FOR_EACH (trait, study->traits, study->trait_count)
        if (trait->is_amount)
            try_bounds(study, (struct gap){scope, .trait = trait}, best);
}

static struct gap find_widest(const struct conditions *study, struct gap_row *room) {
    struct gap best = {0};
    try_scope(study, (struct row_scope){.rows = room}, &best);
    if (best.surprise > 0) /* one column is the plainer reason */
        return best;
    FOR_EACH (trait, study->traits, study->trait_count)
        if (can_group(trait) && trait->value_count <= FEW_VALUES)
            for (uint32_t value = 0; value < trait->value_count; value++)
                try_scope(study, (struct row_scope){trait, value, .rows = room}, &best);
    return best;
}

static bool is_in_gap(const struct gap *gap, uint32_t index) {
    const struct trait_value *values = gap->trait->values;
    if (gap->kind == GAP_UNSEEN)
        return values[index].cached <= gap->value;
    return gap->kind == GAP_VALUE
               ? index == gap->value
               : is_beyond(&values[index], &values[gap->value], gap->kind == GAP_BELOW);
}

/* Each of these is NULL if a plan cannot hold the values. */
static const char *value_condition(const struct trait *trait, uint32_t index, struct arena *arena) {
    const char *text = trait->values[index].text.data;
    if (text == NULL)
        return arena_printf(arena, "%s IS NULL", trait->scale > 0 ? trait->sql : trait->name);
    if (trait->if_true != NULL)
        return strcmp(text, "true") == 0 ? trait->if_true : trait->if_false;
    return trait->is_secret || text_is_secret(slice_of(text))
               ? NULL
               : trait_comparison(trait, &(struct names){&text, 1}, false, arena);
}

static const char *seen_condition(const struct gap *gap, struct arena *arena) {
    struct names texts = {0}, tests = {0};
    for (uint32_t i = 0; i < gap->trait->value_count; i++) {
        if (is_in_gap(gap, i))
            continue;
        const char *test = value_condition(gap->trait, i, arena);
        if (tests.count == MOST_LISTED || test == NULL)
            return NULL;
        names_add(&tests, test, arena);
        names_add(&texts, gap->trait->values[i].text.data, arena);
    }
    return gap->trait->if_true != NULL
               ? arena_printf(arena, "(%s)", names_joined(&tests, " OR ", arena))
               : trait_comparison(gap->trait, &texts, texts.count < tests.count, arena);
}

static const char *gap_condition(const struct gap *gap, struct arena *arena) {
    const struct trait *trait = gap->trait;
    const char *scope =
        gap->scope.trait != NULL ? value_condition(gap->scope.trait, gap->scope.value, arena) : "";
    const char *own =
        gap->kind == GAP_UNSEEN ? seen_condition(gap, arena)
        : gap->kind == GAP_VALUE
            ? value_condition(trait, gap->value, arena)
            : arena_printf(
                  arena, "%s %c %s", trait->name, gap->kind == GAP_BELOW ? '<' : '>',
                  sql_literal(trait->values[gap->value].text.data, trait->column->type, arena));
    if (scope == NULL || own == NULL)
        return NULL;
    if (gap->kind == GAP_UNSEEN)
        return scope[0] != '\0' ? arena_printf(arena, "((%s) IS NOT TRUE OR %s)", scope, own) : own;
    return arena_printf(arena, "(%s%s%s) IS NOT TRUE", scope, scope[0] != '\0' ? " AND " : "", own);
}

const char *gaps_close(struct conditions *study) {
    if (study->is_for_lists)
        study->row_count = keep_peers(study, study->rows, study->row_count);
    struct gap_row *room = arena_allocate(&study->arena, study->row_count + 1, sizeof *room);
    for (size_t closed = 0;; closed++) {
        struct gap gap = find_widest(study, room);
        if (gap.trait == NULL)
            return NULL;
        fill_scope(study, &gap.scope);
        count_rows(study, gap.trait, &gap.scope);
        const char *condition = closed < MOST_GAPS ? gap_condition(&gap, &study->arena) : NULL;
        if (condition == NULL)
            return gap.trait->column->name;
        names_printf(study->found, study->kept, "%s", condition);
        size_t kept = 0;
        FOR_EACH (row, study->rows, study->row_count)
            if (!is_in_scope(study, &gap.scope, row) ||
                !is_in_gap(&gap, value_in(study, row, gap.trait)))
                study->rows[kept++] = *row;
        study->row_count = kept;
    }
}
