#include "key/filter.h"

#include "base/text.h"

#include <limits.h>
#include <openssl/evp.h>
#include <wchar.h>
#include <wctype.h>

static const char *const filter_names[FILTER_COUNT] = {"md5", "sha1", "sha256", "lower",
                                                       "urlencode"};

/* Each is fetched once, as fetching takes longer than the digest of a short cell. */
static EVP_MD *digests[FILTER_SHA256 + 1];

static enum key_filter find_filter(struct slice word) {
    enum key_filter filter = FILTER_MD5;
    while (filter < FILTER_COUNT && !slice_equal(word, slice_of(filter_names[filter])))
        filter++;
    return filter;
}

static bool put_first(struct key_filters *filters, enum key_filter filter, struct error *err) {
    if (filters->count == KEY_FILTERS_MAX)
        return failure(err, ERROR_PLAN, "a placeholder takes at most %d filters", KEY_FILTERS_MAX);
    memmove(filters->at + 1, filters->at, filters->count++ * sizeof *filters->at);
    filters->at[0] = filter;
    filters->lowers |= filter == FILTER_LOWER;
    filters->escapes |= filter == FILTER_URLENCODE;
    if (filter > FILTER_SHA256)
        return true;
    if (digests[filter] == NULL)
        digests[filter] = EVP_MD_fetch(NULL, filter_names[filter], NULL);
    if (digests[filter] == NULL)
        return failure(err, ERROR_PLAN, "this machine's OpenSSL does not offer %s",
                       filter_names[filter]);
    if (filters->digest_length == 0)
        filters->digest_length = 2 * (size_t)EVP_MD_get_size(digests[filter]);
    return true;
}

bool key_filters_parse(struct key_filters *filters, struct slice *text, struct error *err) {
    *filters = (struct key_filters){0};
    for (const char *bar; (bar = memrchr(text->data, '|', text->length)) != NULL;) {
        const size_t length = (size_t)(bar - text->data);
        const enum key_filter filter = find_filter(slice_trim(slice_from(*text, length + 1)));
        if (filter == FILTER_COUNT)
            break;
        if (!put_first(filters, filter, err))
            return false;
        text->length = length;
    }
    *text = slice_trim(*text);
    return true;
}

bool key_filters_equal(const struct key_filters *a, const struct key_filters *b) {
    return a->count == b->count && memcmp(a->at, b->at, a->count * sizeof *a->at) == 0;
}

static bool is_unreserved(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '-' || byte == '.' || byte == '_' || byte == '~';
}

static void add_escaped(struct slice text, struct buffer *out) {
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < text.length; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        if (is_unreserved(text.data[i]))
            buffer_add_char(out, text.data[i]);
        else
            buffer_add(out, (struct slice){(char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3});
    }
}

static void add_lowered(struct slice text, struct buffer *out) {
    while (text.length > 0) {
        const char byte = text.data[0];
        wchar_t character = 0;
        size_t size = (unsigned char)byte < 0x80
                          ? 1
                          : mbrtowc(&character, text.data, text.length, &(mbstate_t){0});
        if (size > 1 && size <= text.length) {
            char bytes[MB_LEN_MAX];
            const wchar_t lower = (wchar_t)towlower((wint_t)character);
            buffer_add(out, (struct slice){bytes, wcrtomb(bytes, lower, &(mbstate_t){0})});
        } else { /* ASCII, or a byte that is not UTF-8 */
            buffer_add_char(out, (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte));
            size = 1;
        }
        text = slice_from(text, size);
    }
}

static void add_digest(const EVP_MD *kind, struct slice text, struct buffer *out) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length;
    if (EVP_Digest(text.data, text.length, digest, &length, kind, NULL) != 1)
        abort(); /* a digest that was fetched fails only for want of memory */
    text_add_hex(out, (struct slice){(const char *)digest, length});
}

void key_filters_apply(const struct key_filters *filters, struct slice cell, struct buffer *out) {
    struct buffer steps[KEY_FILTERS_MAX] = {0};
    if (filters->count == 0)
        buffer_add(out, cell);
    for (size_t i = 0; i < filters->count; i++) {
        struct buffer *result = i + 1 == filters->count ? out : &steps[i];
        if (filters->at[i] == FILTER_LOWER)
            add_lowered(cell, result);
        else if (filters->at[i] == FILTER_URLENCODE)
            add_escaped(cell, result);
        else
            add_digest(digests[filters->at[i]], cell, result);
        cell = buffer_slice(result);
    }
    for (size_t i = 0; i + 1 < filters->count; i++)
        buffer_free(&steps[i]);
}

size_t key_filters_span(const struct key_filters *filters, struct slice text) {
    size_t length = 0;
    if (filters->digest_length > 0)
        while (length < MIN(text.length, filters->digest_length) &&
               hex_value(text.data[length]) >= 0)
            length++;
    else if (filters->escapes)
        while (length < text.length &&
               (is_unreserved(text.data[length]) || text.data[length] == '%'))
            length++;
    else
        length = text.length;
    return length;
}

/* Works in place on what `out` holds from `start`. */
static void unescape(struct buffer *out, size_t start) {
    size_t to = start;
    for (size_t from = start; from < out->length; from++) {
        const int escaped =
            out->data[from] == '%' ? hex_byte(slice_from(buffer_slice(out), from + 1)) : -1;
        out->data[to++] = (char)(escaped >= 0 ? escaped : out->data[from]);
        from += escaped >= 0 ? 2 : 0;
    }
    out->length = to;
}

void key_filters_undo(const struct key_filters *filters, struct slice result, struct buffer *out) {
    const size_t start = out->length;
    buffer_add(out, result);
    for (size_t i = 0; i < filters->count; i++)
        if (filters->at[i] == FILTER_URLENCODE)
            unescape(out, start);
}
