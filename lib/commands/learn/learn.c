/* `learn`: a plan for the keys that the application wrote, proved against them. Its text is that
 * plan. */
#include "base/log.h"
#include "commands/commands.h"
#include "commands/learn/draft.h"
#include "compare/compare.h"
#include "store/keyspace_scan.h"

#include <ctype.h>

enum { LEARN_MOST_PATTERNS = 100 };

struct learn_result {
    struct key_groups groups;
    struct learned_tier {
        struct draft draft;
        struct key_group keys; /* none for a draft from --table */
        struct seen_keys seen;
        struct comparison comparison;
        const char *fault; /* why it is not proved, or NULL */
    } tiers[LEARN_MOST_PATTERNS];
    size_t tier_count;
    struct passed_over {
        const struct key_group *keys;
        const char *reason;
    } others[LEARN_MOST_PATTERNS];
    const struct key_group
        *models; /* the first whose values only the application's code can make */
    size_t other_count;
    struct buffer text; /* the plan; empty if the command stopped before it had one */
};

static const double DEFAULT_RATE = 50000;
/* The lists of keys, which a tier with time keys has twice, must fit in a plan's 8 MiB. */
static const double ROOM_FOR_LISTS = 3.5 * (1 << 20);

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
static void add_tier(struct learn_result *learned, const struct draft *draft,
                     const struct key_group *keys, struct arena *arena) {
    FOR_EACH (earlier, learned->tiers, learned->tier_count)
        if (setting_equal(earlier->draft.key, draft->key) &&
            setting_equal(earlier->draft.cache, draft->cache)) {
            earlier->keys.glob = join_globs(earlier->keys.glob, keys->glob, arena);
            key_group_join(&earlier->keys, keys, arena);
            return;
        }
    learned->tiers[learned->tier_count++] = (struct learned_tier){*draft, .keys = *keys};
}

/* Moves `rest` to before its last word outside any placeholder, and returns that word or "". */
static const char *take_last_word(struct slice *rest, struct arena *arena) {
    for (bool is_inside = false; rest->length > 0; rest->length--) {
        const char last = rest->data[rest->length - 1];
        is_inside = last == '}' || (is_inside && last != '{');
        if (!is_inside && isalpha((unsigned char)last))
            break;
    }
    const size_t end = rest->length;
    while (rest->length > 0 && isalpha((unsigned char)rest->data[rest->length - 1]))
        rest->length--;
    char *word = arena_copy(arena, rest->data + rest->length, end - rest->length);
    for (char *letter = word; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return word;
}

static bool has_tier(const struct learn_result *learned, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(learned->tiers[i].draft.name, name) == 0)
            return true;
    return false;
}

/* A tier is named for its table. Where several share one, the last word that tells their keys apart
 * is the name: `detail` for product:{id}:detail beside product:{id}. */
static void name_tier(struct learn_result *learned, size_t index, struct arena *arena) {
    struct draft *draft = &learned->tiers[index].draft;
    struct slice rest = slice_of(draft->key);
    for (const char *word; *(word = take_last_word(&rest, arena)) != '\0';) {
        bool tells_apart = false;
        for (size_t i = 0; i < learned->tier_count; i++) {
            const struct draft *other = &learned->tiers[i].draft;
            tells_apart |= other->table == draft->table && strcasestr(other->key, word) == NULL;
        }
        if (tells_apart && strlen(word) > 1 && !text_names_table(slice_of(word), draft->table)) {
            draft->name = word;
            break;
        }
    }
    const char *name = draft->name;
    for (size_t number = 2; has_tier(learned, index, draft->name); number++)
        draft->name = arena_printf(arena, "%s-%zu", name, number);
}

/* A pattern such as 'shop:*' takes the sessions too, and does not ask for them. One that asks has
 * a word of the key, other than a prefix that all the application's keys may have. */
