#include "plan/validate.h"

#include <math.h>

static bool check_shape(const struct template *shape, const struct template *key,
                        struct error *err) {
    if (shape->has_filters)
        return failure(err, ERROR_PLAN, "a placeholder takes no filter here");
    if (shape->use_count > shape->name_count)
        return failure(err, ERROR_PLAN, "a placeholder stands twice");
    for (size_t i = 1; i < shape->use_count; i++)
        if (shape->literals[i].length == 0)
            return failure(err, ERROR_PLAN, "two placeholders need some text between them");
    for (size_t i = 0; i < key->name_count; i++)
        if (!template_has_name(shape, key->names[i]))
            return failure(err, ERROR_PLAN, "it lacks {%s}, which the key %s needs", key->names[i],
                           key->text);
    return true;
}

static void check_pattern(const struct reader *reader, const struct tier *tier,
                          const struct plan_node *node) {
    const struct hot_keys *rule = &tier->hot_keys;
    struct template shape;
    struct error err;
    if (!template_parse(&shape, rule->pattern, &reader->plan->arena, &err) ||
        !check_shape(&shape, &tier->key, &err))
        complain(reader, node_get(node, "pattern"), "hot_keys.pattern: %s", err.message);
    else if (hot_keys_rank_by_count(rule) && rule->from == NULL &&
             !template_has_name(&shape, rule->rank_by))
        complain(reader, node_get(node, "rank_by"),
                 "hot_keys.rank_by: the pattern has no {%s}; to rank by a column, also name the "
                 "pattern's column in from",
                 rule->rank_by);
    if (rule->columns != NULL)
        complain(reader, rule->columns,
                 "hot_keys.columns and hot_keys.pattern exclude each other; from names the column "
                 "that pattern looks at");
}

void check_hot_keys(const struct reader *reader, struct tier *tier, const struct plan_node *node) {
    static const char *const for_files[] = {"pattern", "from",        "columns", "rank_by",
                                            "top",     "max_skipped", "encoding"};
    struct hot_keys *rule = &tier->hot_keys;
    for (size_t i = 0; node_get(node, "query") != NULL && i < LENGTH(for_files); i++)
        if (node_get(node, for_files[i]) != NULL)
            complain(reader, node_get(node, for_files[i]),
                     "hot_keys.%s is for a file; a query selects and orders its own rows",
                     for_files[i]);
    if (rule->file == NULL || tier->key.name_count == 0)
        return;
    const size_t known_problems = reader->problems->total;
    if (rule->pattern != NULL)
        check_pattern(reader, tier, node);
    else if (rule->from != NULL)
        complain(
            reader, node_get(node, "from"),
            "hot_keys.from needs a pattern; to take a column as it is, write columns: {%s: %s}",
            tier->key.names[0], rule->from);
    if (rule->columns != NULL)
        check_column_map(reader, rule->columns, &tier->key, "hot_keys.columns");
    if (rule->pattern != NULL && node_get(node, "max_skipped") == NULL)
        rule->max_skipped = (struct amount){.value = INFINITY};
    rule->is_faulty = reader->problems->total > known_problems;
}
