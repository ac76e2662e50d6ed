/* The input is a stored value, read as JSON and as an entry of Keyv. */
#include "target.h"

#include "../unit/value/frameworks.h"
#include "value/codec.h"
#include "value/driver.h"

static void check_reads_back(const struct value_rule *rule, struct slice input) {
    struct arena arena = {0};
    struct buffer written = {0}, shown = {0}, shown_again = {0};
    struct datum datum, again;
    if (value_read(rule, input, &arena, &datum)) {
        const bool ok = value_write(rule, &datum, &written, &(struct error){0}) &&
                        value_read(rule, buffer_slice(&written), &arena, &again);
        assert(ok);
        datum_show(&shown, &datum);
        datum_show(&shown_again, &again);
        assert(slice_equal(buffer_slice(&shown), buffer_slice(&shown_again)));
        cell_read((struct cell_rule){.read = drivers[DRIVER_NODE_PG]->readers[CELL_JSON]}, input,
                  &arena, &(struct error){0});
    }
    buffer_free(&written);
    buffer_free(&shown);
    buffer_free(&shown_again);
    arena_free(&arena);
}

void fuzz_one(struct slice input) {
    check_reads_back(&(struct value_rule){.format = FORMAT_JSON}, input);
    check_reads_back(
        &(struct value_rule){.format = FORMAT_JSON, .cache.framework = (unsigned)FRAMEWORK_KEYV},
        input);
}