static bool is_asked_for(const struct draft *draft, const char *match, struct arena *arena) {
    struct slice rest = slice_of(draft->key);
    const char *word = take_last_word(&rest, arena);
    if (match == NULL || *word == '\0')
        return match != NULL && match[strspn(match, "*")] != '\0';
    while (strcasestr(match, word) == NULL) {
        word = take_last_word(&rest, arena);
        if (*word == '\0' || (rest.length == 0 && !text_names_table(slice_of(word), draft->table)))
            return false;
    }
    return true;
}

static bool learn_group(struct session *session, const struct tables *tables,
                        const struct key_group *group, struct error *err) {
    struct learn_result *learned = session->result->own;
    struct arena *arena = &session->result->arena;
    SCOPED(arena) scratch = {0};
    struct live_values values;
    struct value_origin origin = {0};
    if (!live_values_read(session, group, &scratch, &values, err))
        return false;
    FOR_EACH (seen, values.seen, values.count) {
        if (datum_is_model(&seen->datum)) {
            origin.obstacle = "they hold an ORM's model instances, which need value.command";
            learned->models = learned->models != NULL ? learned->models : group;
        }
    }
    const bool ok = values.count == 0 || origin.obstacle != NULL ||
                    origin_find(session, tables, session->options->table != NULL, &values, &scratch,
                                &origin, err);
    const char *reason = values.count == 0 ? values.obstacle : origin.obstacle;
    if (ok && origin.key.table != NULL) {
        const struct draft draft = draft_from_origin(&origin, &values, arena);
        if (draft.secret == NULL || is_asked_for(&draft, session->options->match, &scratch))
            add_tier(learned, &draft, group, arena);
        else
            learned->others[learned->other_count++] = (struct passed_over){
                group,
                arena_printf(arena, "%s; to learn them anyway, give their pattern to --match",
                             draft.secret)};
    } else if (ok) {
        learned->others[learned->other_count++] = (struct passed_over){
            group,
            arena_printf(arena, "%s", reason != NULL ? reason : "no table holds their values")};
        if (origin.obstacle != NULL)
            session_warn(session, "could not learn %s: %s", show_quoted(group->glob).text, reason);
    }
    arena_free(&origin.arena);
    return ok;
}

static void find_time_key(struct draft *draft, struct slice name, struct arena *arena) {
    const struct template *key = &draft->whole_key;
    SCOPED(buffer) text = {0};
    struct slice values[TEMPLATE_MAX_NAMES];
    const struct time_keys *rule = time_keys_of(name, &text);
    const size_t prefix =
        rule != NULL ? (size_t)(slice_find(name, slice_of(rule->mark)) - name.data) : 0;
    if (rule != NULL && key->text != NULL && prefix >= key->prefix_length &&
        prefix <= key->literals[0].length &&
        template_match(key, buffer_slice(&text), values) == MATCH_ONE) {
        text.length = 0;
        template_spell_literal(&text,
                               slice_from((struct slice){name.data, prefix}, key->prefix_length));
        draft->time_keys = rule;
        draft->time_key =
            arena_printf(arena, "%s%s%s", buffer_text(&text), rule->mark, draft->key + text.length);
    }
}

static bool learn_keys(struct session *session, const struct tables *tables, struct error *err) {
    struct learn_result *learned = session->result->own;
    struct arena *arena = &session->result->arena;
    struct key_groups *groups = &learned->groups;
    SCOPED(buffer) unused = {0};
    if (!live_keys_scan(session, true, arena, groups, err))
        return false;
    if (groups->count > LEARN_MOST_PATTERNS)
        session_warn(session,
                     "looked at only the %d commonest of %zu patterns; narrow them with --match",
                     LEARN_MOST_PATTERNS, groups->count);
    for (size_t i = 0; i < MIN(groups->count, LEARN_MOST_PATTERNS); i++)
        if (time_keys_of(groups->at[i].keys[0].name, &unused) == NULL &&
            !learn_group(session, tables, &groups->at[i], err))
            return false;
    for (size_t i = 0; i < learned->tier_count; i++) {
        name_tier(learned, i, arena);
        for (size_t j = 0; j < groups->count; j++)
            find_time_key(&learned->tiers[i].draft, groups->at[j].keys[0].name, arena);
    }
    return true;
}

