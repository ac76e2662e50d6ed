#include "redis/link.h"

#include <errno.h>
#include <hiredis.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/un.h>
#include <unistd.h>

static const char *first_reason(void) {
    const unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason != NULL ? reason : "unknown error";
}

static bool loaded(int result, const char *field, const char *path, struct error *err) {
    return result == 1 || failure(err, ERROR_FAILED, "cannot use redis.tls.%s %s: %s", field, path,
                                  first_reason());
}

static bool load_files(SSL_CTX *context, const struct tls_settings *settings, struct error *err) {
    const char *ca = settings->ca_file, *cert = settings->cert_file;
    const char *key = settings->key_file != NULL ? settings->key_file : cert;
    if (ca == NULL)
        SSL_CTX_set_default_verify_paths(context);
    else if (!loaded(SSL_CTX_load_verify_locations(context, ca, NULL), "ca_file", ca, err))
        return false;
    return cert == NULL ||
           (loaded(SSL_CTX_use_certificate_chain_file(context, cert), "cert_file", cert, err) &&
            loaded(SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM), "key_file", key,
                   err));
}

SSL_CTX *tls_context_create(const struct tls_settings *settings, struct error *err) {
    static char no_passphrase[] = ""; /* else OpenSSL would prompt for one */
    SSL_CTX *context = must(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    if (load_files(context, settings, err))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

/* A session that accepts only a certificate for `name`, a host name or an IP address. */
static SSL *tls_session_create(SSL_CTX *context, int socket, const char *name) {
    SSL *session = must(SSL_new(context));
    SSL_set_fd(session, socket);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name) != 1) {
        char *copy = must(strdup(name));
        SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        if (SSL_set1_host(session, copy) != 1)
            must(NULL); /* going on would skip the check */
        SSL_set_tlsext_host_name(session, copy);
        free(copy);
    }
    ERR_clear_error();
    return session;
}

/* TLS 1.2 has no alert for a missing certificate, and says only that the handshake failed. */
static bool is_about_our_certificate(int alert) {
    return alert == SSL_AD_HANDSHAKE_FAILURE || alert == SSL_AD_CERTIFICATE_REQUIRED ||
           (alert >= SSL_AD_NO_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
           alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_DECRYPT_ERROR;
}

static void explain_protocol_error(struct error *err) {
    const int alert = ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET;
    if (is_about_our_certificate(alert)) {
        error_set(err, ERROR_FAILED, "it refused our TLS client certificate, or wants one: %s",
                  first_reason());
        error_hint(err, "see redis.tls.cert_file and key_file");
    } else if (alert >= 0) {
        error_set(err, ERROR_FAILED, "it refused the TLS connection: %s", first_reason());
        error_hint(err, "it must offer TLS 1.2 or later, and know the host name or "
                        "redis.tls.server_name");
    } else {
        error_set(err, ERROR_FAILED, "TLS failed: %s", first_reason());
        error_hint(err, "a server without TLS takes redis://");
    }
}

/* Explains the `result` of an SSL call that did not succeed: it returns the poll event to wait
 * for, or 0 with ERROR_OUTAGE for a lost connection and ERROR_FAILED for a refusal. */
static short tls_explain(const SSL *session, int result, struct error *err) {
    const int cause = SSL_get_error(session, result);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    const long verdict = SSL_get_verify_result(session);
    if (verdict != X509_V_OK) {
        error_set(err, ERROR_FAILED, "its TLS certificate was refused: %s",
                  X509_verify_cert_error_string(verdict));
        error_hint(err, verdict == X509_V_ERR_HOSTNAME_MISMATCH ||
                                verdict == X509_V_ERR_IP_ADDRESS_MISMATCH
                            ? "redis.tls.server_name sets the name to expect"
                            : "redis.tls.ca_file sets the authority to trust");
    } else if (cause == SSL_ERROR_SSL) {
        explain_protocol_error(err);
    } else {
        error_set(err, ERROR_OUTAGE, "%s",
                  cause == SSL_ERROR_SYSCALL && errno != 0 ? strerror(errno)
                                                           : "it closed the connection");
    }
    ERR_clear_error();
    return 0;
}

static bool system_outage(int number, struct error *err) {
    return failure(err, number == EACCES ? ERROR_FAILED : ERROR_OUTAGE, "%s", strerror(number));
}

static bool connect_socket(struct link *link, const struct sockaddr *target, socklen_t size,
                           double until, struct error *err) {
    link->socket = socket(target->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->socket < 0)
        return system_outage(errno, err);
    setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int status = connect(link->socket, target, size) == 0 ? 0 : errno;
    const bool answered =
        status != EINPROGRESS || loop_await(link->loop, link->socket, POLLOUT, until, err);
    if (answered && status == EINPROGRESS)
        getsockopt(link->socket, SOL_SOCKET, SO_ERROR, &status, &(socklen_t){sizeof status});
    if (status == 0)
        return true;
    close(link->socket);
    return answered && system_outage(status, err);
}

static bool connect_address(struct link *link, const struct address *address, struct error *err) {
    const double until = link->until;
    if (address->port == 0) {
        struct sockaddr_un target = {.sun_family = AF_UNIX};
        memcpy(target.sun_path, address->host, strnlen(address->host, sizeof target.sun_path - 1));
        return connect_socket(link, (const struct sockaddr *)&target, sizeof target, until, err);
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
        ok = connect_socket(link, target->ai_addr, target->ai_addrlen, end, err);
        if (ok || err->kind != ERROR_OUTAGE)
            break;
    }
    freeaddrinfo(targets);
    return ok;
}

bool link_open(struct link *link, const struct address *address, SSL_CTX *tls,
               const char *server_name, struct loop *loop, double until, struct error *err) {
    *link = (struct link){.loop = loop, .until = until};
    if (!connect_address(link, address, err))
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

reply *link_call(struct link *link, struct words words, struct error *err) {
    SCOPED(buffer) bytes = {0};
    if (words.count > 0)
        resp_add_command(&bytes, words.at, words.count);
    struct slice command = buffer_slice(&bytes);
    reply *answer = NULL;
    while (answer == NULL) {
        size_t count = 0;
        /* After a failed write there may be a reason to read: an error reply, or a TLS alert. */
        const bool wrote = command.length == 0 || link_write(link, command, &count, err);
        command = slice_from(command, count);
        if (wrote && !loop_await(link->loop, link->socket,
                                 command.length > 0 ? POLLIN | POLLOUT : POLLIN, link->until, err))
            return NULL;
        if (!link_read(link, &count, err) || !link_next(link, &answer, err) || !wrote)
            break;
    }
    return answer;
}
