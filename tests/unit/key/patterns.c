#include "key/patterns.h"

#include "base/random.h"
#include "unit.h"

#include <inttypes.h>

static void add_numbers(void *into, void *from) {
    *(uint64_t *)into += *(uint64_t *)from;
}

static struct patterns patterns = {sizeof(uint64_t), .merge = add_numbers};
static struct random chance = {7};

static void add(struct shown key) {
    ++*(uint64_t *)patterns_add(&patterns, slice_of(key.text));
}

static struct shown token(const char *alphabet, size_t length) {
    struct shown made = {0};
    for (size_t i = 0; i < length; i++)
        made.text[i] = alphabet[random_below(&chance, strlen(alphabet))];
    return made;
}

#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define HEX(length) token("0123456789abcdef", length).text

static void assert_patterns(const char *expected) {
    struct arena arena = {0};
    struct buffer listed = {0};
    size_t count;
    const struct pattern *found = patterns_list(&patterns, &arena, &count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(*(uint64_t *)found[i].payload, found[i].count);
        buffer_printf(&listed, "%s=%" PRIu64 " ", found[i].glob.data, found[i].count);
    }
    assert_string_equal(buffer_text(&listed), expected);
    buffer_free(&listed);
    arena_free(&arena);
    patterns_free(&patterns, NULL);
}

TEST(ids_of_every_kind_become_stars) {
    for (int i = 0; i < 5000; i++) {
        add(show(":1:product:%d", i));
        add(show("cart:{%s-%s-%s-%s-%s}:items", HEX(8), HEX(4), HEX(4), HEX(4), HEX(12)));
        add(show("session:%s", token(LETTERS "ABCDEFGHIJKLM0123456789-_", 22).text));
        add(show("post-%s-%s", token(LETTERS, 6).text, token(LETTERS, 5).text));
        add(show("user:%s@example.com:cart", token(LETTERS, 8).text));
        add(show("views/page.%d.html/2026-01-%02d", i, i % 28));
    }
    assert_patterns(":1:product:*=5000 cart:{*}:items=5000 post-*=5000 session:*=5000 "
                    "user:*:cart=5000 views/page.*.html/*=5000 ");
}

TEST(names_stay_apart) {
    for (int i = 0; i < 100; i++) {
        add(show("user:%d:profile", i));
        add(show("user:%d:orders", i));
        add(show("order_%d", i));
        add(show("item%d", i));
    }
    add(show("celery"));
    add(show("queue:mail"));
    add(show("a*b"));
    assert_patterns("item*=100 order_*=100 user:*:orders=100 user:*:profile=100 a\\*b=1 celery=1 "
                    "queue:mail=1 ");
}

TEST(a_hot_key_belongs_to_its_pattern) {
    for (int i = 0; i < 1000; i++)
        add(show("post:%s", i % 2 ? "welcome" : token(LETTERS, 9).text));
    assert_patterns("post:*=1000 ");
}

TEST(keys_with_no_pattern_take_bounded_memory_and_hide_no_other) {
    for (int i = 0; i < 100000; i++) {
        add(show("product:%d", i));
        add(token(LETTERS "::/", 1 + random_below(&chance, 40)));
        assert_true(patterns.node_count <= 20100);
    }
    struct arena arena = {0};
    size_t count;
    const struct pattern *found = patterns_list(&patterns, &arena, &count);
    assert_slice(found[0].glob, "product:*");
    assert_int_equal(found[0].count, 100000);
    arena_free(&arena);
    patterns_free(&patterns, NULL);
}

RUN_TESTS(CASE(ids_of_every_kind_become_stars), CASE(names_stay_apart),
          CASE(a_hot_key_belongs_to_its_pattern),
          CASE(keys_with_no_pattern_take_bounded_memory_and_hide_no_other))
