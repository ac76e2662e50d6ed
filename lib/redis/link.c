#include "redis/link.h"

#include <errno.h>
#include <hiredis.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/un.h>
#include <unistd.h>

static bool system_outage(int number, struct error *err) {
    return failure(err, number == EACCES ? ERROR_FAILED : ERROR_OUTAGE, "%s", strerror(number));
}

static bool connect_socket(struct link *link, const struct sockaddr *target, socklen_t size,
                           struct loop *loop, double until, struct error *err) {
    link->socket = socket(target->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->socket < 0)
        return system_outage(errno, err);
    setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int status = connect(link->socket, target, size) == 0 ? 0 : errno;
    const bool answered =
        status != EINPROGRESS || loop_await(loop, link->socket, POLLOUT, until, err);
    if (answered && status == EINPROGRESS)
        getsockopt(link->socket, SOL_SOCKET, SO_ERROR, &status, &(socklen_t){sizeof status});
    if (status == 0)
        return true;
    close(link->socket);
    return answered && system_outage(status, err);
}

static bool connect_address(struct link *link, const struct address *address, struct loop *loop,
                            double until, struct error *err) {
    if (address->port == 0) {
        struct sockaddr_un target = {.sun_family = AF_UNIX};
        memcpy(target.sun_path, address->host, strnlen(address->host, sizeof target.sun_path - 1));
        return connect_socket(link, (const struct sockaddr *)&target, sizeof target, loop, until,
                              err);
    }
    struct addrinfo *targets;
    const int status = getaddrinfo(address->host, show("%u", address->port).text,
                                   &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &targets);
    if (status != 0)
        return failure(err, ERROR_OUTAGE, "%s", gai_strerror(status));
    bool ok = false;
    for (const struct addrinfo *target = targets; target != NULL; target = target->ai_next) {
        /* An address that swallows packets must leave time for the next. */
        const double end = target->ai_next != NULL ? (clock_now() + until) / 2 : until;
        ok = connect_socket(link, target->ai_addr, target->ai_addrlen, loop, end, err);
        if (ok || err->kind != ERROR_OUTAGE)
            break;
    }
    freeaddrinfo(targets);
    return ok;
}

bool link_open(struct link *link, const struct address *address, SSL_CTX *tls,
               const char *server_name, struct loop *loop, double until, struct error *err) {
    if (!connect_address(link, address, loop, until, err))
        return false;
    link->reader = must(redisReaderCreate());
    if (tls == NULL)
        return true;
    link->tls =
        tls_session_create(tls, link->socket, server_name != NULL ? server_name : address->host);
    for (int result; (result = SSL_connect(link->tls)) != 1;) {
        const short event = tls_explain(link->tls, result, err);
        if (event == 0 || !loop_await(loop, link->socket, event, until, err)) {
            if (err->kind == ERROR_OUTAGE)
                error_hint(err,
                           "the TLS handshake did not finish; a server without TLS takes redis://");
            link_close(link);
            return false;
        }
    }
    return true;
}

void link_close(struct link *link) {
    if (!link_is_open(link))
        return;
    SSL_free(link->tls);
    redisReaderFree(link->reader);
    close(link->socket);
    *link = (struct link){0};
}

void link_abort(struct link *link) {
    const struct linger not_at_all = {.l_onoff = 1, .l_linger = 0};
    if (link_is_open(link))
        setsockopt(link->socket, SOL_SOCKET, SO_LINGER, &not_at_all, sizeof not_at_all);
    link_close(link);
}

bool link_write(struct link *link, struct slice bytes, size_t *count, struct error *err) {
    *count = 0;
    if (link->tls == NULL) {
        const ssize_t sent = send(link->socket, bytes.data, bytes.length, MSG_NOSIGNAL);
        *count = (size_t)MAX(sent, 0);
        return sent >= 0 || errno == EAGAIN || errno == EINTR || system_outage(errno, err);
    }
    ERR_clear_error(); /* libpq shares the queue, and what it leaves there would read as ours */
    for (size_t sent; *count < bytes.length; *count += sent) {
        const int result =
            SSL_write_ex(link->tls, bytes.data + *count, bytes.length - *count, &sent);
        if (result != 1)
            return tls_explain(link->tls, result, err) != 0;
    }
    return true;
}

bool link_receive(struct link *link, char bytes[static LINK_READ_SIZE], size_t *count,
                  struct error *err) {
    *count = 0;
    if (link->tls != NULL) {
        ERR_clear_error();
        const int result = SSL_read_ex(link->tls, bytes, LINK_READ_SIZE, count);
        if (result != 1)
            return tls_explain(link->tls, result, err) != 0;
    } else {
        const ssize_t received = recv(link->socket, bytes, LINK_READ_SIZE, 0);
        if (received == 0)
            return failure(err, ERROR_OUTAGE, "it closed the connection");
        if (received < 0)
            return errno == EAGAIN || errno == EINTR || system_outage(errno, err);
        *count = (size_t)received;
    }
    return true;
}

bool link_read(struct link *link, size_t *count, struct error *err) {
    char bytes[LINK_READ_SIZE];
    if (!link_receive(link, bytes, count, err))
        return false;
    return redisReaderFeed(link->reader, bytes, *count) == REDIS_OK ||
           failure(err, ERROR_FAILED, "%s", link->reader->errstr);
}

bool link_next(struct link *link, reply **answer, struct error *err) {
    void *parsed = NULL;
    const int status = redisReaderGetReply(link->reader, &parsed);
    *answer = parsed;
    if (status == REDIS_OK)
        return true;
    error_set(err, ERROR_FAILED, "it does not speak Redis's protocol: %s", link->reader->errstr);
    return failure_hint(err, "check the port; a server with TLS takes rediss://");
}

reply *link_call(struct link *link, struct slice command, struct loop *loop, double until,
                 struct error *err) {
    reply *answer = NULL;
    while (answer == NULL) {
        size_t count = 0;
        /* After a failed write there may be a reason to read: an error reply, or a TLS alert. */
        const bool wrote = command.length == 0 || link_write(link, command, &count, err);
        command = slice_from(command, count);
        if (wrote && !loop_await(loop, link->socket, command.length > 0 ? POLLIN | POLLOUT : POLLIN,
                                 until, err))
            return NULL;
        if (!link_read(link, &count, err) || !link_next(link, &answer, err) || !wrote)
            break;
    }
    return answer;
}
