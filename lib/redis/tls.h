/* OpenSSL on our own socket. hiredis 0.14 has no TLS, and 1.x does not check the host name. */
#pragma once

#include "base/error.h"

struct tls_settings {
    const char *ca_file, *cert_file, *key_file, *server_name;
};

/* Returns NULL, with ERROR_FAILED, if a file cannot be used. */
struct ssl_ctx_st *tls_context_create(const struct tls_settings *settings, struct error *err);
void tls_context_free(struct ssl_ctx_st *context);
/* A session that accepts only a certificate for `name`, a host name or an IP address. */
struct ssl_st *tls_session_create(struct ssl_ctx_st *context, int socket, const char *name);
/* Explains the `result` of an SSL call that did not succeed: it returns the poll event to wait
 * for, or 0 with ERROR_OUTAGE for a lost connection and ERROR_FAILED for a refusal. */
short tls_explain(const struct ssl_st *session, int result, struct error *err);
