#include "plan/validate.h"

#include "sql/lexer.h"

enum { LONGEST_NAME = 63 };

void check_follow(const struct reader *reader) {
    const struct follow_rule *rule = &reader->plan->follow;
    const struct plan_node *node = node_get(reader->root, "follow");
    if (strlen(rule->publication) > LONGEST_NAME)
        complain(reader, node_get(node, "publication"),
                 "follow.publication: PostgreSQL's names have at most %d bytes", LONGEST_NAME);
    if (rule->slot != NULL &&
        (strlen(rule->slot) > LONGEST_NAME ||
         rule->slot[strspn(rule->slot, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0'))
        complain(reader, node_get(node, "slot"),
                 "follow.slot: a slot's name has at most %d lower-case letters, digits and _",
                 LONGEST_NAME);
}

void check_watch(const struct reader *reader, struct watch_rules *rules, const struct template *key,
                 const struct plan_node *node) {
    if (node == NULL)
        return;
    if (rules->count == 0)
        complain(reader, node,
                 "watch is empty; name a table, or leave watch out for the usual ones");
    for (size_t i = 0; i < rules->count; i++) {
        struct watch_rule *rule = &rules->at[i];
        const struct plan_node *query = node_get(node->children[i], "query");
        rule->place = reader_place(reader, node->children[i]);
        check_sql(reader, query, 0, NULL);
        if (rule->columns != NULL)
            check_column_map(reader, rule->columns, key, "watch.columns");
        if (query == NULL)
            continue;
        if (rule->columns != NULL)
            complain(reader, query, "watch.columns and watch.query exclude each other");
        else if (key != NULL && key->name_count == 0)
            complain(reader, query,
                     "watch.query has nothing to give, since the key has no placeholder; name the "
                     "table alone");
        else if (sql_scan(query->text).parameters == 0)
            complain(reader, query,
                     "watch.query gets the changed rows' primary keys as an array; write WHERE "
                     "brand_id = ANY($1)");
    }
}
