#include "http/address.h"

#include "base/text.h"
#include "key/template.h"

#include <curl/curl.h>

static void add_part(CURLU *url, CURLUPart part, const char *before, struct buffer *out) {
    char *text;
    if (curl_url_get(url, part, &text, 0) != CURLUE_OK)
        return;
    buffer_add(out, slice_of(before));
    buffer_add(out, slice_of(text));
    curl_free(text);
}

void address_escape(struct slice text, struct buffer *out) {
    text = slice_split(&(struct slice){text.data, text.length}, '#');
    for (size_t i = 0; i < text.length; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        if (byte <= ' ' || byte > '~')
            buffer_printf(out, "%%%02X", byte);
        else
            buffer_add_char(out, text.data[i]);
    }
}

void address_unescape(struct slice text, struct buffer *out) {
    key_filters_undo(&(struct key_filters){{FILTER_URLENCODE}, .count = 1}, text, out);
}

bool address_split(struct slice url, struct buffer *host, struct buffer *target) {
    SCOPED(buffer) text = {0}, scheme = {0};
    address_escape(url, &text);
    CURLU *parts = must(curl_url());
    if (curl_url_set(parts, CURLUPART_URL, buffer_text(&text), 0) == CURLUE_OK) {
        add_part(parts, CURLUPART_SCHEME, "", &scheme);
        add_part(parts, CURLUPART_HOST, "", host);
        add_part(parts, CURLUPART_PATH, "", target);
        add_part(parts, CURLUPART_QUERY, "?", target);
    }
    curl_url_cleanup(parts);
    return slice_is_among(buffer_slice(&scheme), "http https");
}

/* Servers undo escapes first, and some take a backslash for a slash, or drop what follows a ; */
bool target_check(struct slice target, struct error *err) {
    SCOPED(buffer) plain = {0};
    struct slice rest = target;
    address_unescape(slice_split(&rest, '?'), &plain);
    buffer_add_char(&plain, '/');
    for (size_t i = 0; i + 3 < plain.length; i++)
        if (strchr("/\\", plain.data[i]) != NULL && plain.data[i + 1] == '.' &&
            plain.data[i + 2] == '.' && strchr("/\\;", plain.data[i + 3]) != NULL)
            return failure(err, ERROR_PLAN, "%s would climb out of its path",
                           show_quoted(target).text);
    return true;
}
