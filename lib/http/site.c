#include "http/site.h"

#include "key/template.h"

#include <curl/curl.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <zlib.h>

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

enum { MOST_REDIRECTS = 5, EVENTS_A_TURN = 256, DIGESTED_BYTES = 256 << 10 };

/* libcurl's sockets lie in one epoll set, so that the loop has one descriptor to watch. */
struct site {
    struct site_settings settings;
    struct loop *loop;
    struct watcher watcher;
    CURLM *multi;
    int sockets;
    struct curl_slist **headers, *connect_to;
    char *host;
    struct buffer base, url; /* what comes before a target, and the whole of one */
};

static int on_socket(CURL *handle, curl_socket_t socket, int wanted, void *context, void *unused) {
    (void)handle;
    (void)unused;
    const struct site *site = context;
    struct epoll_event event = {(wanted & CURL_POLL_IN ? EPOLLIN : 0U) |
                                    (wanted & CURL_POLL_OUT ? EPOLLOUT : 0U),
                                {.fd = socket}};
    if (wanted == CURL_POLL_REMOVE)
        epoll_ctl(site->sockets, EPOLL_CTL_DEL, socket, NULL);
    else if (epoll_ctl(site->sockets, EPOLL_CTL_ADD, socket, &event) != 0)
        epoll_ctl(site->sockets, EPOLL_CTL_MOD, socket, &event);
    return 0;
}

static int on_timer(CURLM *multi, long milliseconds, void *context) {
    (void)multi;
    ((struct site *)context)->watcher.due =
        milliseconds < 0 ? NEVER : clock_now() + (double)milliseconds / 1000;
    return 0;
}

static size_t on_data(char *bytes, size_t size, size_t count, void *context) {
    struct site_call *call = context;
    count *= size;
    const uint64_t digested = MIN(count, DIGESTED_BYTES - MIN(call->body_bytes, DIGESTED_BYTES));
    call->body_digest = crc32_z(call->body_digest, (const Bytef *)bytes, digested);
    call->body_bytes += count;
    if (call->on_body == NULL)
        return count;
    curl_easy_getinfo(call->handle, CURLINFO_RESPONSE_CODE, &call->status);
    return call->status / 100 != 2 || call->on_body(call->context, (struct slice){bytes, count})
               ? count
               : 0;
}

static void send_to(struct site_call *call, struct slice target, const char *secret_query) {
    struct site *site = call->site;
    buffer_set(&site->url, buffer_slice(&site->base));
    buffer_add(&site->url, target);
    if (secret_query != NULL)
        buffer_printf(&site->url, "%c%s", memchr(target.data, '?', target.length) ? '&' : '?',
                      secret_query);
    curl_easy_setopt(call->handle, CURLOPT_URL, buffer_text(&site->url));
    curl_easy_setopt(call->handle, CURLOPT_HTTPHEADER, site->headers[call->variant]);
    call->body_bytes = call->body_digest = 0;
    call->is_running = true;
    curl_multi_add_handle(site->multi, call->handle);
}

/* The value of a header that is sent, or NULL. */
static const char *find_header(const struct site *site, size_t variant, struct slice name) {
    for (const struct curl_slist *line = site->headers[variant]; line != NULL; line = line->next)
        if (strncasecmp(line->data, name.data, name.length) == 0 && line->data[name.length] == ':')
            return line->data + name.length + 1;
    return NULL;
}

/* An application redirects to the name that it was asked by, which may be the Host header's. */
static bool is_own_host(const struct site_call *call, const char *host) {
    const char *header = find_header(call->site, call->variant, LITERAL("Host")),
               *name = call->site->settings.server_name;
    const size_t length = strlen(host);
    header = header != NULL ? header + strspn(header, " ") : "";
    return strcasecmp(host, call->site->host) == 0 ||
           (name != NULL && strcasecmp(host, name) == 0) ||
           (strncasecmp(header, host, length) == 0 &&
            (header[length] == '\0' || header[length] == ':'));
}

