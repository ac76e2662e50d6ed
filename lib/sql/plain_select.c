#include "sql/plain_select.h"

#include <ctype.h>
#include <strings.h>

struct token_reader {
    const char *rest;
    struct slice previous, token;
};

static void advance(struct token_reader *reader) {
    reader->previous = reader->token;
    reader->token = sql_next_token(&reader->rest);
}

static bool accept(struct token_reader *reader, const char *words) {
    const bool is_there = slice_is_among(reader->token, words);
    if (is_there)
        advance(reader);
    return is_there;
}

static bool is_name(struct slice token) {
    return token.length > 0 && token.data[token.length - 1] != '\'' &&
           (isalpha((unsigned char)*token.data) || *token.data == '_' || *token.data == '"');
}

static bool accept_name(struct token_reader *reader) {
    const bool is_there = is_name(reader->token);
    if (is_there)
        advance(reader);
    return is_there;
}

/* As a time, a string such as 'today' means something else on each read. */
static bool is_constant(struct slice token) {
    static const char *const moving[] = {"now", "today", "tomorrow", "yesterday", "\\"};
    if (*token.data != '\'')
        return strspn(token.data, "0123456789") >= token.length;
    for (size_t at = 0; at < token.length; at++)
        for (size_t i = 0; i < LENGTH(moving); i++)
            if (strncasecmp(token.data + at, moving[i], strlen(moving[i])) == 0)
                return false;
    return true;
}

static void note_name(struct slice name, struct arrays *names) {
    SCOPED(buffer) folded = {0};
    for (size_t i = 0; i < name.length; i++)
        buffer_add_char(&folded,
                        (char)(*name.data == '"' ? name.data[i] : tolower((uint8_t)name.data[i])));
    arrays_add(names, buffer_slice(&folded));
}

/* Takes the next element of a condition, unless it could call a function or read another row. */
static bool accept_element(struct token_reader *reader, struct arrays *names) {
    if (accept(reader, "$1"))
        return !accept(reader, ":") ||
               (accept(reader, ":") && accept(reader, "bigint int integer int4 int8 text uuid") &&
                accept(reader, "[") && accept(reader, "]"));
    if (accept(reader, "= < > !")) {
        if (!slice_is_among(reader->previous, "="))
            accept(reader, slice_is_among(reader->previous, "<") ? "= >" : "=");
        return !slice_is_among(reader->token, "= < > !");
    }
    if (accept(reader, "( ) , WHERE AND OR NOT IS NULL TRUE FALSE IN ANY BETWEEN ASC DESC"))
        return true;
    if (accept(reader, "ORDER"))
        return accept(reader, "BY");
    if (accept_name(reader)) {
        if (accept(reader, ".") && !accept_name(reader))
            return false;
        note_name(reader->previous, names);
        return !slice_is_among(reader->token, "(");
    }
    const bool is_steady = is_constant(reader->token);
    advance(reader);
    accept(reader, ".");
    return is_steady && *reader->token.data != '\''; /* strings on two lines are joined */
}

bool plain_select_read(const char *sql, struct plain_select *select) {
    *select = (struct plain_select){.names.count = 1};
    struct token_reader reader = {.rest = sql};
    advance(&reader);
    if (!accept(&reader, "SELECT"))
        return false;
    while (!accept(&reader, "FROM"))
        if (slice_is_among(reader.token, "DISTINCT") ||
            !(accept_name(&reader) || accept(&reader, "* , .")))
            return false;
    const char *table = reader.token.data;
    if (!accept_name(&reader) || (accept(&reader, ".") && !accept_name(&reader)))
        return false;
    select->table =
        (struct slice){table, (size_t)(reader.previous.data - table) + reader.previous.length};
    if (!slice_is_among(reader.token, "WHERE ORDER")) {
        accept(&reader, "AS");
        accept_name(&reader);
    }
    bool is_plain = reader.token.length == 0 || slice_is_among(reader.token, "WHERE ORDER");
    while (is_plain && reader.token.length > 0)
        is_plain = accept_element(&reader, &select->names);
    return is_plain;
}
