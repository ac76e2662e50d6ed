/* One non-blocking connection: a socket, perhaps TLS, and hiredis's reply parser.
 * A lost or silent connection is an ERROR_OUTAGE. Messages do not name the server. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "protocol/resp.h"
#include "protocol/url.h"
#include "redis/reply.h"

/* OpenSSL on our own socket. hiredis 0.14 has no TLS, and 1.x does not check the host name. */
struct tls_settings {
    const char *ca_file, *cert_file, *key_file, *server_name;
};

/* Returns NULL, with ERROR_FAILED, if a file cannot be used. SSL_CTX_free frees it. */
struct ssl_ctx_st *tls_context_create(const struct tls_settings *settings, struct error *err);

enum { LINK_READ_SIZE = 16384 }; /* a whole TLS record; more would slow hiredis's parser */

/* Zero is a closed link. */
struct link {
    struct redisReader *reader;
    struct ssl_st *tls;
    int socket;
    struct loop *loop;
    double until; /* when a call that waits gives up */
};

static inline bool link_is_open(const struct link *link) {
    return link->reader != NULL;
}

/* What to poll for. Nothing, if it is closed. */
static inline struct pollfd link_request(const struct link *link, bool would_write) {
    return (struct pollfd){link_is_open(link) ? link->socket : -1,
                           .events = would_write ? POLLIN | POLLOUT : POLLIN};
}

/* `tls` may be NULL. Tries each of the host's addresses. */
bool link_open(struct link *link, const struct address *address, struct ssl_ctx_st *tls,
               const char *server_name, struct loop *loop, double until, struct error *err);
void link_close(struct link *link);
/* Also drops what the kernel has yet to send, which could else arrive minutes later. */
void link_abort(struct link *link);

/* These three never wait, and set `*count` to 0 if the socket is not ready. */
bool link_write(struct link *link, struct slice bytes, size_t *count, struct error *err);
bool link_read(struct link *link, size_t *count, struct error *err);
/* Gives the bytes to the caller, and not to the parser. */
bool link_receive(struct link *link, char bytes[static LINK_READ_SIZE], size_t *count,
                  struct error *err);
/* Sets `*answer` to the next reply that was read, which the caller frees, or to NULL. */
bool link_next(struct link *link, reply **answer, struct error *err);

/* Sends one command and waits for its reply, which may be an error. With no words it only waits,
 * as a subscriber does. */
reply *link_call(struct link *link, struct words words, struct error *err);
