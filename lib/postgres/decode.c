#include "postgres/decode.h"

size_t decode_row(const PGresult *result, struct slice *cells, size_t room) {
    const int count = PQnfields(result);
    for (int i = 0; i < count && (size_t)i < room; i++) {
        const size_t length = (size_t)PQgetlength(result, 0, i);
        const bool is_null = length == 0 && PQgetisnull(result, 0, i);
        cells[i] = (struct slice){is_null ? NULL : PQgetvalue(result, 0, i), length};
    }
    return (size_t)count;
}

static struct slice unescape(char *cell, size_t length) {
    static const char letters[] = "bfnrtv", bytes[] = "\b\f\n\r\t\v";
    if (length == 2 && cell[0] == '\\' && cell[1] == 'N')
        return (struct slice){0};
    size_t kept = 0;
    for (size_t at = 0; at < length; at++) {
        const bool escaped = cell[at] == '\\' && at + 1 < length;
        at += escaped;
        const char *letter = escaped ? memchr(letters, cell[at], sizeof letters - 1) : NULL;
        cell[kept++] = *(letter != NULL ? &bytes[letter - letters] : &cell[at]);
    }
    return (struct slice){cell, kept};
}

size_t decode_copy_line(char *line, size_t length, struct slice *cells, size_t room) {
    const bool has_escapes = memchr(line, '\\', length) != NULL;
    line[length - 1] = '\t'; /* in place of the newline, so that every cell ends alike */
    size_t count = 0;
    for (char *cell = line; cell < line + length; count++) {
        const size_t cell_length = (size_t)((char *)rawmemchr(cell, '\t') - cell);
        if (count < room)
            cells[count] =
                has_escapes ? unescape(cell, cell_length) : (struct slice){cell, cell_length};
        cell += cell_length + 1;
    }
    return count;
}

bool decode_has_columns(const PGresult *result, const struct columns *columns) {
    bool is_same = (size_t)PQnfields(result) == columns->count;
    for (int i = 0; is_same && i < PQnfields(result); i++)
        is_same = PQftype(result, i) == columns->at[i].oid &&
                  strcmp(PQfname(result, i), columns->at[i].name) == 0;
    return is_same;
}

void decode_description(const PGresult *result, const char *sql,
                        struct pg_description *description) {
    description->sql = sql;
    struct arena *arena = description->arena;
    struct columns *columns = &description->columns;
    columns->count = (size_t)PQnfields(result);
    columns->at = arena_allocate(arena, columns->count, sizeof *columns->at);
    description->origins = arena_allocate(arena, columns->count, sizeof *description->origins);
    for (int i = 0; i < PQnfields(result); i++) {
        columns->at[i] = (struct column){arena_printf(arena, "%s", PQfname(result, i)),
                                         pg_column_type(PQftype(result, i)), PQftype(result, i)};
        description->origins[i] = (struct pg_origin){PQftable(result, i), PQftablecol(result, i)};
    }
    description->parameter_count = (size_t)PQnparams(result);
    description->parameter_types =
        arena_allocate(arena, description->parameter_count, sizeof(uint32_t));
    for (int i = 0; i < PQnparams(result); i++)
        description->parameter_types[i] = PQparamtype(result, i);
}

enum error_kind decode_sqlstate(const char *sqlstate) {
    static const struct {
        const char *prefix;
        enum error_kind kind;
    } kinds[] = {
        {"08", ERROR_OUTAGE},     /* connection */
        {"40", ERROR_OUTAGE},     /* serialization, deadlock, recovery conflict */
        {"53300", ERROR_OUTAGE},  /* too many connections */
        {"55P03", ERROR_OUTAGE},  /* lock timeout */
        {"57P", ERROR_OUTAGE},    /* shutdown, start-up, a killed backend */
        {"25P03", ERROR_OUTAGE},  /* idle in transaction for too long */
        {"57014", ERROR_TIMEOUT}, /* running the same slow query again at once would only harm */
        {"25P04", ERROR_TIMEOUT}, /* transaction_timeout, likewise */
        {"42501", ERROR_FAILED},  /* permissions */
        {"42", ERROR_PLAN},       {"0A", ERROR_PLAN},    {"21", ERROR_PLAN},
        {"22", ERROR_PLAN},       {"25006", ERROR_PLAN}, {"3F", ERROR_PLAN},
    };
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (slice_starts(slice_of(sqlstate), slice_of(kinds[i].prefix)))
            return kinds[i].kind;
    return *sqlstate == '\0' ? ERROR_OUTAGE : ERROR_FAILED; /* libpq's own errors have no state */
}

static const char *field_or(const PGresult *result, int field, const char *fallback) {
    const char *value = PQresultErrorField(result, field);
    return value != NULL ? value : fallback;
}

void decode_error(const PGresult *result, struct pg_query *query) {
    snprintf(query->sqlstate, sizeof query->sqlstate, "%s", field_or(result, PG_DIAG_SQLSTATE, ""));
    query->error_position = strtoul(field_or(result, PG_DIAG_STATEMENT_POSITION, "0"), NULL, 10);
    const char *message = field_or(result, PG_DIAG_MESSAGE_PRIMARY, PQresultErrorMessage(result));
    error_set(&query->error, decode_sqlstate(query->sqlstate), "PostgreSQL: %.*s",
              (int)strcspn(message, "\n"), message);
    const char *hint = "";
    if (strcmp(query->sqlstate, "25P04") == 0)
        hint = "the server's transaction_timeout limits how long a query may take; raise it for "
               "this role";
    else if (strcmp(query->sqlstate, "57014") == 0)
        hint = "postgres.statement_timeout sets how long a query may take";
    error_hint(&query->error, "%s", field_or(result, PG_DIAG_MESSAGE_HINT, hint));
    /* Any denial has this SQLSTATE, and the message is in the server's language. */
    if (strcmp(field_or(result, PG_DIAG_SOURCE_FUNCTION, ""), "check_enable_rls") == 0) {
        query->error.kind = ERROR_BLOCKED;
        error_hint(&query->error,
                   "rows that a policy hides would look deleted; use a role with BYPASSRLS, or if "
                   "the plan relies on the policy, set postgres: {row_security: on}");
    }
}

static void add_element(struct buffer *array, struct slice element) {
    char *at = buffer_reserve(array, element.length * 2 + 3);
    *at++ = array->length == 0 ? '{' : ',';
    *at++ = '"';
    for (size_t i = 0; i < element.length; i++) {
        if (element.data[i] == '"' || element.data[i] == '\\')
            *at++ = '\\';
        *at++ = element.data[i];
    }
    *at++ = '"';
    array->length = (size_t)(at - array->data);
}

void arrays_add(struct arrays *arrays, struct slice parts) {
    for (size_t i = 0; i < arrays->count; i++)
        add_element(&arrays->literals[i], slice_split(&parts, '\0'));
}

void arrays_close(struct arrays *arrays, const char **params) {
    for (size_t i = 0; i < arrays->count; i++) {
        buffer_add(&arrays->literals[i],
                   arrays->literals[i].length > 0 ? LITERAL("}") : LITERAL("{}"));
        params[i] = buffer_text(&arrays->literals[i]);
    }
}

void arrays_clear(struct arrays *arrays) {
    for (size_t i = 0; i < arrays->count; i++)
        arrays->literals[i].length = 0;
}

void arrays_free(struct arrays *arrays) {
    for (size_t i = 0; i < arrays->count; i++)
        buffer_free(&arrays->literals[i]);
}