/* Reads the text as `run` would. With a `tier`, compares the text's first tier with those keys. */
static bool try_text(struct session *session, struct slice text, struct learned_tier *tier,
                     struct error *err) {
    struct problems problems = {0}, *const given_problems = session->problems;
    const struct plan *given_plan = session->plan;
    SCOPED(plan) plan = {0};
    SCOPED(sources) sources = {0};
    plan_parse(&plan, "learned.yaml", text, &problems);
    session->plan = &plan;
    session->problems = &problems;
    const bool ok = problems_check(&problems, err) && sources_open(&sources, session, err) &&
                    (tier == NULL || compare_keys(&sources.at[0], tier->seen.proof,
                                                  tier->seen.proof_count, &tier->comparison, err));
    if (!ok && err->kind != ERROR_PLAN)
        session_settle(session);
    session->plan = given_plan;
    session->problems = given_problems;
    problems_free(&problems);
    return ok;
}

/* A tier of all rows is compared as one that lists the keys. Otherwise only the keys whose rows
 * happen to come first would be. */
static bool compare_tier(struct session *session, struct learned_tier *tier, struct error *err) {
    struct seen_keys sample = tier->seen;
    sample.count = sample.proof_count;
    sample.is_widened = false;
    SCOPED(buffer) text = {0};
    buffer_add(&text, LITERAL(PLAN_TEXT_START));
    plan_text_add_tier(&text, &tier->draft, &sample, SIZE_MAX);
    return try_text(session, buffer_slice(&text), tier, err);
}

/* Lists that hold other rows are not among the hot keys, so more of them can be borne there. */
static void note_other_lists(const struct session *session, struct learned_tier *tier) {
    const struct seen_keys *seen = &tier->seen;
    struct arena *arena = &session->result->arena;
    if (seen->other_lists * (seen->is_widened ? 10 : 2) > seen->lists)
        names_printf(
            &tier->draft.to_mend, arena,
            "%s of %s hold other rows than %s has for them; give the query the application's "
            "condition or limit",
            show_count(seen->other_lists).text, show_counted(seen->lists, "key").text,
            tier->draft.table->sql_name);
}

static const char *fault_of(const struct learned_tier *tier, struct arena *arena) {
    const struct comparison *comparison = &tier->comparison;
    if (tier->draft.to_mend.count > 0)
        return tier->draft.to_mend.at[0];
    if (tier->seen.open_gap != NULL)
        return arena_printf(arena,
                            "the cache lacks a group of rows that differ in the column %s, and no "
                            "condition could be written for it; give the query the application's "
                            "rule, or leave out --all-rows",
                            tier->seen.open_gap);
    if (tier->keys.count == 0)
        return "no key in Redis shows its rows, so its key, value and TTL are guesses";
    if (tier->seen.count == 0)
        return "no key holds a row that its query gives";
    if (comparison->proof == PROOF_PROVED)
        return NULL;
    return arena_printf(arena, "the comparison found it %s%s%s", finding_name(comparison->finding),
                        comparison->reason != NULL ? ": " : "",
                        comparison->reason != NULL ? comparison->reason : "");
}

