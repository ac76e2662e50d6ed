#include "key/clashes.h"

#include "unit.h"

static struct arena arena;
static struct template templates[2];
static struct key_form forms[2];
static struct clashes clashes;
static struct buffer reason;

static void open_tiers(const char *first, uint64_t copies, const char *second) {
    const char *texts[] = {first, second};
    for (size_t i = 0; i < 2; i++) {
        assert_true(template_parse(&templates[i], texts[i], &arena, &(struct error){0}));
        forms[i] = (struct key_form){.key = &templates[i], .copies = i == 0 ? copies : 0};
    }
    clashes_close(&clashes);
    clashes_open(&clashes, forms, 2);
}

static enum clash note(size_t tier, const char *first, const char *second) {
    const struct slice cells[TEMPLATE_MAX_NAMES] = {slice_of(first), slice_of(second)};
    struct buffer key = {0};
    key_name(&templates[tier], cells, &key);
    reason.length = 0;
    const enum clash clash =
        clashes_note(&clashes, &forms[tier], cells, buffer_slice(&key), &reason);
    buffer_free(&key);
    return clash;
}

TEST(a_separator_in_a_cell_can_clash) {
    open_tiers("c:{a}:{b}", 0, "p:{id}");
    assert_true(forms[0].may_clash);
    assert_false(forms[1].may_clash);
    assert_int_equal(note(0, "x:y", "z"), CLASH_NONE);
    assert_int_equal(note(0, "x:y", "z"), CLASH_NONE);
    assert_int_equal(note(0, "x", "y:z"), CLASH_CERTAIN);
    assert_slice(buffer_slice(&reason),
                 "two rows give the key \"c:x:y:z\": c:{a}:{b} with a = \"x:y\", b = \"z\"; and "
                 "c:{a}:{b} with a = \"x\", b = \"y:z\"");
}

TEST(a_copy_can_clash_with_another_tier) {
    open_tiers("p:{id}", 2, "p:{id}:{page}");
    assert_int_equal(note(0, "7", ""), CLASH_NONE);
    assert_int_equal(note(1, "7", "3"), CLASH_NONE);
    assert_int_equal(note(1, "7", "2"), CLASH_CERTAIN);
}

TEST(two_templates_may_mean_one_row) {
    open_tiers("cart:acme:{id}", 0, "cart:{tenant}:{id}");
    assert_int_equal(note(0, "7", ""), CLASH_NONE);
    assert_int_equal(note(1, "other", "7"), CLASH_NONE);
    assert_int_equal(note(1, "acme", "7"), CLASH_POSSIBLE);
}

TEST(a_filter_can_hide_the_separator) {
    open_tiers("c:{a|urlencode}:{b|md5}", 0, "d:{a|lower}:{b}");
    assert_int_equal(note(0, "x:y", "z"), CLASH_NONE);
    assert_int_equal(note(0, "x", "y:z"), CLASH_NONE);
    assert_int_equal(note(1, "X:y", "z"), CLASH_NONE);
    assert_int_equal(note(1, "x:Y", "z"), CLASH_NONE); /* that is for clashes_note_case */
    assert_int_equal(note(1, "x", "y:z"), CLASH_CERTAIN);
}

TEST(lower_can_make_two_rows_one) {
    open_tiers("u:{a|lower}", 0, "p:{id}");
    const char *const rows[] = {"Bob", "Bob", "bob"};
    for (size_t i = 0; i < LENGTH(rows); i++)
        assert_int_equal(clashes_note_case(&clashes, &templates[0], SLICES(slice_of(rows[i])),
                                           LITERAL("u:bob"), &reason),
                         i == 2);
}

RUN_TESTS(CASE(a_filter_can_hide_the_separator), CASE(lower_can_make_two_rows_one),
          CASE(a_separator_in_a_cell_can_clash), CASE(a_copy_can_clash_with_another_tier),
          CASE(two_templates_may_mean_one_row))
