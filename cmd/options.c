#include "options.h"

#include "commands/drill/scenarios.h"

#include <getopt.h>

#define AT(member) offsetof(struct call, member)
#define IN(command) (1U << (command))
#define ALL ((1U << COMMAND_COUNT) - 1)
#define WITH_PLAN (IN(PREVIEW) | IN(RUN) | IN(VERIFY) | IN(REFRESH) | IN(PURGE))
#define COMPARING (IN(PREVIEW) | IN(RUN) | IN(REFRESH) | IN(FOLLOW))
#define SCANNING (IN(LEARN) | IN(DISCOVER) | IN(AUDIT) | IN(RESPREAD))

const struct option_row option_rows[] = {
    {"dry-run", NULL, OPTION_FLAG, AT(dry_run), IN(RUN),
     .help = "Write nothing; the same as preview"},
    {"resume", NULL, OPTION_FLAG, AT(options.resume), IN(RUN),
     .help = "Leave keys that are not due"},
    {"compare-with", "URL", OPTION_TEXT, AT(options.compare_with), COMPARING,
     .help = "The Redis to compare with; else PREHEAT_COMPARE_URL"},
    {"shard", "I/N", OPTION_SHARD, AT(options.shard), WITH_PLAN,
     .help = "Work on part I of N, counted from 0"},
    {"every", "DURATION", OPTION_DURATION, AT(options.every), IN(REFRESH),
     .help = "Go on, with a pass this often"},
    {"changed", NULL, OPTION_FLAG, AT(options.changed), IN(REFRESH),
     .help = "Also put right the keys whose rows have changed or gone"},
    {"for", "DURATION", OPTION_DURATION, AT(options.follow_for), IN(FOLLOW),
     .help = "Stop after this long"},
    {"ready-file", "FILE", OPTION_FILE, AT(options.ready_file), IN(FOLLOW),
     .help = "Keep this file while warm and caught up"},
    {"setup", NULL, OPTION_FLAG, AT(options.setup), IN(FOLLOW),
     .help = "Only print the SQL that sets PostgreSQL up"},
    {"drop-slot", NULL, OPTION_FLAG, AT(options.drop_slot), IN(FOLLOW),
     .help = "Only remove the plan's named slot"},
    {"yes", NULL, OPTION_FLAG, AT(options.yes), IN(PURGE) | IN(RESPREAD), .help = "Really do it"},
    {"outside", NULL, OPTION_FLAG, AT(options.outside), IN(PURGE),
     .help = "The keys that fit a tier and that the plan does not give"},
    {"over", "DURATION", OPTION_DURATION, AT(options.over), IN(PURGE),
     .help = "Let the keys expire evenly over this long"},
    {"again", "DURATION", OPTION_DURATION, AT(options.again), IN(PURGE),
     .help = "Delete a second time after this long"},
    {"match", "PATTERN", OPTION_TEXT, AT(options.match), SCANNING | IN(PURGE),
     .help = "Only keys that match, as in SCAN"},
    {"table", "NAME", OPTION_TEXT, AT(options.table), IN(LEARN),
     .help = "The table or view that holds the keys' rows"},
    {"all-rows", NULL, OPTION_FLAG, AT(options.all_rows), IN(LEARN),
     .help = "Also warm the rows that are like the cached ones"},
    {"top", "N", OPTION_COUNT, AT(options.top), IN(DISCOVER),
     .help = "How many keys; 1000 by default"},
    {"from", "FILE", OPTION_FILE, AT(options.from), IN(DISCOVER),
     .help = "Count the reads in a MONITOR capture; - is stdin"},
    {"traffic", "FILE", OPTION_FILE, AT(options.from), IN(PREVIEW),
     .help = "Forecast the hits of a MONITOR capture; - is stdin"},
    {"jitter", "SHARE", OPTION_SHARE, AT(options.jitter), IN(RESPREAD),
     .help = "The largest change, of what is left; 10% by default"},
    {"spread", "WAY", OPTION_TEXT, AT(options.spread), IN(RESPREAD),
     .help = "down shortens TTLs, and is the default; up lengthens", .choices = "down up"},
    {"sample", "N", OPTION_COUNT, AT(options.sample), IN(VERIFY) | IN(LEARN) | IN(AUDIT),
     .help = "Look at only N keys"},
    {"exact", NULL, OPTION_FLAG, AT(options.exact), IN(VERIFY),
     .help = "Compare bytes, not decoded values"},
    {"values", NULL, OPTION_FLAG, AT(options.values), COMPARING | IN(VERIFY),
     .help = "Show the cells that differ, and whole samples"},
    {"rdb", "FILE", OPTION_FILE, AT(options.rdb), IN(AUDIT),
     .help = "Audit this dump, on a throwaway local server"},
    {"database", "N", OPTION_COUNT, AT(options.database), IN(AUDIT),
     .help = "The dump's database; 0 by default", .allows_zero = true},
    {"window", "DURATION", OPTION_DURATION, AT(options.window), IN(AUDIT),
     .help = "Each of the ten windows it watches; 250ms by default"},
    {"max-expiries-per-second", "N", OPTION_COUNT, AT(options.max_expiries_per_second), IN(AUDIT),
     .help = "Exit 3 if more keys expire in one second"},
    {"max-keys-per-second", "N", OPTION_COUNT, AT(options.max_keys_per_second),
     WITH_PLAN | IN(FOLLOW) | SCANNING, .help = "A rate limit that beats the plan's"},
    {"scenario", "NAME", OPTION_NAMES, AT(options.scenarios), IN(DRILL),
     .help = "Play this scenario only; may be repeated", .choices = SCENARIO_NAMES},
    {"clients", "N", OPTION_COUNT, AT(options.clients), IN(DRILL),
     .help = "Concurrent readers; 50 by default"},
    {"duration", "DURATION", OPTION_DURATION, AT(options.duration), IN(DRILL),
     .help = "Of each run; 3s by default"},
    {"max-db-qps", "N", OPTION_COUNT, AT(options.max_db_qps), IN(DRILL),
     .help = "Exit 3 if a protected run's worst second has more"},
    {"tier", "NAME", OPTION_NAMES, AT(options.tiers), WITH_PLAN | IN(DRILL),
     .help = "Work on this tier only; may be repeated"},
    {"redis", "URL", OPTION_TEXT, AT(options.redis_url), ALL,
     .help = "Redis; else PREHEAT_REDIS_URL, else the plan's"},
    {"postgres", "URL", OPTION_TEXT, AT(options.postgres_url), ALL,
     .help = "PostgreSQL; else PREHEAT_POSTGRES_URL, the plan's, or PG*"},
    {"json", NULL, OPTION_FLAG, AT(json), ALL,
     .help = "Print the result as one JSON object, also on failure"},
    {"junit", "FILE", OPTION_FILE, AT(files[OUTPUT_JUNIT]), ALL,
     .help = "Write the result as JUnit XML"},
    {"metrics", "FILE", OPTION_FILE, AT(files[OUTPUT_METRICS]), ALL,
     .help = "Write the result as Prometheus metrics"},
    {"html", "FILE", OPTION_FILE, AT(files[OUTPUT_HTML]), IN(PREVIEW) | IN(RUN) | IN(AUDIT),
     .help = "Write the result as one page, to sign off"},
    {"push", "URL", OPTION_TEXT, AT(push), ALL & ~IN(FOLLOW),
     .help = "Send the metrics to a Pushgateway; else PREHEAT_PUSH_URL"},
    {"listen", "ADDRESS", OPTION_TEXT, AT(listen), IN(FOLLOW) | IN(REFRESH),
     .help = "Serve /metrics, /healthz and /readyz, as at :9187"},
    {"termination-log", "FILE", OPTION_FILE, AT(files[OUTPUT_OUTCOME]), ALL,
     .help = "Write the outcome in one line, for Kubernetes"},
    {"log-format", "FORMAT", OPTION_LOG_FORMAT, AT(log_format), ALL, .help = "text or json",
     .choices = "text json"},
    {"deadline", "DURATION", OPTION_DURATION, AT(options.deadline), ALL,
     .help = "Stop with exit 4 after this long, such as 10m"},
    {"seed", "N", OPTION_COUNT, AT(options.seed), ALL, .help = "Make TTLs and samples repeatable",
     .allows_zero = true},
    {"quiet", NULL, OPTION_FLAG, AT(quiet), ALL, .help = "Print only errors and warnings"},
    {"verbose", NULL, OPTION_FLAG, AT(verbose), ALL, .help = "Log more"},
    {"help", NULL, OPTION_FLAG, AT(help), ALL, .help = "Show help"},
    {"version", NULL, OPTION_FLAG, AT(version), ALL, .help = "Show the version"},
};
const size_t option_row_count = LENGTH(option_rows);

