/* The input is a stored value: MessagePack, bare or as go-redis/cache wraps and compresses it. */
#include "target.h"

#include "value/codec.h"

static void decode(struct slice input, enum framework_id framework) {
    const struct value_rule rule = {.format = FORMAT_MSGPACK, .cache.framework = framework};
    struct arena arena = {0};
    struct buffer shown = {0};
    struct datum datum;
    if (value_read(&rule, input, &arena, &datum))
        datum_show(&shown, &datum);
    buffer_free(&shown);
    arena_free(&arena);
}

void fuzz_one(struct slice input) {
    decode(input, FRAMEWORK_NONE);
    decode(input, FRAMEWORK_GO_REDIS_CACHE);
}
