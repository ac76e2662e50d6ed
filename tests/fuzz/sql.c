/* The input is a query. */
#include "target.h"

#include "protocol/sql_lexer.h"

void fuzz_one(struct slice input) {
    char *sql = exact_text(input);
    const struct sql_shape shape = sql_scan(sql);
    assert(shape.length <= strlen(sql));

    /* What is sent to the server is one statement, with the same parameters. */
    char *statement = exact_text((struct slice){sql, shape.length});
    const struct sql_shape sent = sql_scan(statement);
    assert(sent.length == shape.length && sent.parameters == shape.parameters);
    assert(!sent.has_second_statement && !sent.ends_in_comment);
    free(statement);
    free(sql);
}
