#include "redis/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <string.h>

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

void tls_context_free(SSL_CTX *context) {
    SSL_CTX_free(context);
}

SSL *tls_session_create(SSL_CTX *context, int socket, const char *name) {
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

short tls_explain(const SSL *session, int result, struct error *err) {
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
