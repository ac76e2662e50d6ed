#include "postgres/connect.h"

#include "base/files.h"
#include "base/log.h"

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

/* Fails if libpq would refuse `url`, or read part of a password as the host. */
static bool check_url(const char *url, struct error *err) {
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

static bool finish_connecting(PGconn *connection, const struct pg_attempt *attempt,
                              struct error *err) {
    const double until = retry_attempt_end(&attempt->retry, connect_timeout(connection));
    PostgresPollingStatusType status =
        PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    for (; status != PGRES_POLLING_OK; status = PQconnectPoll(connection)) {
        if (status == PGRES_POLLING_FAILED)
            explain_refusal(connection, err);
        else if (loop_await(attempt->loop, PQsocket(connection),
                            status == PGRES_POLLING_READING ? POLLIN : POLLOUT, until, err))
            continue;
        else if (err->kind != ERROR_OUTAGE)
            return false;
        return failure_in(err, "cannot connect to PostgreSQL at %s:%s", PQhost(connection),
                          PQport(connection) != NULL ? PQport(connection) : "");
    }
    return true;
}

/* PgBouncer gives all its refusals one SQLSTATE, so only its words tell them apart. */
static bool says_full(const char *message) {
    return strstr(message, ":  53300: ") != NULL ||
           (strstr(message, ":  08P01: ") != NULL &&
            (strstr(message, "no more connections") != NULL ||
             strstr(message, "too many") != NULL));
}

static struct slice list_item(const char *list, size_t index) {
    struct slice rest = slice_of(list), item = slice_split(&rest, ',');
    while (index-- > 0)
        item = slice_split(&rest, ',');
    return item;
}

static size_t list_length(const char *list) {
    return slice_count(slice_of(list), ',') + 1;
}

/* A list of one, such as a port that all hosts share, stays as it is. */
static const char *list_without(const char *list, size_t index, struct arena *arena) {
    if (list == NULL || list_length(list) == 1)
        return list;
    const struct slice item = list_item(list, index);
    const char *after = item.data + item.length;
    if (index + 1 == list_length(list))
        return arena_copy(arena, list, (size_t)(strrchr(list, ',') - list));
    return arena_printf(arena, "%.*s%s", (int)(item.data - list), list, after + 1);
}

/* Finds the host that `connection` is trying. False if the options name no other. */
static bool find_host(PGconn *connection, const PQconninfoOption *options, size_t *index) {
    const char *hosts = option_value(options, "host"),
               *addresses = option_value(options, "hostaddr"),
               *ports = option_value(options, "port");
    const size_t count = MAX(list_length(hosts), list_length(addresses));
    for (*index = 0; count > 1 && *index < count; ++*index) {
        const struct slice address = list_item(addresses, *index),
                           port = list_item(ports, list_length(ports) > 1 ? *index : 0);
        if ((address.length > 0
                 ? slice_equal(address, slice_of(PQhostaddr(connection)))
                 : slice_equal(list_item(hosts, *index), slice_of(PQhost(connection)))) &&
            slice_equal(port, slice_of(PQport(connection))))
            return true;
    }
    return false;
}

/* libpq moves on from a silent host only in its blocking calls, so this starts a new connection
 * without that host. Returns NULL if there is no other host. */
static PGconn *start_with_other_hosts(PGconn *silent) {
    PQconninfoOption *options = must(PQconninfo(silent));
    PGconn *next = NULL;
    size_t index, count = 0;
    if (find_host(silent, options, &index)) {
        while (options[count].keyword != NULL)
            count++;
        SCOPED(arena) arena = {0};
        const char **keywords = arena_allocate(&arena, count + 1, sizeof *keywords),
                   **values = arena_allocate(&arena, count + 1, sizeof *values);
        for (size_t i = 0; i < count; i++) {
            keywords[i] = options[i].keyword;
            const bool is_list = slice_is_among(slice_of(keywords[i]), "host hostaddr port");
            values[i] = is_list ? list_without(options[i].val, index, &arena) : options[i].val;
        }
        next = must(PQconnectStartParams(keywords, values, 0));
    }
    PQconninfoFree(options);
    return next;
}

static void hint_at_replication_rights(PGconn *connection, struct error *err) {
    const bool lacks_attribute = strstr(err->message, "start walsender") != NULL ||
                                 strstr(err->message, "start WAL sender") != NULL;
    if (!lacks_attribute && strstr(err->message, "pg_hba.conf") == NULL)
        return;
    char *role = PQescapeIdentifier(connection, PQuser(connection), strlen(PQuser(connection)));
    if (role != NULL && lacks_attribute)
        error_hint(err, "run ALTER ROLE %s REPLICATION; on RDS, GRANT rds_replication TO %s", role,
                   role);
    else if (role != NULL)
        error_hint(err,
                   "add the line host \"%s\" %s ADDRESS scram-sha-256 to pg_hba.conf; its keyword "
                   "\"replication\" does not cover logical replication",
                   PQdb(connection), role);
    PQfreemem(role);
}

PGconn *pg_connect(struct pg_attempt *attempt, struct error *err) {
    const struct pg_settings *settings = attempt->settings;
    SCOPED(buffer) password = {0};
    if (settings->url != NULL && !check_url(settings->url, err))
        return NULL;
    if (settings->password_file != NULL &&
        !password_read(settings->password_file, &password, err)) {
        err->kind = ERROR_OUTAGE; /* it was there at the start, so it is being replaced */
        return NULL;
    }
    const char *const keywords[] = {
        "dbname", "password", "client_encoding", "fallback_application_name", "replication", NULL};
    const char *const values[] = {settings->url,
                                  settings->password_file != NULL ? buffer_text(&password)
                                                                  : settings->password,
                                  "UTF8",
                                  "preheat",
                                  attempt->is_for_replication ? "database" : NULL,
                                  NULL};
    for (PGconn *connection = must(PQconnectStartParams(keywords, values, 1));
         connection != NULL;) {
        PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
        PQsetNoticeProcessor(connection, ignore_notice, NULL);
        if (finish_connecting(connection, attempt, err)) {
            PQsetErrorVerbosity(connection, PQERRORS_TERSE);
            PQsetnonblocking(connection, 1);
            return connection;
        }
        attempt->is_full = says_full(PQerrorMessage(connection));
        /* The file and the server never get a new password at the same moment. */
        if (settings->password_file != NULL && !attempt->is_first &&
            strstr(PQerrorMessage(connection), ":  28P01: ") != NULL) {
            err->kind = ERROR_OUTAGE;
            log_line(LOG_WARNING, "%s; waiting for a new password in postgres.password_file",
                     err->message);
        }
        if (attempt->is_for_replication)
            hint_at_replication_rights(connection, err);
        const bool was_silent = err->kind == ERROR_OUTAGE && PQstatus(connection) != CONNECTION_BAD;
        PGconn *next = was_silent ? start_with_other_hosts(connection) : NULL;
        PQfinish(connection);
        connection = next;
        if (next != NULL) {
            log_line(LOG_WARNING, "%s; trying the other hosts", err->message);
            *err = (struct error){0};
        }
    }
    return NULL;
}

void pg_add_setting(struct buffer *sql, PGconn *connection, const char *name, const char *value,
                    enum pg_scope scope) {
    char *literal = must(PQescapeLiteral(connection, value, strlen(value)));
    buffer_printf(sql, ", pg_catalog.set_config('%s', %s, %s)", name, literal,
                  scope == PG_FOR_TRANSACTION ? "true" : "false");
    PQfreemem(literal);
}

void pg_add_text_form(struct buffer *sql, PGconn *connection, const char *timezone,
                      enum pg_scope scope) {
    const char *const pinned[][2] = {
        {"TimeZone", timezone},        {"DateStyle", "ISO"},
        {"IntervalStyle", "postgres"}, {"bytea_output", "hex"},
        {"extra_float_digits", "3"},   {"standard_conforming_strings", "on"}};
    for (size_t i = 0; i < LENGTH(pinned); i++)
        pg_add_setting(sql, connection, pinned[i][0], pinned[i][1], scope);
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
