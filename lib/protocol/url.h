/* Servers' addresses and URLs. Errors never quote a URL, since any part of a bad one may be secret.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct address {
    char host[256]; /* or the path of a Unix socket, with port 0 */
    uint16_t port;
};

struct redis_url {
    struct address address;
    bool tls;
    struct slice user, password; /* data is NULL when absent */
    bool lone_userinfo;          /* redis://word@host: `password` could be a user's name */
    uint64_t database;
    bool names_database;
};

/* Reads host, host:port or [v6]:port. Both fail with ERROR_PLAN. */
bool address_parse(struct address *address, struct slice text, uint16_t default_port,
                   struct error *err);
bool redis_url_parse(struct redis_url *url, const char *text, struct arena *arena,
                     struct error *err);

/* Whether a host that a server announces is neither empty nor "?", which means unknown. */
bool address_names_host(struct slice host);
/* An address as a server announces it. An empty or unknown host means the host that was asked. */
struct address address_announced(struct slice host, long long port, const struct address *asked);
bool address_equal(const struct address *a, const struct address *b);
struct shown address_show(const struct address *address);

/* Whether it is a whole http or https URL. */
bool url_is_http(const char *text);
