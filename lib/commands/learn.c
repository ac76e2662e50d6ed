#include "commands/learn.h"

#include "base/log.h"
#include "infer/compare.h"
#include "infer/plan_text.h"
#include "store/keyspace_scan.h"

#include <ctype.h>

static const double DEFAULT_RATE = 50000;

static bool has_tier(const struct learn_result *learned, const char *name) {
    for (size_t i = 0; i < learned->tier_count; i++)
        if (strcmp(learned->tiers[i].draft.name, name) == 0)
            return true;
    return false;
}

static bool is_plain_separator(char c) {
    return ispunct((unsigned char)c) && strchr("*?[\\", c) == NULL;
}

/* A glob that takes the keys of both: the whole words that they begin and end with stay. */
static struct slice join_globs(struct slice a, struct slice b, struct arena *arena) {
    const size_t shorter = MIN(a.length, b.length);
    size_t head = 0, tail = 0;
    for (size_t i = 0; i < shorter && a.data[i] == b.data[i]; i++)
        head = is_plain_separator(a.data[i]) ? i + 1 : head;
    for (size_t i = 1; head + i <= shorter && a.data[a.length - i] == b.data[b.length - i]; i++)
        tail = is_plain_separator(a.data[a.length - i]) ? i : tail;
    return slice_of(
        arena_printf(arena, "%.*s*%.*s", (int)head, a.data, (int)tail, a.data + a.length - tail));
}

/* Patterns such as cart:acme:* and cart:globex:* may prove to be one tier. */
static void add_tier(struct learn_result *learned, struct draft draft, const struct key_group *keys,
                     struct arena *arena) {
    for (size_t i = 0; i < learned->tier_count; i++) {
        struct draft *earlier = &learned->tiers[i].draft;
        if (setting_equal(earlier->key, draft.key) && setting_equal(earlier->cache, draft.cache)) {
            earlier->glob = join_globs(earlier->glob, draft.glob, arena);
            return;
        }
    }
    const char *table = draft.name;
    for (size_t number = 2; has_tier(learned, draft.name); number++)
        draft.name = arena_printf(arena, "%s-%zu", table, number);
    learned->tiers[learned->tier_count++] = (struct learned_tier){draft, .keys = *keys};
}

static bool has_models(const struct live_values *values) {
    for (size_t i = 0; i < values->count; i++)
        if (datum_is_model(&values->seen[i].datum))
            return true;
    return false;
}

static const struct passed_over *find_models(const struct learn_result *learned) {
    for (size_t i = 0; i < learned->other_count; i++)
        if (learned->others[i].needs_command)
            return &learned->others[i];
    return NULL;
}

static bool learn_group(struct session *session, const struct tables *tables,
                        const struct key_group *group, struct error *err) {
    struct learn_result *learned = session->result->own;
    struct arena *arena = &session->result->arena, scratch = {0};
    struct live_values values;
    struct origin origin = {0};
    bool ok = live_values_read(session, group, &scratch, &values, err);
    const bool are_models = ok && has_models(&values);
    if (ok && values.count > 0 && !are_models)
        ok = origin_find(session, tables, session->options->table != NULL, &values, &scratch,
                         &origin, err);
    if (ok && origin.key.table != NULL) {
        add_tier(learned, draft_from_origin(&origin, &values, group->glob, arena), group, arena);
    } else if (ok) {
        const char *obstacle = are_models
                                   ? "they hold an ORM's model instances, which need value.command"
                               : values.count == 0 ? values.obstacle
                                                   : origin.obstacle;
        learned->others[learned->other_count++] = (struct passed_over){
            group->glob, group->count,
            obstacle != NULL ? arena_printf(arena, "%s", obstacle) : "no table holds their values",
            are_models};
        if (origin.obstacle != NULL || are_models)
            session_warn(session, "could not learn %s: %s", show_quoted(group->glob).text,
                         obstacle);
    }
    arena_free(&origin.arena);
    arena_free(&scratch);
    return ok;
}

static bool learn_keys(struct session *session, const struct tables *tables, struct error *err) {
    struct learn_result *learned = session->result->own;
    struct key_group *groups;
    size_t count;
    if (!live_keys_scan(session, &session->result->arena, &groups, &count, &learned->scanned, err))
        return false;
    if (count > LEARN_MOST_PATTERNS)
        session_warn(session,
                     "looked at only the %d commonest of %zu patterns; narrow them with --match",
                     LEARN_MOST_PATTERNS, count);
    for (size_t i = 0; i < MIN(count, LEARN_MOST_PATTERNS); i++)
        if (!learn_group(session, tables, &groups[i], err))
            return false;
    return true;
}

static void write_plan(struct learn_result *learned) {
    if (learned->tier_count > 0)
        plan_text_begin(&learned->text);
    for (size_t i = 0; i < learned->tier_count; i++)
        plan_text_add_tier(&learned->text, &learned->tiers[i].draft);
    for (size_t i = 0; i < learned->other_count; i++) {
        const struct passed_over *other = &learned->others[i];
        plan_text_add_comment(&learned->text, 0, "Left out: %s (%s): %s", other->glob.data,
                              show_counted(other->count, "key").text, other->reason);
    }
}

/* Reads the text as `run` would, and compares its tiers with their keys. If the plan or the server
 * refuses it, `refusal` says why. */