static void log_proof(struct session *session, const struct learned_tier *tier) {
    const struct seen_keys *seen = &tier->seen;
    const struct shown name = in_quotes(tier->draft.name);
    log_line(LOG_INFO, "tier %s is proved on %s of %s: %s", name.text,
             show_count(comparison_size(&tier->comparison)).text,
             show_counted(seen->count, "key").text, finding_name(tier->comparison.finding));
    if (session->options->all_rows && !seen->is_widened)
        session_warn(session,
                     "tier %s: --all-rows does not widen it, since it has keys with no TTL, and a "
                     "new key would expire with the application's changes to it",
                     name.text);
    if (!seen->is_widened)
        return;
    log_line(LOG_INFO, "tier %s has %s, and leaves out %s of %s", name.text,
             show_counted(seen->conditions.count, "condition").text,
             show_count(seen->rows_left_out).text, show_counted(seen->rows, "row").text);
    if (seen->refused + seen->other_lists > 0)
        session_warn(session,
                     "tier %s: %s lack rows that its conditions allow; if the application hides "
                     "them, add its rule to the query, or leave out --all-rows",
                     name.text, show_counted(seen->refused + seen->other_lists, "key").text);
}

/* Adds the tier to the plan: as a comment if it has keys and they do not prove it. */
static bool prove_tier(struct session *session, struct learned_tier *tier, struct error *err) {
    struct result *result = session->result;
    struct learn_result *learned = result->own;
    const bool has_keys = tier->keys.count > 0;
    const double share = (double)tier->keys.count / (double)MAX(learned->groups.scanned, 1);
    struct error cause;
    bool ok = !has_keys || seen_keys_study(session, &tier->draft, &tier->keys, &result->arena,
                                           &tier->seen, &cause);
    note_other_lists(session, tier);
    SCOPED(buffer) text = {0};
    buffer_add(&text, LITERAL(PLAN_TEXT_START));
    plan_text_add_tier(&text, &tier->draft, has_keys ? &tier->seen : NULL,
                       (size_t)(ROOM_FOR_LISTS * share));
    if (ok && tier->draft.to_mend.count == 0 && (!has_keys || tier->seen.count > 0))
        ok = try_text(session, buffer_slice(&text), NULL, &cause) &&
             (!has_keys || compare_tier(session, tier, &cause));
    tier->fault =
        ok ? fault_of(tier, &result->arena) : arena_printf(&result->arena, "%s", cause.message);
    const struct slice own = slice_from(buffer_slice(&text), strlen(PLAN_TEXT_START));
    if (tier->fault != NULL)
        plan_text_add_comment(&learned->text, 0, "UNPROVED: tier %s: %s",
                              in_quotes(tier->draft.name).text, tier->fault);
    else
        log_proof(session, tier);
    plan_text_add_lines(&learned->text, tier->fault != NULL && has_keys ? "# " : "", own);
    return ok || cause.kind == ERROR_PLAN || failure_from(err, &cause);
}

static bool judge(struct result *result, struct error *err) {
    const struct learn_result *learned = result->own;
    bool ok = true;
    FOR_EACH (tier, learned->tiers, learned->tier_count) {
        if (tier->fault == NULL)
            continue;
        const char *finding = arena_printf(&result->arena, "tier %s is unproved: %s",
                                           in_quotes(tier->draft.name).text, tier->fault);
        result_note(result, &result->findings, finding);
        if (ok) {
            ok = failure(err, ERROR_BLOCKED, "%s", finding);
            error_hint(err, "mend what the plan marks%s, and then compare it with preheat preview",
                       tier->keys.count > 0 ? ", take the # off that tier's lines" : "");
        }
    }
    return ok;
}

