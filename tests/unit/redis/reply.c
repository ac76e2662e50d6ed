#include "redis/reply.h"

#include "protocol/url.h"
#include "unit.h"

#include <hiredis.h>

/* Valid until the next call. */
static const reply *reply_of(int type, const char *text) {
    static struct shown copy;
    static reply answer;
    copy = show("%s", text);
    answer = (reply){.type = type, .str = copy.text, .len = strlen(copy.text)};
    return &answer;
}

static const reply *error_of(const char *text) {
    return reply_of(REDIS_REPLY_ERROR, text);
}

static struct shown target_of(const char *text) {
    const struct redirect to = reply_redirect(error_of(text));
    const struct address address =
        address_announced(to.host, to.port, &(struct address){"asked", 6379});
    return show("%s %lu %s", to.is_ask ? "once" : "always", to.slot, address_show(&address).text);
}

TEST(a_redirect_names_a_slot_and_an_address) {
    assert_shown(target_of("MOVED 3999 10.0.0.7:7001"), "always 3999 10.0.0.7:7001");
    assert_shown(target_of("ASK 0 cache-2:7002"), "once 0 cache-2:7002");
    assert_shown(target_of("MOVED 16383 2001:db8::7:7001"), "always 16383 [2001:db8::7]:7001");
}

TEST(an_empty_or_unknown_host_is_the_one_that_was_asked) {
    assert_shown(target_of("MOVED 12 :7001"), "always 12 asked:7001");
    assert_shown(target_of("ASK 12 ?:7001"), "once 12 asked:7001");
    assert_non_null(reply_redirect(error_of("MOVED 12 :7001")).host.data);
}

TEST(a_redirect_without_an_address_has_no_host) {
    assert_null(reply_redirect(error_of("MOVED 12 nowhere")).host.data);
    assert_null(reply_redirect(error_of("MOVED")).host.data);
}

TEST(only_an_error_with_the_whole_code_redirects) {
    assert_true(reply_is_redirect(error_of("MOVED 1 a:1")));
    assert_true(reply_is_redirect(error_of("ASK 1 a:1")));
    assert_false(reply_is_redirect(error_of("ASKING 1 a:1")));
    assert_false(reply_is_redirect(reply_of(REDIS_REPLY_STRING, "MOVED 1 a:1")));
    assert_false(reply_is_redirect(NULL));
}

TEST(errors_that_pass_are_transient) {
    assert_true(reply_is_transient(error_of("LOADING Redis is loading the dataset in memory")));
    assert_true(
        reply_is_transient(error_of("EXECABORT Transaction discarded because of: READONLY no")));
    assert_true(reply_is_transient(error_of("ERR unknown")));
    assert_true(reply_is_transient(error_of("ERR Script attempted to access a non local key")));
    assert_false(reply_is_transient(error_of("ERR unknown command 'INFO'")));
    assert_false(reply_is_transient(error_of("BUSYKEY Target key name already exists.")));
    assert_false(reply_is_transient(error_of("OOM command not allowed")));
    assert_false(reply_is_transient(reply_of(REDIS_REPLY_STRING, "LOADING dock")));
}

TEST(a_denied_key_is_not_a_denied_command) {
    assert_true(reply_denies_command(
        error_of("NOPERM User u has no permissions to run the 'info' command")));
    assert_false(reply_denies_command(error_of("NOPERM No permissions to access a key")));
    assert_false(reply_denies_command(reply_of(REDIS_REPLY_STATUS, "OK")));
}

static bool hint_says(const char *error, bool has_proxy, const char *words) {
    return strstr(reply_hint(error_of(error), has_proxy), words) != NULL;
}

TEST(a_hint_fits_the_cause) {
    assert_true(hint_says("OOM command not allowed", false, "raise maxmemory"));
    assert_true(hint_says(
        "ERR Error running script (call to f_1): @user_script:1: @user_script: 1: -OOM no", false,
        "raise maxmemory"));
    assert_true(hint_says("ERR Protocol error: invalid bulk length", false, "store less"));
    assert_true(hint_says("ERR Invalid argument", true, "twemproxy"));
    assert_true(hint_says("NOPERM No permissions to access a key", false, "ACL"));
    assert_true(hint_says("ERR ACL failure in script: no", false, "ACL"));
    assert_true(hint_says("MOVED 1 a:1", true, "remove redis.proxy"));
    assert_true(hint_says("MOVED 1 a:1", false, "+cluster|slots"));
    assert_string_equal(reply_hint(error_of("WRONGTYPE Operation against a key"), false), "");
}

RUN_TESTS(CASE(a_redirect_names_a_slot_and_an_address),
          CASE(an_empty_or_unknown_host_is_the_one_that_was_asked),
          CASE(a_redirect_without_an_address_has_no_host),
          CASE(only_an_error_with_the_whole_code_redirects), CASE(errors_that_pass_are_transient),
          CASE(a_denied_key_is_not_a_denied_command), CASE(a_hint_fits_the_cause))