static bool compare_plan(struct session *session, struct error *refusal, struct error *err) {
    struct learn_result *learned = session->result->own;
    struct problems problems = {0}, *const given_problems = session->problems;
    const struct plan *given_plan = session->plan;
    struct sources sources = {0};
    plan_parse(&learned->plan, "learned.yaml", buffer_slice(&learned->text), &problems);
    session->plan = &learned->plan;
    session->problems = &problems;
    struct error cause;
    bool ok = problems_check(&problems, &cause) && sources_open(&sources, session, &cause);
    for (size_t i = 0; ok && i < sources.count; i++) {
        struct learned_tier *tier = &learned->tiers[i];
        ok = tier->keys.name_count == 0 ||
             compare_keys(&sources.at[i], tier->keys.names, tier->keys.name_count,
                          &tier->comparison, &cause);
    }
    session_settle(session);
    sources_free(&sources);
    session->plan = given_plan;
    session->problems = given_problems;
    problems_free(&problems);
    if (!ok)
        *(cause.kind == ERROR_PLAN ? refusal : err) = cause;
    return ok || cause.kind == ERROR_PLAN;
}

static const char *fault_of(const struct learned_tier *tier, const struct error *refusal,
                            struct arena *arena) {
    const struct comparison *comparison = &tier->comparison;
    if (tier->draft.doubts.count > 0)
        return tier->draft.doubts.at[0];
    if (refusal->kind != ERROR_NONE)
        return arena_printf(arena, "%s", refusal->message);
    if (tier->keys.name_count == 0)
        return "no key in Redis shows its rows, so its key, value and TTL are guesses";
    if (comparison->finding == FINDING_SAME || comparison->finding == FINDING_CHANGED)
        return NULL;
    return arena_printf(arena, "the comparison found it %s%s%s", finding_name(comparison->finding),
                        comparison->reason != NULL ? ": " : "",
                        comparison->reason != NULL ? comparison->reason : "");
}

static bool judge(struct session *session, const struct error *refusal, struct error *err) {
    struct result *result = session->result;
    struct learn_result *learned = result->own;
    bool ok = true;
    for (size_t i = 0; i < learned->tier_count; i++) {
        struct learned_tier *tier = &learned->tiers[i];
        const struct shown name = show_quoted(slice_of(tier->draft.name));
        tier->fault = fault_of(tier, refusal, &result->arena);
        if (tier->fault == NULL) {
            log_line(LOG_INFO, "tier %s is proved on %s: %s", name.text,
                     show_counted(comparison_size(&tier->comparison), "key").text,
                     finding_name(tier->comparison.finding));
            continue;
        }
        const char *finding =
            arena_printf(&result->arena, "tier %s is unproved: %s", name.text, tier->fault);
        result_note(result, &result->findings, finding);
        plan_text_add_comment(&learned->text, 0, "UNPROVED: tier %s: %s", name.text, tier->fault);
        if (ok) {
            ok = failure(err, ERROR_BLOCKED, "%s", finding);
            error_hint(err, "mend what the plan marks, and then compare it with preheat preview");
        }
    }
    return ok;
}

static bool refuse_empty(const struct learn_result *learned, const char *match, struct error *err) {
    const struct passed_over *models = find_models(learned);
    if (models != NULL) {
        error_set(err, ERROR_BLOCKED, "no plan was learned; the keys %s hold model instances",
                  show_quoted(models->glob).text);
        return failure_hint(err, "only the application's code can make them: write a tier with "
                                 "value.command, as docs/encoders.md shows");
    }
    if (learned->other_count > 0) {
        error_set(err, ERROR_BLOCKED, "no plan was learned; the commonest keys are %s, and %s",
                  show_quoted(learned->others[0].glob).text, learned->others[0].reason);
        return failure_hint(err, "name their table or view with --table");
    }
    error_set(err, ERROR_BLOCKED, "no key was found to learn from");
    return failure_hint(
        err, "%s; --table NAME drafts a plan with no keys",
        match != NULL ? "--match takes whole keys, with the framework's prefix, as in '*product:*'"
                      : "give the URL of a Redis that the application has filled, with its "
                        "database number, as in redis://cache/1");
}

static bool learn(struct session *session, struct error *err) {
    struct learn_result *learned = session->result->own;
    struct arena *arena = &session->result->arena;
    const char *table = session->options->table;
    struct tables tables;
    struct error refusal = {0};
    session_limit_keys(session, DEFAULT_RATE);
    if (!keyspace_scan_connect(session, table != NULL ? REDIS_IF_GIVEN : REDIS_READS, err) ||
        !session_open_postgres(session, err) || !tables_read(session->pg, arena, &tables, err) ||
        (table != NULL && !tables_keep_named(&tables, table, err)) ||
        (session->redis != NULL && !learn_keys(session, &tables, err)))
        return false;
    if (learned->tier_count == 0 && table != NULL && find_models(learned) == NULL)
        add_tier(learned, draft_from_table(&tables.at[0], session->options->match, arena),
                 &(struct key_group){0}, arena);
    write_plan(learned);
    if (learned->tier_count == 0)
        return refuse_empty(learned, session->options->match, err);
    if (compare_plan(session, &refusal, err))
        return judge(session, &refusal, err);
    learned->text.length = learned->tier_count = 0;
    return false;
}

bool command_learn(struct session *session, struct error *err) {
    const bool ok = learn(session, err);
    session_settle(session);
    return ok;
}

void learn_result_free(void *own) {
    struct learn_result *learned = own;
    buffer_free(&learned->text);
    plan_free(&learned->plan);
}