static void follow_redirect(struct site_call *call, const char *location) {
    SCOPED(buffer) target = {0}, host = {0};
    const struct buffer *current = call->redirects > 0 ? &call->redirect : &call->target;
    if (!address_split(slice_of(location), &host, &target))
        call->fault = show("it redirects to something that is no HTTP address");
    else if (!is_own_host(call, buffer_text(&host)))
        call->fault = show(
            "it redirects to another host, %s; if that is this site, send it as the Host header",
            show_quoted(buffer_slice(&host)).text);
    else if (slice_equal(buffer_slice(&target), buffer_slice(current)))
        call->fault = show("it redirects to itself; the application may expect a cookie, or the "
                           "header X-Forwarded-Proto: https");
    else if (call->redirects == MOST_REDIRECTS)
        call->fault = show("it still redirects after %d redirects", MOST_REDIRECTS);
    if (call->fault.text[0] != '\0') {
        call->outcome = CALL_FAILED;
        return;
    }
    call->outcome = CALL_RUNNING;
    call->redirects++;
    buffer_set(&call->redirect, buffer_slice(&target));
    send_to(call, buffer_slice(&target), NULL);
}

static void end_call(struct site_call *call, CURLcode code) {
    const char *location = NULL;
    curl_off_t retry_after = 0;
    curl_multi_remove_handle(call->site->multi, call->handle);
    curl_easy_getinfo(call->handle, CURLINFO_RESPONSE_CODE, &call->status);
    curl_easy_getinfo(call->handle, CURLINFO_RETRY_AFTER, &retry_after);
    curl_easy_getinfo(call->handle, CURLINFO_REDIRECT_URL, &location);
    call->is_running = false;
    call->retry_after = (double)retry_after;
    call->seconds = clock_now() - call->started_at;
    const bool is_unreachable = code == CURLE_COULDNT_RESOLVE_HOST ||
                                code == CURLE_COULDNT_CONNECT || code == CURLE_SEND_ERROR ||
                                code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING;
    call->outcome = code == CURLE_OK ? CALL_ANSWERED
                    : is_unreachable ? CALL_UNREACHABLE
                                     : CALL_FAILED;
    if (code != CURLE_OK) /* libcurl's longer message may quote the URL */
        call->fault = show("%s", curl_easy_strerror(code));
    else if (location != NULL && call->status / 100 == 3)
        follow_redirect(call, location);
    if (call->outcome != CALL_RUNNING && call->on_end != NULL)
        call->on_end(call);
}

