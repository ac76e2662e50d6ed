#include "key/purpose.h"

#include <ctype.h>

enum { SHORTEST_TOKEN = 20, FEWEST_CHANGES_IN_A_TOKEN = 6, LONGEST_EMAIL = 254 };

static bool is_letter(char byte) {
    return isalpha((unsigned char)byte) != 0;
}

/* A word ends where its letters do, or before the capital of camelCase. */
static struct slice take_word(struct slice *rest) {
    slice_take_run(rest, isalpha, false);
    struct slice word = {rest->data, MIN(rest->length, 1)};
    while (word.length < rest->length && is_letter(word.data[word.length]) &&
           !(islower((unsigned char)word.data[word.length - 1]) &&
             isupper((unsigned char)word.data[word.length])))
        word.length++;
    *rest = slice_from(*rest, word.length);
    return word;
}

bool text_has_word(struct slice text, const char *words) {
    for (struct slice word; (word = take_word(&text)).length > 0;) {
        const bool may_be_plural = tolower((unsigned char)word.data[word.length - 1]) == 's';
        if (slice_is_among(word, words) ||
            (may_be_plural && slice_is_among((struct slice){word.data, word.length - 1}, words)))
            return true;
    }
    return false;
}

enum key_purpose key_purpose(struct slice key) {
    if (text_has_word(key, "session sess sid phpsessid token jwt auth oauth csrf nonce otp totp "
                           "reset password secret apikey credential"))
        return PURPOSE_SECRET;
    if (text_has_word(key, "lock redlock mutex semaphore ratelimit limiter throttle idempotency"))
        return PURPOSE_LOCK;
    return text_has_word(key, "queue bull sidekiq resque celery kombu rq") ? PURPOSE_QUEUE
                                                                           : PURPOSE_CACHE;
}

bool name_is_secret(const char *name) {
    const struct slice text = slice_of(name);
    return text_has_word(text, "password passwd pwd pw passphrase secret token jwt otp totp salt "
                               "digest credential apikey email ssn") ||
           (text_has_word(text, "key code") &&
            text_has_word(text, "api access private session reset recovery backup auth"));
}

bool text_has_email(struct slice text) {
    if (text.length == 0 || (memchr(text.data, '@', text.length) == NULL &&
                             memchr(text.data, '%', text.length) == NULL))
        return false;
    for (size_t i = 1; i < text.length; i++) {
        const struct slice rest = slice_from(text, i);
        if (!isalnum((unsigned char)text.data[i - 1]) ||
            (rest.data[0] != '@' && !slice_starts(rest, LITERAL("%40"))))
            continue;
        for (size_t j = 1; j + 2 < rest.length && (isalnum((unsigned char)rest.data[j]) ||
                                                   rest.data[j] == '-' || rest.data[j] == '.');
             j++)
            if (j > 1 && rest.data[j] == '.' && is_letter(rest.data[j + 1]) &&
                is_letter(rest.data[j + 2]))
                return true;
    }
    return false;
}

static int kind_of(char byte) {
    return isdigit((unsigned char)byte) ? 1 : !is_letter(byte) ? 0 : 2 + (byte < 'a');
}

/* In a name such as ProductDetailController the kind of character changes too, but more seldom. */
bool text_has_token(struct slice text) {
    for (size_t i = 0, run = 0, changes = 0; i < text.length; i++) {
        const int kind = kind_of(text.data[i]), before = run > 0 ? kind_of(text.data[i - 1]) : kind;
        run = kind > 0 ? run + 1 : 0;
        changes = kind > 0 ? changes + (kind != before && !(before == 3 && kind == 2)) : 0;
        if (run >= SHORTEST_TOKEN && changes >= FEWEST_CHANGES_IN_A_TOKEN)
            return true;
    }
    return false;
}

bool text_is_secret(struct slice text) {
    static const char *const starts[] = {
        "$2a$",    "$2b$",    "$2y$",    "$argon2", "$scrypt", "$pbkdf2", "$6$",
        "pbkdf2_", "pbkdf2:", "scrypt:", "scrypt$", "argon2$", "bcrypt",  "eyJhbGci"};
    if (text.length == 0 || memchr(text.data, ' ', text.length) != NULL)
        return false;
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (text.length >= SHORTEST_TOKEN && slice_starts(text, slice_of(starts[i])))
            return true;
    return text.length <= LONGEST_EMAIL && memchr(text.data, '/', text.length) == NULL &&
           text_has_email(text);
}
