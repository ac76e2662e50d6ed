#include "plan/validate.h"

#include "protocol/sql_lexer.h"
#include "protocol/url.h"

static const struct plan_node *node_at(const struct plan_node *node, const char *path) {
    const char *dot = strchr(path, '.');
    return dot == NULL
               ? node_get(node, path)
               : node_at(node_get(node, show("%.*s", (int)(dot - path), path).text), dot + 1);
}

const struct plan_node *field_of(const struct tier *tier, const char *path) {
    return node_at(tier->node, path);
}

const struct plan_node *field_or_tier(const struct tier *tier, const char *path) {
    return field_of(tier, path) != NULL ? field_of(tier, path) : tier->node;
}

const struct plan_node *inherited(const struct reader *reader, const struct tier *tier,
                                  const char *path) {
    return field_of(tier, path) != NULL ? field_of(tier, path) : node_at(reader->root, path);
}

void check_sql(const struct reader *reader, const struct plan_node *node, size_t parameters,
               const char *advice) {
    if (node == NULL || node->kind != NODE_SCALAR)
        return;
    const struct sql_shape shape = sql_scan(node->text);
    if (shape.length == 0)
        complain(reader, node, "the query is empty");
    else if (shape.has_second_statement)
        complain(reader, node, "the query has more than one statement");
    else if (shape.ends_in_comment && node->style == STYLE_FOLDED)
        complain(reader, node,
                 "YAML joined the query's lines, so its -- comment swallows the rest; write the "
                 "query after |");
    else if (shape.parameters != parameters && advice != NULL)
        complain(reader, node, "the query takes %s, but %s",
                 show_counted(shape.parameters, "parameter").text, advice);
}

void check_column_map(const struct reader *reader, const struct plan_node *map,
                      const struct template *key, const char *field) {
    for (size_t i = 0; i < map->count; i += 2) {
        const struct plan_node *name = map->children[i], *column = map->children[i + 1];
        if (key != NULL && !template_has_name(key, name->text))
            complain(reader, name, "%s: %s is no placeholder of the key %s", field,
                     in_quotes(name->text).text, key->text);
        else if (column->kind != NODE_SCALAR || column->text[0] == '\0')
            complain(reader, column, "%s: {%s} needs a column's name", field, name->text);
    }
}

bool check_server(const struct reader *reader, const struct setting *text,
                  const struct plan_node *tls, const char *name, const char *field) {
    struct redis_url url = {.tls = true};
    struct error err;
    if (text->text != NULL && !redis_url_parse(&url, text->text, &reader->plan->arena, &err)) {
        error_prefix(&err, "%s.%s", name, field);
        problems_add(reader->problems, text->place, &err);
        url.tls = true;
    }
    if (node_get(tls, "key_file") != NULL && node_get(tls, "cert_file") == NULL)
        complain(reader, tls, "%s.tls.key_file needs %s.tls.cert_file", name, name);
    return url.tls;
}

enum { LONGEST_NAME = 63 };

static void check_follow(const struct reader *reader) {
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

static void check_rollout(const struct reader *reader, const struct plan_node *node) {
    const struct plan *plan = reader->plan;
    double keys = 0, traffic = 0;
    for (size_t i = 0; i < plan->rollout.count; i++) {
        const struct step *step = &plan->rollout.at[i];
        const char *fault = NULL;
        if (isnan(step->keys) == isnan(step->traffic))
            fault = "a step has one of keys and traffic";
        else if (step->keys <= keys || step->traffic <= traffic)
            fault = "percentages are cumulative, so each must be above the one before";

        else if (step_is_traffic(step) && keys < 100)
            fault = "traffic steps come after a key step of 100%";
        else if (step_is_traffic(step) && plan->hooks.traffic.count == 0)
            fault = "a traffic step needs hooks.traffic";
        if (fault != NULL) {
            complain(reader, node->children[i], "rollout: %s", fault);
            return;
        }
        keys = fmax(keys, step->keys);
        traffic = fmax(traffic, step->traffic);
    }
    if (keys < 100)
        complain(reader, node, "rollout: the last key step must be 100%%");
}

static void check_redis(const struct reader *reader) {
    const struct redis_rule *redis = &reader->plan->redis;
    const struct plan_node *sentinel = node_at(reader->root, "redis.sentinel");
    check_server(reader, &redis->url, node_at(reader->root, "redis.tls"), "redis", "url");
    if (sentinel != NULL && redis->proxy)
        complain(reader, sentinel, "redis.sentinel and redis.proxy exclude each other");
    if (sentinel != NULL && redis->sentinel.nodes.count == 0)
        complain(reader, sentinel, "redis.sentinel.nodes is empty");
}

static void check_blooms(const struct reader *reader, const struct plan_node *node) {
    const struct plan *plan = reader->plan;
    for (size_t i = 0; i < plan->blooms.count; i++) {
        check_sql(reader, node_get(node->children[i], "query"), 0, "a filter's query gets none");
        check_watch(reader, &plan->blooms.at[i].watch, NULL, node_get(node->children[i], "watch"));
        if (plan->redis.proxy && plan->blooms.at[i].backend == BLOOM_MODULE)
            complain(reader, node->children[i],
                     "backend: module needs commands that redis.proxy rules out; use bitmap");
        for (size_t j = 0; j < i; j++)
            if (strcmp(plan->blooms.at[i].key, plan->blooms.at[j].key) == 0)
                complain(reader, node->children[i], "two filters have the key %s",
                         plan->blooms.at[i].key);
    }
}

void plan_validate(const struct reader *reader) {
    static const struct step whole = {.keys = 100, .traffic = NAN, .min_hit_rate = NAN};
    struct plan *plan = reader->plan;
    const struct plan_node *root = reader->root;
    const bool sound = reader->problems->total == 0;
    const struct plan_node *tiers = node_get(root, "tiers"), *rollout = node_get(root, "rollout");
    for (size_t i = 0; i < plan->tiers.count; i++) {
        plan->tiers.at[i].node = tiers->children[i];
        check_tier(reader, &plan->tiers.at[i], sound);
    }
    if (rollout == NULL) {
        plan->rollout.at = &whole;
        plan->rollout.count = 1;
    }
    if (!sound)
        return;
    if (reader->needs_tiers && plan->tiers.count + plan->blooms.count == 0)
        complain(reader, tiers != NULL ? tiers : root, "the plan has no tiers");
    if (rollout != NULL)
        check_rollout(reader, rollout);
    check_redis(reader);
    check_follow(reader);
    check_blooms(reader, node_get(root, "blooms"));
}
