#include "protocol/url.h"

#include <curl/curl.h>
#include <strings.h>
#include <sys/un.h>

bool address_parse(struct address *address, struct slice text, uint16_t default_port,
                   struct error *err) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:%";
    struct slice host;
    if (slice_starts(text, LITERAL("[")) && memchr(text.data, ']', text.length) != NULL) {
        text = slice_from(text, 1);
        host = slice_split(&text, ']');
        text = slice_from(text, slice_starts(text, LITERAL(":")));
    } else {
        host = slice_split(&text, ':');
    }
    uint64_t port = default_port;
    if (text.length > 0 && (!decimal_read(text, UINT16_MAX, &port) || port == 0)) {
        error_set(err, ERROR_PLAN, "the port is not a number from 1 to 65535");
        return failure_hint(err, "an IPv6 address goes in brackets, as in [::1]:6379");
    }
    *address = (struct address){.port = (uint16_t)port};
    memcpy(address->host, host.data, MIN(host.length, sizeof address->host - 1));
    return (host.length > 0 && strspn(address->host, allowed) == host.length) ||
           failure(err, ERROR_PLAN, "the host is missing, or is not a host name");
}

static bool decode(struct slice text, struct slice *decoded, struct arena *arena,
                   struct error *err) {
    char *bytes = arena_allocate(arena, text.length + 1, 1);
    *decoded = (struct slice){bytes, 0};
    for (size_t at = 0; at < text.length; at++) {
        const bool is_escape = text.data[at] == '%';
        const int byte = is_escape ? hex_byte(slice_from(text, at + 1)) : (uint8_t)text.data[at];
        if (byte < 0) {
            error_set(err, ERROR_PLAN, "a %% is not followed by two hexadecimal digits");
            return failure_hint(err, "write a literal %% as %%25");
        }
        bytes[decoded->length++] = (char)byte;
        at += is_escape ? 2 : 0;
    }
    return true;
}

/* Splits at the last @, so that a password may hold a plain @ or /. */
static bool take_userinfo(struct redis_url *url, struct slice *rest, struct arena *arena,
                          struct error *err) {
    const char *at = memrchr(rest->data, '@', rest->length);
    if (at == NULL)
        return true;
    struct slice userinfo = {rest->data, (size_t)(at - rest->data)};
    *rest = slice_from(*rest, userinfo.length + 1);
    url->lone_userinfo = memchr(userinfo.data, ':', userinfo.length) == NULL;
    const struct slice user = url->lone_userinfo ? LITERAL("") : slice_split(&userinfo, ':');
    return (user.length == 0 || decode(user, &url->user, arena, err)) &&
           (userinfo.length == 0 || decode(userinfo, &url->password, arena, err));
}

static bool read_database(struct redis_url *url, struct slice text, struct error *err) {
    url->names_database = true;
    return decimal_read(text, INT32_MAX, &url->database) ||
           failure(err, ERROR_PLAN, "the database is not a number");
}

static bool read_socket_path(struct redis_url *url, struct slice text, struct arena *arena,
                             struct error *err) {
    struct slice path;
    if (!decode(text, &path, arena, err))
        return false;
    const size_t longest = sizeof(struct sockaddr_un){0}.sun_path - 1;
    if (!slice_starts(path, LITERAL("/")) || path.length > longest || !text_is_valid(path))
        return failure(err, ERROR_PLAN,
                       "a socket's path is absolute and has at most %zu bytes, as in "
                       "unix:///run/redis.sock",
                       longest);
    memcpy(url->address.host, path.data, path.length);
    return true;
}

bool redis_url_parse(struct redis_url *url, const char *text, struct arena *arena,
                     struct error *err) {
    *url = (struct redis_url){0};
    struct slice rest = slice_trim(slice_of(text));
    const struct slice scheme = slice_split(&rest, ':');
    const bool is_socket = slice_equal_any_case(scheme, "unix");
    url->tls = slice_equal_any_case(scheme, "rediss");
    if (!(is_socket || url->tls || slice_equal_any_case(scheme, "redis")) ||
        !slice_starts(rest, LITERAL("//")))
        return failure(err, ERROR_PLAN, "it does not begin with redis://, rediss:// or unix://");
    rest = slice_from(rest, 2);
    if (!(is_socket && slice_starts(rest, LITERAL("/"))) && !take_userinfo(url, &rest, arena, err))
        return false;
    struct slice location = slice_split(&rest, '?');
    if (is_socket ? !read_socket_path(url, location, arena, err)
                  : !address_parse(&url->address, slice_split(&location, '/'), 6379, err) ||
                        (location.length > 0 && !read_database(url, location, err)))
        return false;
    if (rest.length > 0 && !slice_starts(rest, LITERAL("db=")))
        return failure(err, ERROR_PLAN, "the only parameter after ? is db=N");
    return rest.length == 0 || read_database(url, slice_from(rest, 3), err);
}

bool address_names_host(struct slice host) {
    return host.length > 0 && !slice_equal(host, LITERAL("?"));
}

struct address address_announced(struct slice host, long long port, const struct address *asked) {
    struct address address = *asked;
    if (address_names_host(host))
        snprintf(address.host, sizeof address.host, "%.*s", (int)host.length, host.data);
    else if (asked->port == 0)
        snprintf(address.host, sizeof address.host, "localhost");
    address.port = (uint16_t)port;
    return address;
}

bool address_equal(const struct address *a, const struct address *b) {
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

struct shown address_show(const struct address *address) {
    if (address->port == 0)
        return show("%s", address->host);
    return show(strchr(address->host, ':') != NULL ? "[%s]:%u" : "%s:%u", address->host,
                address->port);
}

bool url_is_http(const char *text) {
    CURLU *url = must(curl_url());
    const bool is_valid = curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    return is_valid &&
           (strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0);
}
