/* The table of commands. */
#pragma once

#include "commands/commands.h"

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
    const struct command_ops *ops;
};

extern const struct command commands[COMMAND_COUNT];

struct exit_meaning {
    const char *code, *meaning;
};

enum { EXIT_MEANINGS = 7 };
extern const struct exit_meaning exit_meanings[EXIT_MEANINGS];

int exit_code_for(const struct error *err);
