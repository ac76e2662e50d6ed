#include "item/item.h"

#include "base/random.h"
#include "unit.h"

static void assert_same(struct item got, struct item wanted) {
    assert_int_equal(got.kind, wanted.kind);
    assert_int_equal(got.any, wanted.any);
    assert_int_equal(got.words, wanted.words);
    assert_true(slice_equal(got.key, wanted.key));
    assert_true(slice_equal(got.parts, wanted.parts));
    assert_true(slice_equal(got.value, wanted.value));
}

TEST(an_item_comes_back_whole) {
    char text[300];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)(UINT8_MAX - i % 251);
    const struct item items[] = {
        {ITEM_ENTRY, .key = {text, 0}},
        {ITEM_ENTRY, .key = {text, 255}, .parts = {text + 1, 255}},
        {ITEM_ENTRY, .key = {text, 256}, .parts = {text + 1, 1}},
        {ITEM_ENTRY, .key = {text, 1}, .parts = {text + 1, 256}},
        {ITEM_ENTRY, .any = UINT64_MAX, .key = {text, 1}},
        {ITEM_ENTRY, .words = 1, .key = {text, 1}},
        {ITEM_ENTRY, .key = {text, 1}, .value = {text + 2, 3}},
        {ITEM_MISSING, .key = {text, 1}, .parts = {text + 1, 2}},
    };
    struct page page = {0};
    struct spool spool = {0};
    struct error err;
    for (size_t i = 0; i < LENGTH(items); i++) {
        page_add(&page, &items[i]);
        assert_true(item_store(&spool, &items[i], &err));
    }
    uint64_t offset = 0;
    for (size_t i = 0; i < LENGTH(items); i++) {
        struct item loaded;
        assert_true(item_load(&spool, &offset, &loaded, &err));
        assert_same(loaded, items[i]);
        assert_same(page_item(&page, i), items[i]);
    }
    page_free(&page);
    spool_free(&spool);
}

TEST(a_page_sorts_numbers_of_any_width) {
    struct random random = {1};
    struct page page = {0};
    struct buffer parts = {0};
    for (unsigned bits = 1; bits < 64; bits++) {
        uint64_t sum = 0, last = 0;
        page_clear(&page);
        for (size_t i = 0; i < 200; i++) {
            const uint64_t number = random_below(&random, (uint64_t)1 << bits);
            sum += number;
            parts.length = 0;
            buffer_add_number(&parts, number);
            buffer_add_char(&parts, '\0');
            page_add(&page, &(struct item){ITEM_ENTRY, .parts = buffer_slice(&parts)});
        }
        page_sort(&page, true);
        for (size_t i = 0; i < page.count; i++) {
            const uint64_t number = strtoull(page_item(&page, i).parts.data, NULL, 10);
            assert_true(number >= last);
            last = number;
            sum -= number;
        }
        assert_int_equal(sum, 0);
    }
    buffer_free(&parts);
    page_free(&page);
}

RUN_TESTS(CASE(an_item_comes_back_whole), CASE(a_page_sorts_numbers_of_any_width))
