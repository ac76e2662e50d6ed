/* The input is a template, a line break, and a key to take apart. */
#include "target.h"

#include "key/template.h"

static void check_match_renders_back(const struct template *tpl, struct slice key) {
    struct slice pieces[TEMPLATE_MAX_NAMES], values[TEMPLATE_MAX_NAMES];
    if (template_match(tpl, key, pieces) != MATCH_ONE)
        return;
    struct buffer scratch = {0}, rendered = {0};
    if (key_recover_cells(tpl, pieces, values, &scratch) == RECOVERED) {
        key_name(tpl, values, &rendered);
        assert(slice_equal(buffer_slice(&rendered), key));
    } else {
        assert(tpl->has_filters);
    }
    buffer_free(&scratch);
    buffer_free(&rendered);
}

static void check_rendered_key_matches(const struct template *tpl) {
    struct slice values[TEMPLATE_MAX_NAMES];
    for (size_t i = 0; i < tpl->name_count; i++)
        values[i] = slice_of(tpl->names[i]);
    struct buffer key = {0};
    key_name(tpl, values, &key);
    const enum template_match match = template_match(tpl, buffer_slice(&key), values);
    assert(match != MATCH_NONE);
    buffer_free(&key);
}

void fuzz_one(struct slice input) {
    char *text = exact_text(slice_split(&input, '\n'));
    struct arena arena = {0};
    struct template tpl;
    struct error err = {0};
    if (template_parse(&tpl, text, &arena, &err)) {
        check_match_renders_back(&tpl, input);
        check_rendered_key_matches(&tpl);
    } else {
        assert(err.kind == ERROR_PLAN);
    }
    arena_free(&arena);
    free(text);
}