enum { FIRST_ROW = 256, OPERAND = 1 }; /* what getopt_long returns */

static bool parse_shard(const char *text, struct shard *shard, struct error *err) {
    const char *slash = strchr(text, '/');
    if (slash == NULL ||
        !parse_count(show("%.*s", (int)(slash - text), text).text, &shard->index, err) ||
        !parse_count(slash + 1, &shard->count, err) || shard->index >= shard->count ||
        shard->count > CLUSTER_SLOTS)
        return failure(err, ERROR_PLAN, "expected I/N with I from 0 to N-1, such as 0/4, got %s",
                       in_quotes(text).text);
    return true;
}

static bool store(struct call *call, const struct option_row *option, const char *text,
                  struct error *err) {
    void *target = (char *)call + option->offset;
    switch (option->type) {
    case OPTION_FLAG:
        return *(bool *)target = true;
    case OPTION_NAMES:
        names_add(target, text, &call->arena);
        return true;
    case OPTION_COUNT:
        return parse_count(text, target, err) && (*(uint64_t *)target > 0 || option->allows_zero ||
                                                  failure(err, ERROR_PLAN, "must be above 0"));
    case OPTION_DURATION:
    case OPTION_SHARE:
        return (option->type == OPTION_SHARE ? parse_share : parse_duration)(text, target, err) &&
               (*(double *)target > 0 || failure(err, ERROR_PLAN, "must be above 0"));
    case OPTION_SHARD:
        return parse_shard(text, target, err);
    case OPTION_LOG_FORMAT:
        *(enum log_format *)target = strcmp(text, "json") == 0 ? LOG_JSON : LOG_TEXT;
        return strcmp(text, "json") == 0 || strcmp(text, "text") == 0 ||
               failure(err, ERROR_PLAN, "expected text or json");
    default:
        *(const char **)target = text;

        return *text != '\0' || failure(err, ERROR_PLAN, "is empty");
    }
}

