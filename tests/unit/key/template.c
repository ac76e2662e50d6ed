#include "key/template.h"

#include "unit.h"

static struct arena arena;
static struct error err;

static struct template parsed(const char *text) {
    struct template tpl;
    assert_true(template_parse(&tpl, text, &arena, &err));
    return tpl;
}

static void expect_key(struct template tpl, const struct slice *values, const char *expected) {
    struct buffer key = {0};
    key_name(&tpl, values, &key);
    assert_slice(buffer_slice(&key), expected);
    buffer_free(&key);
}

static enum template_match match(const char *text, const char *key, struct slice *values) {
    const struct template tpl = parsed(text);
    return template_match(&tpl, slice_of(key), values);
}

TEST(values_fill_the_placeholders) {
    const struct slice values[] = {LITERAL("42"), LITERAL("de")};
    expect_key(parsed("settings"), values, "settings");
    expect_key(parsed("product:{id}"), values, "product:42");
    expect_key(parsed("cart:{{{id}}}:items"), values, "cart:{42}:items");
    expect_key(parsed("{{id}}"), values, "{id}");
    expect_key(parsed("{id}:{lang}:{ id }"), values, "42:de:42");
    assert_int_equal(parsed("{id}:{lang}:{ id }").name_count, 2);
}

TEST(faults_are_named) {
    const char *const cases[][2] = {
        {"", "a key template has 1 to 1024 bytes"},
        {"a:{id", "\"a:{id\" has an unmatched {"},
        {"a:id}", "\"a:id}\" has an unmatched }"},
        {"a:{}", "{} names no column"},
        {"a:{|md5}", "{|md5} names no column"},
        {"{a|md5|md5|md5|md5|md5}", "a placeholder takes at most 4 filters"},
        {"a:{id}\n", "the key ends with a line break"},
        {"{a}{b}{c}{d}{e}{f}{g}{h}{i}", "a key takes at most 8 columns, in at most 16 places"},
        {"{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}{a}",
         "a key takes at most 8 columns, in at most 16 places"},
    };
    struct template tpl;
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(template_parse(&tpl, cases[i][0], &arena, &err), err, cases[i][1]);
}

TEST(whole_keys_come_apart) {
    struct slice values[TEMPLATE_MAX_NAMES] = {0};
    assert_int_equal(match("p:{id}", "p:a:b", values), MATCH_ONE);
    assert_slice(values[0], "a:b");
    assert_int_equal(match("p:{id}:{lang}", "p:42:de", values), MATCH_ONE);
    assert_slice(values[0], "42");
    assert_slice(values[1], "de");
    assert_int_equal(match("{id}:{id}", "a:b:a:b", values), MATCH_ONE);
    assert_slice(values[0], "a:b");
    assert_int_equal(match("p:{id}:{lang}", "p:4:2:de", values), MATCH_SEVERAL);
    assert_int_equal(match("{id}:{id}", "1:2", values), MATCH_NONE);
    assert_int_equal(match("p:{id}", "p:", values), MATCH_NONE);
    assert_int_equal(match("p:{id}:x", "p:42:y", values), MATCH_NONE);
}

TEST(filters_apply_from_left_to_right) {
    const char *const cases[][3] = {
        {"{a|md5}", "abc", "900150983cd24fb0d6963f7d28e17f72"},
        {"{a | lower | md5}", "AbC", "900150983cd24fb0d6963f7d28e17f72"},
        {"{a|md5}", "", "d41d8cd98f00b204e9800998ecf8427e"},
        {"{a|sha1}", "abc", "a9993e364706816aba3e25717850c26c9cd0d89d"},
        {"{a|sha256}", "abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"{a|lower}", "ÄȺΩß\xff\xc3", "äⱥωß\xff\xc3"},
        {"{a|lower}", "İΟΣ", "iοσ"},
        {"{a|urlencode}", "a-._~ +/*é", "a-._~%20%2B%2F%2A%C3%A9"},
        {"{a|lower|urlencode}:{a|urlencode|lower}:{a}", "A/", "a%2F:a%2f:A/"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        expect_key(parsed(cases[i][0]), SLICES(slice_of(cases[i][1])), cases[i][2]);
}

TEST(a_bar_without_a_filter_is_part_of_the_name) {
    assert_string_equal(parsed("{a|b}").names[0], "a|b");
    assert_string_equal(parsed("{a|md5|b|lower}").names[0], "a|md5|b");
    assert_string_equal(parsed("{md5}").names[0], "md5");
}

TEST(filters_narrow_the_readings_of_a_key) {
    struct slice pieces[TEMPLATE_MAX_NAMES];
    assert_int_equal(match("{a|urlencode}:{b}", "x%3A:y:z", pieces), MATCH_ONE);
    assert_slice(pieces[1], "y:z");
    assert_int_equal(match("{a|md5}{b}", "900150983cd24fb0d6963f7d28e17f7212", pieces), MATCH_ONE);
    assert_slice(pieces[1], "12");
    assert_int_equal(match("p:{a|md5}", "p:9001", pieces), MATCH_NONE);
}

TEST(braces_in_a_prefix_are_literal) {
    struct template tpl = parsed("p:{id}");
    template_add_prefix(&tpl, LITERAL("{shop}:"), &arena);
    expect_key(tpl, SLICES(LITERAL("7")), "{shop}:p:7");
    expect_key(parsed(tpl.text), SLICES(LITERAL("7")), "{shop}:p:7");
    assert_string_equal(tpl.application_text, "p:{id}");
    assert_int_equal(tpl.prefix_length, 7);
}

TEST(a_hopeless_search_gives_up) {
    struct slice values[TEMPLATE_MAX_NAMES];
    assert_int_equal(match("{a}{b}{c}{d}{e}{f}{g}{h}!", show("%0180d", 0).text, values),
                     MATCH_SEVERAL);
}

TEST(a_lock_takes_the_values_of_its_key) {
    const struct template key = parsed("{id}:{lang}");
    struct template lock = parsed("lock:{lang}:{id}"), stranger = parsed("lock:{sku}");
    assert_true(template_share_names(&lock, &key, &err));
    expect_key(lock, SLICES(LITERAL("42"), LITERAL("de")), "lock:de:42");
    assert_refused(template_share_names(&stranger, &key, &err), err,
                   "it uses {sku}, but the tier's key does not");
}

TEST(parts_keep_empty_values) {
    struct buffer parts = {0};
    struct slice values[3];
    parts_join(SLICES(LITERAL("a"), LITERAL(""), LITERAL("b:c")), 3, &parts);
    assert_bytes(buffer_slice(&parts), LITERAL("a\0\0b:c\0"));
    parts_split(buffer_slice(&parts), 3, values);
    assert_slice(values[0], "a");
    assert_slice(values[1], "");
    assert_slice(values[2], "b:c");
    buffer_free(&parts);
}

RUN_TESTS(CASE(values_fill_the_placeholders), CASE(faults_are_named), CASE(whole_keys_come_apart),
          CASE(filters_apply_from_left_to_right), CASE(a_bar_without_a_filter_is_part_of_the_name),
          CASE(filters_narrow_the_readings_of_a_key), CASE(braces_in_a_prefix_are_literal),
          CASE(a_hopeless_search_gives_up), CASE(a_lock_takes_the_values_of_its_key),
          CASE(parts_keep_empty_values))
