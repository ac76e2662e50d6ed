#include "value/driver_choice.h"

#include "value/codec.h"
#include "value/driver.h"

unsigned value_formats_for(const struct value_rule *rule, enum driver_id types) {
    const struct framework *framework = frameworks[rule->cache.framework];
    const bool is_fitted = framework->fits_types && types == framework->types;
    return drivers[types]->formats | (is_fitted ? framework->other_formats : 0);
}

enum driver_id value_default_types(const struct value_rule *rule) {
    const enum driver_id usual = frameworks[rule->cache.framework]->types;
    const bool suits = rule->cache.framework != NO_FRAMEWORK &&
                       (value_formats_for(rule, usual) & ONE_OF(rule->format)) != 0;
    return suits ? usual : codecs[rule->format].types;
}
