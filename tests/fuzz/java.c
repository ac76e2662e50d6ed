/* The input is a stored value, read as each of Spring's two serializers wrote it. */
#include "target.h"

#include "value/codec.h"

void fuzz_one(struct slice input) {
    const enum value_format formats[] = {FORMAT_JAVA, FORMAT_JSON};
    for (size_t i = 0; i < LENGTH(formats); i++) {
        const struct value_rule rule = {.format = formats[i], .cache.framework = FRAMEWORK_SPRING};
        struct arena arena = {0};
        struct buffer shown = {0};
        struct datum datum;
        if (value_read(&rule, input, &arena, &datum))
            datum_show(&shown, &datum);
        buffer_free(&shown);
        arena_free(&arena);
    }
}
