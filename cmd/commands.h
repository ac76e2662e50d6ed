/* The table of commands. */
#pragma once

#include "report/report.h"
#include "session/session.h"

/* In the order of the help, where the commands of one task stand together. */
enum command_id {
    LEARN,
    DISCOVER,
    CHECK,
    PREVIEW,
    DRILL,
    RUN,
    VERIFY,
    FOLLOW,
    REFRESH,
    AUDIT,
    RESPREAD,
    PURGE,
    COMMAND_COUNT
};
/* An optional plan gives only the way to reach Redis. */
enum operands { OPTIONAL_PLAN, ONE_PLAN, MANY_PLANS };

struct command {
    const char *name;
    enum operands operands;
    const char *summary, *details;
    bool (*perform)(struct session *session, struct error *err);
    const struct view *view;
    /* `perform` and `view` find this many zeroed bytes at `result->own`. */
    size_t result_size;
    void (*free_result)(void *own); /* NULL if the result's arena holds all of it */
};

extern const struct command commands[COMMAND_COUNT];

struct exit_meaning {
    const char *code, *meaning;
};

enum { EXIT_MEANINGS = 7 };
extern const struct exit_meaning exit_meanings[EXIT_MEANINGS];

int exit_code_for(const struct error *err);
