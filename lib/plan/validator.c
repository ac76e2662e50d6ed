#include "plan/validate.h"

#include "sql/lexer.h"

const struct plan_node *child_or_self(const struct plan_node *node, const char *key) {
    const struct plan_node *child = node_get(node, key);
    return child != NULL ? child : node;
}

const struct plan_node *inherited(const struct reader *reader, const struct plan_node *tier,
                                  const char *section, const char *field) {
    const struct plan_node *own = node_get(node_get(tier, section), field);
    return own != NULL ? own : node_get(node_get(reader->root, section), field);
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
                     show_quoted(slice_of(name->text)).text, key->text);
        else if (column->kind != NODE_SCALAR || column->text[0] == '\0')
            complain(reader, column, "%s: {%s} needs a column's name", field, name->text);
    }
}