static bool find_command(struct call *call, const char *name, struct error *err) {
    const struct command *nearest = commands;
    FOR_EACH (command, commands, COMMAND_COUNT)
        if (strcmp(command->name, name) == 0 ||
            text_distance(name, command->name) < text_distance(name, nearest->name))
            nearest = command;
    if (strcmp(nearest->name, name) == 0) {
        call->command = nearest;
        return true;
    }
    error_set(err, ERROR_PLAN, "unknown command %s", in_quotes(name).text);
    return text_distance(name, nearest->name) <= 2 &&
           failure_hint(err, "did you mean %s?", nearest->name);
}

/* Only the option's name is quoted: its value may be a secret. */
static bool refuse_option(const char *argument, bool lacks_value, struct error *err) {
    const struct shown name = show("%.*s", (int)strcspn(argument, "="), argument);
    if (lacks_value)
        return failure(err, ERROR_PLAN, "%s needs a value", name.text);
    if (optopt >= FIRST_ROW)
        return failure(err, ERROR_PLAN, "%s takes no value", name.text);
    error_set(err, ERROR_PLAN, "unknown option %s",
              optopt > 0 ? show("-%c", optopt).text : name.text);
    for (size_t i = 0; optopt == 0 && i < option_row_count; i++)
        if (text_distance(name.text + strlen("--"), option_rows[i].name) <= 2)
            error_hint(err, "did you mean --%s?", option_rows[i].name);
    return false;
}

static bool take_operand(struct call *call, const char *text, struct error *err) {
    if (call->command != NULL) {
        names_add(&call->options.plans, text, &call->arena);
        return true;
    }
    if (strcmp(text, "help") == 0)
        return call->help = true;
    return find_command(call, text, err);
}

static bool take(struct call *call, int code, char **argv, size_t *given, struct error *err) {
    if (code == OPERAND)
        return take_operand(call, optarg, err);
    if (code == 'h')
        return call->help = true;
    if (code < FIRST_ROW)
        return refuse_option(argv[optind - 1], code == ':', err);
    const struct option_row *option = &option_rows[code - FIRST_ROW];
    given[code - FIRST_ROW]++;
    return store(call, option, optarg, err) || failure_in(err, "--%s", option->name);
}

bool call_uses_tiers(const struct call *call) {
    return call->command->operands == ONE_PLAN ||
           (call->command == &commands[PURGE] && call->options.match == NULL);
}

static size_t times_given(const size_t *given, const char *name) {
    size_t i = 0;
    while (strcmp(option_rows[i].name, name) != 0)
        i++;
    return given[i];
}

/* Fails if either of two options was given, and names the first that was. */
static bool refuse_either(const size_t *given, const char *one, const char *other, const char *why,
                          struct error *err) {
    const char *name = times_given(given, one) > 0 ? one : other;
    return times_given(given, name) == 0 || failure(err, ERROR_PLAN, "--%s %s", name, why);
}

