#include "postgres/connect.h"

#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const double DEFAULT_CONNECT_TIMEOUT = 10;

static const char *option_value(const PQconninfoOption *options, const char *keyword) {
    for (; options != NULL && options->keyword != NULL; options++)
        if (strcmp(options->keyword, keyword) == 0 && options->val != NULL)
            return options->val;
    return "";
}

bool pg_url_check(const char *url, struct error *err) {
    PQconninfoOption *options = PQconninfoParse(url, NULL); /* its message may hold the password */
    const char *host = option_value(options, "host"), *port = option_value(options, "port");
    /* A plain / in a password starts the path early, and leaves the @ behind it. */
    const char *authority =
        strncmp(url, "postgres", strlen("postgres")) == 0 ? strstr(url, "://") : NULL;
    const char *path = authority != NULL ? strchr(authority + strlen("://"), '/') : NULL;
    const bool ok = options != NULL && strchr(host, '@') == NULL &&
                    (path == NULL || path[strcspn(path, "@?")] != '@') &&
                    port[strspn(port, "0123456789,")] == '\0';
    PQconninfoFree(options);
    if (ok)
        return true;
    error_set(err, ERROR_PLAN, "the PostgreSQL URL is malformed");
    return failure_hint(err,
                        "it begins with postgresql:// or is a key=value string; in a password, "
                        "write @ as %%40, / as %%2F, %% as %%25 and a space as %%20");
}

static double connect_timeout(PGconn *connection) {
    PQconninfoOption *options = PQconninfo(connection);
    const double seconds = strtod(option_value(options, "connect_timeout"), NULL);
    PQconninfoFree(options);
    return seconds > 0 ? seconds : DEFAULT_CONNECT_TIMEOUT;
}

/* libpq gives no SQLSTATE for a failed connection, except inside a verbose message. */
static void explain_refusal(PGconn *connection, struct error *err) {
    static const char *const lasting[] = {
        ":  28",   ":  3D000",       ":  42501",    ":  55000",        "authentication failed",
        "no such", "does not exist", "certificate", "not support SSL", "invalid "};
    const char *message = PQerrorMessage(connection);
    enum error_kind kind = PQconnectionNeedsPassword(connection) ? ERROR_FAILED : ERROR_OUTAGE;
    for (size_t i = 0; i < LENGTH(lasting); i++)
        if (strstr(message, lasting[i]) != NULL)
            kind = ERROR_FAILED;
    const char *fatal = strstr(message, "FATAL:  "), *cause = strstr(message, "failed: ");
    if (fatal != NULL && strlen(fatal) > strlen("FATAL:  28P01: ") &&
        fatal[strlen("FATAL:  28P01")] == ':')
        message = fatal + strlen("FATAL:  28P01: ");
    else if (cause != NULL)
        message = cause + strlen("failed: ");
    error_set(err, kind, "%.*s", (int)strcspn(message, "\n"), message);
}

static void ignore_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

static bool finish_connecting(PGconn *connection, struct loop *loop, double until,
                              struct error *err) {
    PostgresPollingStatusType status =
        PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    for (; status != PGRES_POLLING_OK; status = PQconnectPoll(connection)) {
        if (status == PGRES_POLLING_FAILED)
            explain_refusal(connection, err);
        else if (loop_await(loop, PQsocket(connection),
                            status == PGRES_POLLING_READING ? POLLIN : POLLOUT, until, err))
            continue;
        else if (err->kind != ERROR_OUTAGE)
            return false;
        return failure_in(err, "cannot connect to PostgreSQL at %s:%s", PQhost(connection),
                          PQport(connection) != NULL ? PQport(connection) : "");
    }
    return true;
}

PGconn *pg_connect(const char *url, struct loop *loop, const struct retry *retry,
                   struct error *err) {
    const char *const keywords[] = {"dbname", "client_encoding", "fallback_application_name", NULL};
    const char *const values[] = {url, "UTF8", "preheat", NULL};
    PGconn *connection = must(PQconnectStartParams(keywords, values, 1));
    PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    if (!finish_connecting(connection, loop, retry_attempt_end(retry, connect_timeout(connection)),
                           err)) {
        PQfinish(connection);
        return NULL;
    }
    PQsetErrorVerbosity(connection, PQERRORS_TERSE);
    PQsetnonblocking(connection, 1);
    return connection;
}

/* PQcancel waits for the server with no timeout, so a child process does the waiting. */
static void cancel_statement(PGconn *connection, double give_up_at) {
    PGcancel *cancel = PQgetCancel(connection);
    int done[2];
    if (cancel != NULL && pipe2(done, O_CLOEXEC) == 0) {
        const pid_t child = fork();
        if (child == 0) {
            char reason[256];
            _exit(!PQcancel(cancel, reason, sizeof reason));
        }
        close(done[1]);
        if (child > 0) {
            poll(&(struct pollfd){.fd = done[0]}, 1,
                 (int)(fmax(give_up_at - clock_now(), 0.01) * 1000));
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
        }
        close(done[0]);
    }
    PQfreeCancel(cancel);
}

void pg_disconnect(PGconn *connection, double give_up_at) {
    if (PQtransactionStatus(connection) == PQTRANS_ACTIVE)
        cancel_statement(connection, give_up_at);
    PQfinish(connection);
}
