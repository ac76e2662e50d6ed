/* Which drivers' types go with a rule's framework and format. */
#pragma once

#include "value/rule.h"

/* The formats that can hold these types under the rule's framework: ONE_OF each. */
unsigned value_formats_for(const struct value_rule *rule, enum driver_id types);
/* value.types where the plan leaves it out. */
enum driver_id value_default_types(const struct value_rule *rule);
