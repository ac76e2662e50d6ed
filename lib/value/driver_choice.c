#include "value/driver_choice.h"

#include "value/codec.h"
#include "value/driver.h"

/* Spring's JSON names each value's class, so it holds JDBC's types as plain JSON cannot.
 * Django fits psycopg's types to each of its formats. */
unsigned value_formats_for(const struct value_rule *rule, enum driver_id types) {
    if (rule->cache.framework == FRAMEWORK_DJANGO && types == DRIVER_PSYCOPG)
        return drivers[types]->formats | frameworks[FRAMEWORK_DJANGO]->other_formats;
    const bool is_typed = rule->cache.framework == FRAMEWORK_SPRING && types == DRIVER_JDBC;
    return drivers[types]->formats | (is_typed ? ONE_OF(FORMAT_JSON) : 0);
}

enum driver_id value_default_types(const struct value_rule *rule) {
    const enum driver_id usual = frameworks[rule->cache.framework]->types;
    const bool suits = rule->cache.framework != FRAMEWORK_NONE &&
                       (value_formats_for(rule, usual) & ONE_OF(rule->format)) != 0;
    return suits ? usual : codecs[rule->format].types;
}
