#include "target.h"

#include "value/codec.h"

#include <locale.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv) { // NOLINT(readability-non-const-parameter)
    (void)argc;
    (void)argv;
    must(setlocale(LC_CTYPE, "C.UTF-8"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_one((struct slice){(const char *)data, size});
    return 0;
}

char *exact_text(struct slice bytes) {
    return must(strndup(bytes.data, bytes.length));
}

void fuzz_stored_value(enum value_format format, struct slice input) {
    for (enum framework_id id = NO_FRAMEWORK; frameworks[id] != NULL; id++) {
        if (((ONE_OF(frameworks[id]->format) | frameworks[id]->other_formats) & ONE_OF(format)) ==
            0)
            continue;
        const struct value_rule rule = {.format = format, .cache.framework = id};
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
