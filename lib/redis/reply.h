/* Redis's replies. Every accessor takes NULL or any kind of reply, and gives an empty answer
 * for the wrong kind. */
#pragma once

#include "base/bytes.h"

typedef struct redisReply reply;

/* "MOVED 3999 host:port" or "ASK 3999 host:port". An IPv6 host has no brackets. */
struct redirect {
    bool is_ask;
    unsigned long slot;
    struct slice host; /* its data is NULL if the reply has no address */
    long port;
};

#define OVERSIZE_HINT                                                                              \
    "it is likely over proto-max-bulk-len or client-query-buffer-limit; raise that limit, or "     \
    "store less under the key"

void reply_free(reply *answer);

static inline void reply_release(reply *const *answer) {
    reply_free(*answer);
}

/* Declares a pointer to a reply that is freed when it goes out of scope. */
#define SCOPED_REPLY __attribute__((cleanup(reply_release))) reply

bool reply_is_nil(const reply *answer);
bool reply_is_number(const reply *answer);
bool reply_is_error(const reply *answer);
/* Whether it is an error whose first word, or that of the error it wraps, is `code`. The rest
 * differs between servers. */
bool reply_has_code(const reply *answer, const char *code);
/* Whether twemproxy reports that the server behind it closed the connection. */
bool reply_tells_of_hang_up(const reply *answer);
/* Whether it is an error that may pass if the command is sent again later, such as LOADING. */
bool reply_is_transient(const reply *answer);
/* Whether it refuses the command as such, and not just this key. */
bool reply_denies_command(const reply *answer);
bool reply_is_redirect(const reply *answer);
struct redirect reply_redirect(const reply *answer);
const char *reply_hint(const reply *error, bool has_proxy); /* the way out for the user, or "" */
long long reply_number(const reply *answer);
struct slice reply_text(const reply *answer); /* a NUL follows it */
size_t reply_count(const reply *answer);
const reply *reply_at(const reply *answer, size_t index);
/* The reply itself or one of its elements, as in EXEC's answer, if it is an error. */
const reply *reply_find_error(const reply *answer);
/* The value after `name` in a flat list of names and values. */
const reply *reply_field(const reply *answer, const char *name);
