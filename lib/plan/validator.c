#include "plan/validator.h"

#include <stdarg.h>
#include <stdio.h>

void complain(const struct validator *validator, const struct plan_node *node, const char *format,
              ...) {
    struct error err = {.kind = ERROR_PLAN};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.message, sizeof err.message, format, arguments);
    va_end(arguments);
    problems_add(validator->reader->problems, reader_place(validator->reader, node), &err);
}

const struct plan_node *child_or_self(const struct plan_node *node, const char *key) {
    const struct plan_node *child = node_get(node, key);
    return child != NULL ? child : node;
}

const struct plan_node *inherited(const struct validator *validator, const struct plan_node *tier,
                                  const char *section, const char *field) {
    const struct plan_node *own = node_get(node_get(tier, section), field);
    return own != NULL ? own : node_get(node_get(validator->root, section), field);
}
