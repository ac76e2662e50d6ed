#include "http/prometheus.h"

#include "base/text.h"
#include "protocol/url.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <netdb.h>

/* One address cannot take every connection, and so lock the probes out. */
enum { MOST_CLIENTS = 256, MOST_OF_ONE_ADDRESS = 128, SILENT_SECONDS = 10 };

/* NOLINTBEGIN(readability-non-const-parameter): the library sets the signature */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state) {
    /* NOLINTEND(readability-non-const-parameter) */
    (void)version, (void)upload, (void)upload_size, (void)state;
    const struct listener *listener = context;
    struct slice body = LITERAL("ok\n");
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
        body = LITERAL("use GET\n");
    } else if (strcmp(path, "/metrics") == 0) {
        body = buffer_slice(&listener->metrics);
    } else if (strcmp(path, "/readyz") == 0 && !listener->is_ready) {
        status = MHD_HTTP_SERVICE_UNAVAILABLE;
        body = LITERAL("not ready\n");
    } else if (strcmp(path, "/readyz") != 0 && strcmp(path, "/healthz") != 0) {
        status = MHD_HTTP_NOT_FOUND;
        body = LITERAL("try /metrics, /healthz or /readyz\n");
    }
    char *copy = memcpy(allocate(body.length + 1, 1), body.data, body.length);
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(body.length, copy, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static double arm(void *owner, struct pollfd *request) {
    struct MHD_Daemon *daemon = ((struct listener *)owner)->daemon;
    MHD_UNSIGNED_LONG_LONG milliseconds;
    *request = (struct pollfd){MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                               .events = POLLIN};
    return MHD_get_timeout(daemon, &milliseconds) == MHD_YES
               ? clock_now() + (double)milliseconds / 1000
               : NEVER;
}

static void fire(void *owner, short events) {
    (void)events;
    MHD_run(((struct listener *)owner)->daemon);
}

bool listener_open(struct listener *listener, const char *text, struct loop *loop,
                   struct error *err) {
    struct address address;
    struct addrinfo *found;
    if (!address_parse(&address, slice_of(show("%s%s", *text == ':' ? "127.0.0.1" : "", text).text),
                       0, err))
        return failure_in(err, "--listen");
    if (address.port == 0)
        return failure(err, ERROR_PLAN, "--listen needs a port, as in :9187 or 0.0.0.0:9187");
    const int fault = getaddrinfo(address.host, show("%d", address.port).text,
                                  &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (fault != 0)
        return failure(err, ERROR_PLAN, "--listen: %s: %s", address.host, gai_strerror(fault));
    listener->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | (found->ai_family == AF_INET6 ? (unsigned)MHD_USE_DUAL_STACK : 0U),
        address.port, NULL, NULL, answer, listener, MHD_OPTION_SOCK_ADDR, found->ai_addr,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CLIENTS, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
        (unsigned)MOST_OF_ONE_ADDRESS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENT_SECONDS,
        MHD_OPTION_END);
    const int cause = errno;
    freeaddrinfo(found);
    if (listener->daemon == NULL)
        return failure(err, ERROR_FAILED, "cannot listen at %s: %s", address_show(&address).text,
                       strerror(cause));
    listener->loop = loop;
    listener->watcher = (struct watcher){arm, fire, .owner = listener};
    loop_watch(loop, &listener->watcher);
    return true;
}

void listener_close(struct listener *listener) {
    if (listener->daemon != NULL) {
        loop_unwatch(listener->loop, &listener->watcher);
        MHD_stop_daemon(listener->daemon);
    }
    buffer_free(&listener->metrics);
    *listener = (struct listener){0};
}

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
