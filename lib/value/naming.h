#pragma once

#include "base/bytes.h"
#include "value/rule.h"

/* A column's name under value.names: unit_price is unitPrice in camelCase, and UnitPrice in
 * PascalCase. Leading and trailing underscores stay, as in _id. */
struct slice naming_apply(enum naming naming, const char *column, struct arena *arena);
