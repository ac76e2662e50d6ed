/* The table of options, and the command line that it describes. */
#pragma once

#include "commands.h"

#include "base/log.h"
#include "http/prometheus.h"

/* Each type, and what `struct call` stores it as. */
enum option_type {
    OPTION_FLAG,       /* bool */
    OPTION_TEXT,       /* const char * */
    OPTION_FILE,       /* const char * */
    OPTION_NAMES,      /* struct names; may be repeated */
    OPTION_COUNT,      /* uint64_t */
    OPTION_DURATION,   /* double */
    OPTION_SHARE,      /* double */
    OPTION_SHARD,      /* struct shard */
    OPTION_LOG_FORMAT, /* enum log_format */

};

struct option_row {
    const char *name, *argument;
    enum option_type type;
    size_t offset;
    unsigned commands; /* a bit for each command_id */
    const char *help;
    const char *choices; /* for completion, with spaces between them */
    bool allows_zero;
};

extern const struct option_row option_rows[];
extern const size_t option_row_count;

static inline bool option_applies(const struct option_row *option, const struct command *command) {
    return (option->commands >> (command - commands) & 1) != 0;
}

static inline bool option_is_common(const struct option_row *option) {
    return option->commands == (1U << COMMAND_COUNT) - 1;
}

enum output_file { OUTPUT_JUNIT, OUTPUT_METRICS, OUTPUT_HTML, OUTPUT_OUTCOME, OUTPUT_FILES };

struct call {
    const struct command *command; /* NULL if none was named */
    struct options options;
    bool json, quiet, verbose, help, version, dry_run;
    enum log_format log_format;
    const char *files[OUTPUT_FILES], *listen, *push;
    struct listener listener; /* open while the command runs, if `listen` is set */
    struct arena arena;
};

/* Fails with ERROR_PLAN, but parses the rest, so that --json and the like apply to the error. */
bool call_parse(struct call *call, int argc, char **argv, struct error *err);
/* Whether the call works on one plan's tiers. For a call that has a command. */
bool call_uses_tiers(const struct call *call);

/* The help of one command, or of the program if it is NULL. */
void help_print(FILE *out, const struct command *command);
/* The heading of the group that begins with this command, or NULL. */
const char *help_heading(const struct command *command);
/* " PLAN", " PLAN..." or " [PLAN]". */
const char *help_operands(const struct command *command);
