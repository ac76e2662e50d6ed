#include "protocol/url.h"

#include "unit.h"

static struct arena arena;
static struct error err;

static struct redis_url parsed(const char *text) {
    struct redis_url url;
    assert_true(redis_url_parse(&url, text, &arena, &err));
    return url;
}

TEST(urls_give_an_address_and_a_database) {
    const struct {
        const char *text, *address;
        uint64_t database;
        bool tls;
    } cases[] = {
        {"redis://cache", "cache:6379", 0, false},
        {" REDISS://cache:6380/3\n", "cache:6380", 3, true},
        {"redis://[::1]:7000/", "[::1]:7000", 0, false},
        {"redis://cache?db=15", "cache:6379", 15, false},
        {"unix:///run/a@b%20c.sock?db=2", "/run/a@b c.sock", 2, false},
        {"unix://app:secret@/run/redis.sock", "/run/redis.sock", 0, false},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const struct redis_url url = parsed(cases[i].text);
        assert_shown(address_show(&url.address), cases[i].address);
        assert_int_equal(url.database, cases[i].database);
        assert_int_equal(url.tls, cases[i].tls);
    }
}

TEST(credentials_are_decoded) {
    assert_null(parsed("redis://cache").password.data);
    assert_null(parsed("redis://:secret@cache").user.data);
    assert_slice(parsed("redis://a%3Ab:secret@cache").user, "a:b");
    assert_slice(parsed("redis://app:p@s/s:?%25@cache").password, "p@s/s:?%");
    assert_bytes(parsed("redis://:a%00b@cache").password, LITERAL("a\0b"));
    assert_slice(parsed("redis://secret@cache").password, "secret");
    assert_true(parsed("redis://secret@cache").lone_userinfo);
    assert_false(parsed("redis://:secret@cache").lone_userinfo);
}

TEST(errors_never_quote_the_url) {
    const char *const cases[][2] = {
        {"redis://app:hunter2", "the port is not a number from 1 to 65535"},
        {"redis://cache:0", "the port is not a number from 1 to 65535"},
        {"redis://cache:65536", "the port is not a number from 1 to 65535"},
        {"redis://:hunter2@", "the host is missing, or is not a host name"},
        {"redis://hunter2!", "the host is missing, or is not a host name"},
        {"redis://:hunter%2@cache", "a % is not followed by two hexadecimal digits"},
        {"redis://cache/hunter2", "the database is not a number"},
        {"redis://cache?password=hunter2", "the only parameter after ? is db=N"},
        {"unix://hunter2",
         "a socket's path is absolute and has at most 107 bytes, as in unix:///run/redis.sock"},
    };
    struct redis_url url;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_refused(redis_url_parse(&url, cases[i][0], &arena, &err), err, cases[i][1]);
        assert_null(strstr(err.hint, "hunter"));
    }
    assert_false(redis_url_parse(&url, "cache:6379", &arena, &err));
    assert_false(redis_url_parse(&url, "http://cache", &arena, &err));
}

TEST(an_unknown_announced_host_is_the_one_asked) {
    const struct address asked = {"cache", 6379}, neighbour = {"cache", 7000};
    const struct address empty = address_announced(LITERAL(""), 7000, &asked),
                         unknown = address_announced(LITERAL("?"), 7000, &asked),
                         other = address_announced(LITERAL("::1"), 7000, &asked);
    assert_true(address_equal(&empty, &neighbour));
    assert_true(address_equal(&unknown, &neighbour));
    assert_false(address_equal(&asked, &neighbour));
    assert_shown(address_show(&other), "[::1]:7000");
}

RUN_TESTS(CASE(urls_give_an_address_and_a_database), CASE(credentials_are_decoded),
          CASE(errors_never_quote_the_url), CASE(an_unknown_announced_host_is_the_one_asked))