static bool refuse_empty(const struct learn_result *learned, const char *match, struct error *err) {
    if (learned->models != NULL) {
        error_set(err, ERROR_BLOCKED, "no plan was learned; the keys %s hold model instances",
                  show_quoted(learned->models->glob).text);
        return failure_hint(err, "only the application's code can make them: write a tier with "
                                 "value.command, as docs/encoders.md shows");
    }
    if (learned->other_count > 0) {
        error_set(err, ERROR_BLOCKED, "no plan was learned; the commonest keys are %s, and %s",
                  show_quoted(learned->others[0].keys->glob).text, learned->others[0].reason);
        return failure_hint(err, "choose keys with --match, or name their table with --table");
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
    session_limit_keys(session, DEFAULT_RATE);
    if (!keyspace_scan_connect(session, table != NULL ? REDIS_IF_GIVEN : REDIS_READS, err) ||
        !session_open_postgres(session, err) || !tables_read(session->pg, arena, &tables, err) ||
        (table != NULL && !tables_keep_named(&tables, table, err)) ||
        (session->redis != NULL && !learn_keys(session, &tables, err)))
        return false;
    if (learned->tier_count == 0 && table != NULL && learned->models == NULL)
        learned->tiers[learned->tier_count++].draft =
            draft_from_table(&tables.at[0], session->options->match, arena);
    if (learned->tier_count > 0)
        buffer_add(&learned->text, LITERAL(PLAN_TEXT_START));
    for (size_t i = 0; i < learned->tier_count; i++) {
        if (!prove_tier(session, &learned->tiers[i], err)) {
            learned->text.length = learned->tier_count = 0;
            return false;
        }
    }
    FOR_EACH (other, learned->others, learned->other_count)
        plan_text_add_comment(&learned->text, 0, "Left out: %s (%s): %s", other->keys->glob.data,
                              show_counted(other->keys->count, "key").text, other->reason);
    if (learned->groups.is_sample && !session->options->all_rows)
        plan_text_add_comment(&learned->text, 0,
                              "The scan stopped after %s. A larger --sample lists more.",
                              show_counted(learned->groups.scanned, "key").text);
    return learned->tier_count > 0 ? judge(session->result, err)
                                   : refuse_empty(learned, session->options->match, err);
}

static bool command_learn(struct session *session, struct error *err) {
    session->result->is_data = true;
    const bool ok = learn(session, err);
    session_settle(session);
    return ok;
}

static void learn_result_free(void *own) {
    buffer_free(&((struct learn_result *)own)->text);
}

static json_t *json_from_tier(const struct learned_tier *tier) {
    const struct draft *draft = &tier->draft;
    const enum finding finding = tier->comparison.finding;
    return JSON_OBJECT(
        PAIR("name", draft->name), PAIR("key", draft->key), PAIR("table", draft->table->sql_name),
        PAIR("pattern", tier->keys.glob.data), PAIR("failed", (bool)(tier->fault != NULL)),
        PAIR("finding", finding_name(finding != FINDING_NONE ? finding : FINDING_UNKNOWN)),
        PAIR("checked", comparison_size(&tier->comparison)), PAIR("keys", tier->seen.count),
        PAIR("rows_left_out",
             tier->seen.rows > 0 ? json_from_count(tier->seen.rows_left_out) : json_null()),
        PAIR("unexplained", json_from_texts(draft->unexplained.at, draft->unexplained.count)));
}

static void add_json(json_t *root, const struct result *result) {
    const struct learn_result *learned = result->own;
    json_t *tiers = json_array(), *others = json_array();
    for (size_t i = 0; learned->text.length > 0 && i < learned->tier_count; i++)
        json_array_append_new(tiers, json_from_tier(&learned->tiers[i]));
    FOR_EACH (other, learned->others, learned->other_count)
        JSON_APPEND(others, PAIR("pattern", other->keys->glob), PAIR("keys", other->keys->count),
                    PAIR("reason", other->reason));
    JSON_ADD(root, PAIR("scanned", learned->groups.scanned),
             PAIR("yaml", json_array_size(tiers) > 0 ? json_from_bytes(buffer_slice(&learned->text))
                                                     : json_null()),
             PAIR("tiers", tiers), PAIR("left_out", others));
}

static void print(FILE *out, const struct report *report) {
    const struct slice text = buffer_slice(&((struct learn_result *)report->result->own)->text);
    fwrite(text.data, 1, text.length, out);
}

const struct command_ops learn_ops = {
    .perform = command_learn,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct learn_result),
    .free_result = learn_result_free,
};
