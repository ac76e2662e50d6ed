#include "key/template.h"

#include "unit.h"

static struct arena arena;

static struct template parsed(const char *text) {
    struct template tpl;
    assert_true(template_parse(&tpl, text, &arena, &(struct error){0}));
    return tpl;
}

TEST(copies_are_numbered_from_one) {
    const struct template tpl = parsed("p:{id}");
    struct buffer key = {0}, name = {0};
    key_name(&tpl, SLICES(LITERAL("7")), &key);
    assert_slice(key_copy_name(buffer_slice(&key), 0, 0, &name), "p:7");
    assert_slice(key_copy_name(buffer_slice(&key), 1, 0, &name), "p:7:1");
    assert_slice(key_copy_name(buffer_slice(&key), 12, 11, &name), "p:7:12");
    buffer_free(&key);
    buffer_free(&name);
}

TEST(only_a_tier_with_copies_has_a_suffix) {
    const struct template tpl = parsed("p:{id}");
    struct slice id;
    assert_int_equal(key_name_pieces(&tpl, 12, LITERAL("p:7:12"), &id), MATCH_ONE);
    assert_slice(id, "7");
    assert_int_equal(key_name_pieces(&tpl, 0, LITERAL("p:7:12"), &id), MATCH_ONE);
    assert_slice(id, "7:12");
}

TEST(other_names_are_refused) {
    const struct template tpl = parsed("p:{id}");
    const char *names[] = {"",       "p",      "p:7",    "p:7:",  "p:7:0",
                           "p:7:01", "p:7:13", "p:7:1x", "q:7:1", "p:7:18446744073709551617"};
    struct slice id;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_int_equal(key_name_pieces(&tpl, 12, slice_of(names[i]), &id), MATCH_NONE);
}

RUN_TESTS(CASE(copies_are_numbered_from_one), CASE(only_a_tier_with_copies_has_a_suffix),
          CASE(other_names_are_refused))
