/* Just enough of PostgreSQL's lexer to see where a statement ends, so that it can be put in
 * parentheses, and to count its parameters with no server. */
#pragma once

#include "base/bytes.h"

struct sql_shape {
    size_t length;     /* up to the end of the first statement's last token */
    size_t parameters; /* the highest $N */
    size_t parameter_uses;
    struct slice last_parameter;
    bool has_second_statement;
    bool ends_in_comment; /* a -- comment follows the last token */
};

struct sql_shape sql_scan(const char *sql);
/* Takes a word, something quoted or one other character from `*sql`. It is empty at the end. */
struct slice sql_next_token(const char **sql);
