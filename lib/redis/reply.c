#include "redis/reply.h"

#include <hiredis.h>

static bool is(const reply *answer, int type) {
    return answer != NULL && answer->type == type;
}

void reply_free(reply *answer) {
    freeReplyObject(answer);
}

bool reply_is_nil(const reply *answer) {
    return is(answer, REDIS_REPLY_NIL);
}

bool reply_is_number(const reply *answer) {
    return is(answer, REDIS_REPLY_INTEGER);
}

bool reply_is_error(const reply *answer) {
    return is(answer, REDIS_REPLY_ERROR);
}

/* The error inside an error. EXEC wraps the one that refused it, and Redis 6.2 wraps a script's as
 * "ERR Error running script (call to f_1): @user_script:1: @user_script: 1: -OOM ...". */
static struct slice cause_of(const reply *error) {
    const struct slice aborted = LITERAL("EXECABORT Transaction discarded because of: ");
    const struct slice place = LITERAL("@user_script:");
    struct slice text = reply_text(error);
    if (slice_starts(text, aborted))
        return slice_from(text, aborted.length);
    if (!slice_starts(text, LITERAL("ERR Error running script")))
        return text;
    text = slice_from(text, strcspn(text.data, "@"));
    while (slice_starts(text, place))
        text = slice_from(text, place.length + strspn(text.data + place.length, " 0123456789:-"));
    return text;
}

static bool begins_with_word(struct slice text, const char *word) {
    return slice_equal(slice_split(&text, ' '), slice_of(word));
}

bool reply_has_code(const reply *answer, const char *code) {
    return reply_is_error(answer) &&
           (begins_with_word(reply_text(answer), code) || begins_with_word(cause_of(answer), code));
}

bool reply_tells_of_hang_up(const reply *answer) {
    const struct slice text = reply_text(answer);
    /* Redis's own "unknown command" goes on after these two words. */
    return reply_is_error(answer) && (slice_equal(text, LITERAL("ERR unknown")) ||
                                      slice_starts(text, LITERAL("ERR Broken pipe")) ||
                                      slice_starts(text, LITERAL("ERR Connection reset")));
}

bool reply_is_transient(const reply *answer) {
    static const char *const beginnings[] = {
        "LOADING ", "BUSY ", "READONLY ", "MASTERDOWN ", "MISCONF ", "NOREPLICAS ", "CLUSTERDOWN ",
        "TRYAGAIN ", "ERR max number of clients",
        /* twemproxy and Envoy, when the server behind them is away */
        "ERR Connection ", "ERR Host is down", "upstream failure", "no upstream host"};
    for (size_t i = 0; reply_is_error(answer) && i < LENGTH(beginnings); i++)
        if (slice_starts(cause_of(answer), slice_of(beginnings[i])))
            return true;
    /* A script's key vanished from a slot that is moving; the next try is redirected. */
    return reply_tells_of_hang_up(answer) ||
           (reply_is_error(answer) && strstr(answer->str, "access a non local key") != NULL);
}

bool reply_denies_command(const reply *answer) {
    return reply_has_code(answer, "NOPERM") ? strstr(reply_text(answer).data, "to access") == NULL
                                            : reply_is_error(answer);
}

bool reply_is_redirect(const reply *answer) {
    return reply_has_code(answer, "MOVED") || reply_has_code(answer, "ASK");
}

struct redirect reply_redirect(const reply *answer) {
    struct slice text = reply_text(answer);
    struct redirect to = {.is_ask = slice_equal(slice_split(&text, ' '), LITERAL("ASK"))};
    to.slot = strtoul(slice_split(&text, ' ').data, NULL, 10);
    const char *colon = strrchr(text.data, ':');
    if (colon != NULL) {
        to.host = (struct slice){text.data, (size_t)(colon - text.data)};
        to.port = strtol(colon + 1, NULL, 10);
    }
    return to;
}

const char *reply_hint(const reply *error, bool has_proxy) {
    const char *text = reply_text(error).data;
    if (reply_has_code(error, "OOM"))
        return "Redis is full and may not evict; raise maxmemory, or warm fewer keys";
    if (strstr(text, "invalid bulk length") != NULL)
        return OVERSIZE_HINT;
    if (strcmp(text, "ERR Invalid argument") == 0)
        return "twemproxy hides the cause: Redis may be full, or the value may be over "
               "proto-max-bulk-len or client-query-buffer-limit";
    /* Inside a script a denial has no error code, and each version words it differently. */
    if (reply_has_code(error, "NOPERM") || strstr(text, "ACL failure") != NULL ||
        strstr(text, "user executing the script") != NULL)
        return "the Redis user's ACL must allow this command and key";
    if (!reply_is_redirect(error))
        return "";
    return has_proxy ? "this is a cluster node and no proxy; remove redis.proxy"
                     : "this is a cluster node; the Redis user needs +cluster|slots";
}

long long reply_number(const reply *answer) {
    return reply_is_number(answer) ? answer->integer : 0;
}

struct slice reply_text(const reply *answer) {
    const bool has_text =
        is(answer, REDIS_REPLY_STRING) || is(answer, REDIS_REPLY_STATUS) || reply_is_error(answer);
    return has_text ? (struct slice){answer->str, answer->len} : LITERAL("");
}

size_t reply_count(const reply *answer) {
    return is(answer, REDIS_REPLY_ARRAY) ? answer->elements : 0;
}

const reply *reply_at(const reply *answer, size_t index) {
    return index < reply_count(answer) ? answer->element[index] : NULL;
}

const reply *reply_find_error(const reply *answer) {
    for (size_t i = 0; i < reply_count(answer); i++)
        if (reply_is_error(answer->element[i]))
            return answer->element[i];
    return reply_is_error(answer) ? answer : NULL;
}

const reply *reply_field(const reply *answer, const char *name) {
    for (size_t i = 0; i + 1 < reply_count(answer); i += 2)
        if (slice_equal(reply_text(answer->element[i]), slice_of(name)))
            return answer->element[i + 1];
    return NULL;
}