static void fire(void *owner, short events) {
    struct site *site = owner;
    struct epoll_event ready[EVENTS_A_TURN];
    const int count = events != 0 ? epoll_wait(site->sockets, ready, EVENTS_A_TURN, 0) : 0;
    int left;
    for (int i = 0; i < count; i++)
        curl_multi_socket_action(site->multi, ready[i].data.fd,
                                 (ready[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                                     (ready[i].events & ~(uint32_t)EPOLLOUT ? CURL_CSELECT_IN : 0),
                                 &left);
    if (site->watcher.due <= clock_now()) {
        site->watcher.due = NEVER;
        curl_multi_socket_action(site->multi, CURL_SOCKET_TIMEOUT, 0, &left);
    }
    for (const CURLMsg *ended; (ended = curl_multi_info_read(site->multi, &left)) != NULL;) {
        char *call;
        curl_easy_getinfo(ended->easy_handle, CURLINFO_PRIVATE, &call);
        end_call((struct site_call *)(void *)call, ended->data.result);
    }
}

/* With a server_name, the URL has that name, and the connection goes to the origin's host. */
static void set_base(struct site *site) {
    CURLU *url = must(curl_url());
    char *text = NULL;
    curl_url_set(url, CURLUPART_URL, site->settings.origin, 0);
    curl_url_get(url, CURLUPART_HOST, &site->host, 0);
    if (site->settings.server_name != NULL) {
        site->connect_to = curl_slist_append(NULL, show("::%s:", site->host).text);
        curl_url_set(url, CURLUPART_HOST, site->settings.server_name, 0);
    }
    curl_url_get(url, CURLUPART_URL, &text, 0);
    buffer_add(&site->base, (struct slice){must(text), strlen(text) - strlen("/")});
    curl_free(text);
    curl_url_cleanup(url);
}

struct site *site_open(const struct site_settings *settings, struct loop *loop) {
    struct site *site = allocate(1, sizeof *site);
    const int sockets = epoll_create1(EPOLL_CLOEXEC);
    const struct watcher watcher = {NULL, fire, site, NEVER,
                                    .request = {sockets, .events = POLLIN}};
    *site = (struct site){
        *settings, loop,
        watcher,   must(curl_multi_init()),
        sockets,   .headers = allocate(settings->variants, sizeof(struct curl_slist *))};
    curl_multi_setopt(site->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(site->multi, CURLMOPT_SOCKETDATA, site);
    curl_multi_setopt(site->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(site->multi, CURLMOPT_TIMERDATA, site);
    curl_multi_setopt(site->multi, CURLMOPT_MAXCONNECTS, 1024L);
    set_base(site);
    loop_watch(loop, &site->watcher);
    return site;
}

void site_close(struct site *site) {
    if (site == NULL)
        return;
    loop_unwatch(site->loop, &site->watcher);
    curl_multi_cleanup(site->multi);
    close(site->sockets);
    for (size_t i = 0; i < site->settings.variants; i++)
        curl_slist_free_all(site->headers[i]);
    free((void *)site->headers);
    curl_slist_free_all(site->connect_to);
    curl_free(site->host);
    buffer_free(&site->base);
    buffer_free(&site->url);
    free(site);
}

/* To libcurl, a header with no value is one to leave out. */
void site_add_header(struct site *site, size_t variant, const char *name, const char *value) {
    SCOPED(buffer) line = {0};
    buffer_printf(&line, "%s:%s%s", name, value[0] != '\0' ? " " : "", value);
    site->headers[variant] = must(curl_slist_append(site->headers[variant], buffer_text(&line)));
}

bool site_has_header(const struct site *site, size_t variant, struct slice name) {
    return find_header(site, variant, name) != NULL;
}

static CURL *create_handle(const struct site *site, struct site_call *call) {
    const struct site_settings *settings = &site->settings;
    CURL *handle = must(curl_easy_init());
    curl_easy_setopt(handle, CURLOPT_PRIVATE, call);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "preheat/" PREHEAT_VERSION);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)ceil(settings->timeout * 1000));
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, site->connect_to);
    curl_easy_setopt(handle, CURLOPT_SSLCERT, settings->cert_file);
    curl_easy_setopt(handle, CURLOPT_SSLKEY, settings->key_file);
    if (settings->ca_file != NULL) {
        curl_easy_setopt(handle, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    }
    if (call->on_body != NULL)
        curl_easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "");
    return handle;
}

void site_start(struct site *site, struct site_call *call) {
    if (call->handle == NULL)
        call->handle = create_handle(site, call);
    call->site = site;
    call->outcome = CALL_RUNNING;
    call->fault.text[0] = '\0';
    call->redirects = 0;
    call->started_at = clock_now();
    send_to(call, buffer_slice(&call->target), site->settings.secret_query);
}

bool site_fetch(struct site *site, struct site_call *call, struct error *err) {
    for (site_start(site, call); call->outcome == CALL_RUNNING;)
        if (!loop_wait(site->loop, NEVER, err))
            return false;
    return true;
}

const char *site_call_header(const struct site_call *call, const char *name) {
    struct curl_header *header;
    return curl_easy_header(call->handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

void site_call_free(struct site_call *call) {
    if (call->is_running)
        curl_multi_remove_handle(call->site->multi, call->handle);
    curl_easy_cleanup(call->handle);
    buffer_free(&call->target);
    buffer_free(&call->redirect);
}
