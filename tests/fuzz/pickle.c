/* The input is a stored value: a bare pickle, or what Django or Flask-Caching keeps. */
#include "target.h"

#include "value/codec.h"

void fuzz_one(struct slice input) {
    const enum framework_id readers[] = {FRAMEWORK_DJANGO, FRAMEWORK_FLASK};
    for (size_t i = 0; i < LENGTH(readers); i++) {
        const struct value_rule rule = {.format = FORMAT_PICKLE, .cache.framework = readers[i]};
        struct arena arena = {0};
        struct buffer shown = {0};
        struct datum datum;
        if (value_read(&rule, input, &arena, &datum)) {
            datum_show(&shown, &datum);
            assert(shown.length > 0);
        }
        buffer_free(&shown);
        arena_free(&arena);
    }
}
