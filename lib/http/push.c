#include "http/push.h"

#include "base/text.h"

#include <curl/curl.h>
#include <inttypes.h>

enum { PUSH_SECONDS = 5 };

/* Only base64 lets a name hold a slash. */
static void write_group_url(struct buffer *url, const struct push *push) {
    size_t length = strlen(push->url);
    while (length > 0 && push->url[length - 1] == '/')
        length--;
    buffer_add(url, (struct slice){push->url, length});
    buffer_printf(url, "%s/command/%s",
                  strstr(buffer_text(url), "/metrics/job") != NULL ? "" : "/metrics/job/preheat",
                  push->command);
    if (push->shard.count > 1)
        buffer_printf(url, "/shard/%" PRIu64, push->shard.index);
    if (push->plan == NULL || *push->plan == '\0')
        return;
    buffer_add(url, LITERAL("/plan@base64/"));
    const size_t start = url->length;
    base64_encode(slice_of(push->plan), url);
    FOR_EACH (letter, url->data + start, url->length - start)
        *letter = (char)(*letter == '+' ? '-' : *letter == '/' ? '_' : *letter);
}

static size_t ignore_answer(const char *bytes, size_t size, size_t count, void *context) {
    (void)bytes, (void)context;
    return size * count;
}

bool push_send(const struct push *push, struct error *err) {
    SCOPED(buffer) url = {0};

    write_group_url(&url, push);
    CURL *handle = must(curl_easy_init());
    struct curl_slist *headers =
        must(curl_slist_append(NULL, "Content-Type: text/plain; version=0.0.4"));
    long status = 0;
    curl_easy_setopt(handle, CURLOPT_URL, buffer_text(&url));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)push->metrics.length);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, push->metrics.data);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, ignore_answer);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, (long)PUSH_SECONDS);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    const CURLcode code = curl_easy_perform(handle);
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(handle);
    curl_slist_free_all(headers);
    return (code == CURLE_OK && status / 100 == 2) ||
           failure(err, ERROR_FAILED, "cannot push the metrics: %s",
                   code != CURLE_OK ? curl_easy_strerror(code) : show("status %ld", status).text);
}