/* An option that was ignored here would remove other keys than the user meant. */
static bool check_purge(const struct call *call, const size_t *given, struct error *err) {
    if (call_uses_tiers(call))
        return call->options.plans.count == 1 ||
               failure(err, ERROR_PLAN, "purge takes one plan, or --match");
    if (times_given(given, "match") > 1)
        return failure(err, ERROR_PLAN, "purge takes one --match; call it for each pattern");
    return refuse_either(given, "shard", "tier",
                         "chooses among a plan's keys, so it cannot be used with --match", err);
}

static bool check_audit(const struct call *call, const size_t *given, struct error *err) {
    if (call->options.rdb == NULL)
        return times_given(given, "database") == 0 ||
               failure(err, ERROR_PLAN,
                       "--database needs --rdb; for a live Redis, end the URL with /N");
    return refuse_either(given, "window", "redis",
                         "is for a live Redis, so it cannot be used with --rdb", err) &&
           (call->options.plans.count == 0 ||
            failure(err, ERROR_PLAN, "a plan names a live Redis, so it cannot be used with --rdb"));
}

static bool check_call(const struct call *call, const size_t *given, struct error *err) {
    const struct command *command = call->command;
    if (command == NULL)
        return failure(err, ERROR_PLAN, "no command was given");
    for (size_t i = 0; i < option_row_count; i++)
        if (given[i] > 0 && !option_applies(&option_rows[i], command))
            return failure(err, ERROR_PLAN, "%s does not take --%s", command->name,
                           option_rows[i].name);
    if (command == &commands[PURGE] && !check_purge(call, given, err))
        return false;
    if (command == &commands[AUDIT] && !check_audit(call, given, err))
        return false;
    if (call->listen != NULL &&
        (command == &commands[FOLLOW] ? call->options.setup || call->options.drop_slot
                                      : call->options.every == 0))
        return failure(err, ERROR_PLAN,
                       "--listen is for follow and refresh --every, which go on; a job that ends "
                       "can use --push");
    if (call->push != NULL && (!url_is_http(call->push) || strpbrk(call->push, "?#") != NULL))
        return failure(err, ERROR_PLAN,
                       "--push takes a Pushgateway's URL, such as http://pushgateway:9091");
    const size_t plans = call->options.plans.count;
    if (command->operands == OPTIONAL_PLAN ? plans > 1
        : command->operands == ONE_PLAN    ? plans != 1
                                           : plans == 0)
        return failure(err, ERROR_PLAN, "%s takes %s", command->name,
                       (const char *[]){"at most one plan", "one plan",
                                        "one or more plans"}[command->operands]);
    return true;
}

static const char *from_environment(const char *name) {
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : NULL;
}

bool call_parse(struct call *call, int argc, char **argv, struct error *err) {
    *call = (struct call){.options = {.deadline = NEVER,
                                      .redis_url = from_environment("PREHEAT_REDIS_URL"),
                                      .postgres_url = from_environment("PREHEAT_POSTGRES_URL"),
                                      .compare_with = from_environment("PREHEAT_COMPARE_URL"),
                                      .seed = random_entropy(),
                                      .shard = WHOLE_PLAN,
                                      .top = 1000,
                                      .jitter = 0.1,
                                      .spread = "down"}};
    struct option table[LENGTH(option_rows) + 1] = {0};
    for (size_t i = 0; i < option_row_count; i++)
        table[i] = (struct option){option_rows[i].name, option_rows[i].argument != NULL, NULL,
                                   FIRST_ROW + (int)i};
    size_t given[LENGTH(option_rows)] = {0};
    bool ok = true;
    struct error later;
    for (int code; (code = getopt_long(argc, argv, "-:h", table, NULL)) != -1;)
        ok &= take(call, code, argv, given, ok ? err : &later);
    for (; optind < argc; optind++) /* after -- */
        ok &= take_operand(call, argv[optind], ok ? err : &later);
    if (call->push == NULL && call->command != &commands[FOLLOW] &&
        call->command != &commands[CHECK])
        call->push = from_environment("PREHEAT_PUSH_URL");
    ok = ok && (call->help || call->version || check_call(call, given, err));
    if (!ok && err->hint[0] == '\0')
        error_hint(err, "see preheat %s%s--help", call->command ? call->command->name : "",
                   call->command ? " " : "");
    call->options.command = call->command != NULL ? call->command->name : NULL;
    call->options.deadline += clock_now(); /* it was given as a duration */
    return ok;
}
