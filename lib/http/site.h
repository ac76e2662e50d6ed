/* Sends requests to one server, in the background of the loop, over kept connections. Nothing leads
 * a request to another scheme, host or port: no target, no redirect and no proxy variable. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/loop.h"
#include "base/text.h"

/* The parts of an HTTP address. A target is a path that begins with a slash, and its query. */
/* Adds the text without its fragment, and with an escape for each space, control and non-ASCII
 * byte. Escapes that it has already stay as they are. */
void address_escape(struct slice text, struct buffer *out);
void address_unescape(struct slice text, struct buffer *out);
/* Takes an absolute http or https URL apart, and drops its fragment. False for anything else. */
bool address_split(struct slice url, struct buffer *host, struct buffer *target);
/* Fails with ERROR_PLAN if the target could climb out of its path, however it is escaped. */
bool target_check(struct slice target, struct error *err);

/* The texts must outlive the site. Each may be NULL, except for `origin`. */
struct site_settings {
    const char *origin;       /* scheme://user:password@host:port; it is never shown */
    const char *secret_query; /* follows each target's query, and is never shown either */
    const char *ca_file, *cert_file, *key_file, *server_name;
    double timeout;
    size_t variants; /* sets of headers; at least 1 */
};

struct site *site_open(const struct site_settings *settings, struct loop *loop);
void site_close(struct site *site); /* takes NULL; its calls must have been freed */
/* The name and the value must have no line break. */
void site_add_header(struct site *site, size_t variant, const char *name, const char *value);
bool site_has_header(const struct site *site, size_t variant, struct slice name);

enum call_outcome {
    CALL_RUNNING,
    CALL_ANSWERED,    /* with any status */
    CALL_UNREACHABLE, /* no connection, or it broke: trying again may work */
    CALL_FAILED,      /* `fault` says why */
};

/* One request with its redirects. Set the first group; the rest is zero. It can be started again
 * once it has ended, and must not move. */
struct site_call {
    struct buffer target; /* a path that begins with a slash, and its query */
    size_t variant;
    /* May be NULL. Gets the decoded body of a 2xx answer, and returns false to give up. */
    bool (*on_body)(void *context, struct slice bytes);
    void (*on_end)(struct site_call *call); /* may be NULL, and may not wait */
    void *context;

    enum call_outcome outcome;
    struct shown fault;
    long status;
    double seconds, retry_after;
    struct buffer redirect; /* the target that it ended at, if that is another */
    unsigned redirects;
    uint64_t body_bytes, body_digest;

    struct site *site;
    void *handle;
    double started_at;
    bool is_running;
};

void site_start(struct site *site, struct site_call *call);
/* Starts it and waits for its end. It fails only if the job must stop. */
bool site_fetch(struct site *site, struct site_call *call, struct error *err);
/* A header of the answer, or "". It lasts until the next use of the call. */
const char *site_call_header(const struct site_call *call, const char *name);
void site_call_free(struct site_call *call); /* cancels it if it runs */
