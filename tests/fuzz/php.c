/* The input is a stored value, read as PHP's serialize() alone and under each PHP framework. */
#include "target.h"

#include "value/codec.h"

void fuzz_one(struct slice input) {
    const enum framework_id readers[] = {FRAMEWORK_NONE, FRAMEWORK_LARAVEL, FRAMEWORK_SYMFONY};
    for (size_t i = 0; i < LENGTH(readers); i++) {
        const struct value_rule rule = {.format = FORMAT_PHP, .cache.framework = readers[i]};
        struct arena arena = {0};
        struct buffer shown = {0};
        struct datum datum;
        if (value_read(&rule, input, &arena, &datum))
            datum_show(&shown, &datum);
        buffer_free(&shown);
        arena_free(&arena);
    }
}
