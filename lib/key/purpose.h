/* What a name or a text says of its purpose: a session, a secret, a lock. These are guesses from
 * words and spelling, so they may only make preheat show, advise or write less. */
#pragma once

#include "base/bytes.h"

enum key_purpose {
    PURPOSE_CACHE,
    PURPOSE_SECRET, /* a session or a token: to know its name may be to hold it */
    PURPOSE_QUEUE,
    PURPOSE_LOCK, /* or a rate limit */
};

/* Takes a key, a pattern or a template. */
enum key_purpose key_purpose(struct slice key);
/* Whether a column of this name holds passwords, tokens or e-mail addresses. */
bool name_is_secret(const char *name);
/* Whether the text has one of `words`, in any case and also in the plural. They are in lower case,
 * with a space between them. userSessions and user_session both have "session". */
bool text_has_word(struct slice text, const char *words);

bool text_has_email(struct slice text);
/* Whether it has a long run of mixed letters and digits, as a token or a digest is. */
bool text_has_token(struct slice text);
/* Whether the whole of it is an e-mail address, a password's hash or a JSON web token. */
bool text_is_secret(struct slice text);
