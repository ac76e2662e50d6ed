/* Redis's replies. Every accessor takes NULL or any kind of reply, and gives an empty answer
 * for the wrong kind. */
#pragma once

#include "base/bytes.h"

typedef struct redisReply reply;

void reply_free(reply *answer);
bool reply_is_nil(const reply *answer);
bool reply_is_number(const reply *answer);
bool reply_is_error(const reply *answer);
/* Whether it is an error whose first word, or that of the error it wraps, is `code`. The rest
 * differs between servers. */
bool reply_has_code(const reply *answer, const char *code);
/* Whether it is twemproxy's word that the server behind it closed the connection. */
bool reply_tells_of_hang_up(const reply *answer);
/* Whether it is an error that says "not now". */
bool reply_is_transient(const reply *answer);
/* Whether it refuses the command as such, and not just this key. */
bool reply_denies_command(const reply *answer);
long long reply_number(const reply *answer);
struct slice reply_text(const reply *answer); /* a NUL follows it */
size_t reply_count(const reply *answer);
const reply *reply_at(const reply *answer, size_t index);
/* The reply itself or one of its elements, as in EXEC's answer, if it is an error. */
const reply *reply_find_error(const reply *answer);
/* The value after `name` in a flat list of names and values. */
const reply *reply_field(const reply *answer, const char *name);
