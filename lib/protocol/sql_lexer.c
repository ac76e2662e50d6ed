#include "protocol/sql_lexer.h"

#include <ctype.h>

static bool is_word_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

static const char *skip_block_comment(const char *at) {
    for (size_t depth = 0; *at != '\0';) {
        const bool opens = at[0] == '/' && at[1] == '*', closes = at[0] == '*' && at[1] == '/';
        at += opens || closes ? 2 : 1;
        depth += opens;
        if (closes && --depth == 0)
            break;
    }
    return at;
}

static const char *skip_quoted(const char *at, bool has_escapes) {
    const char quote = *at++;
    for (; *at != '\0'; at++) {
        if (*at == quote && at[1] != quote)
            return at + 1;
        if (*at == quote || (has_escapes && *at == '\\' && at[1] != '\0'))
            at++;
    }
    return at;
}

static const char *skip_dollar(const char *at, struct sql_shape *shape) {
    const char *end = at + 1;
    while (is_word_byte(*end))
        end++;
    if (isdigit((unsigned char)at[1])) {
        const size_t number = strtoul(at + 1, NULL, 10);
        shape->parameters = MAX(shape->parameters, number);
        shape->parameter_uses++;
        shape->last_parameter = (struct slice){at, (size_t)(end - at)};
        return end;
    }
    if (*end != '$')
        return end;
    const size_t tag_length = (size_t)(++end - at);
    while (*end != '\0' && strncmp(end, at, tag_length) != 0)
        end++;
    return *end != '\0' ? end + tag_length : end;
}

static const char *skip_token(const char *at, struct sql_shape *shape) {
    if (*at == '\'' || *at == '"')
        return skip_quoted(at, false);
    if ((*at == 'E' || *at == 'e') && at[1] == '\'')
        return skip_quoted(at + 1, true);
    if (*at == '$')
        return skip_dollar(at, shape);
    if (!is_word_byte(*at))
        return at + 1;
    while (is_word_byte(*at) || *at == '$')
        at++;
    return at;
}

struct sql_shape sql_scan(const char *sql) {
    struct sql_shape shape = {0};
    bool ended = false;
    for (const char *at = sql; *at != '\0' && !shape.has_second_statement;) {
        if (isspace((unsigned char)*at) || *at == ';') {
            ended = ended || *at == ';';
            at++;
        } else if (at[0] == '-' && at[1] == '-') {
            shape.ends_in_comment = !ended;
            at += strcspn(at, "\r\n");
        } else if (at[0] == '/' && at[1] == '*') {
            at = skip_block_comment(at);
        } else if (ended) {
            shape.has_second_statement = true;
        } else {
            at = skip_token(at, &shape);
            shape.length = (size_t)(at - sql);
            shape.ends_in_comment = false;
        }
    }
    return shape;
}

struct slice sql_next_token(const char **sql) {
    const char *at = *sql;
    while (isspace((unsigned char)*at) || strncmp(at, "--", 2) == 0 || strncmp(at, "/*", 2) == 0)
        at = *at == '/' ? skip_block_comment(at) : at + (*at == '-' ? strcspn(at, "\r\n") : 1);
    *sql = *at != '\0' ? skip_token(at, &(struct sql_shape){0}) : at;
    return (struct slice){at, (size_t)(*sql - at)};
}
