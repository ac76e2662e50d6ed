/* `check`: the checks of a plan that need no server. */
#include "commands/commands.h"
#include "list/key_list.h"
#include "source/request.h"
#include "value/codec.h"

enum { ENTRIES_SHOWN = 5 };

struct check_result {
    json_t *plans;
    uint64_t *problems; /* how many each plan has */
};

static const double LONG_MARKER_TTL = 300;

void check_warnings(struct session *session, const struct plan *plan) {
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count) {
        const struct shown name = in_quotes(tier->name);
        for (size_t j = 0; j < tier->key.name_count; j++)
            if (strchr(tier->key.names[j], '|') != NULL)
                session_warn(session,
                             "tier %s: %s is taken as a column's name, since the filters "
                             "are " KEY_FILTER_WORDS,
                             name.text, in_quotes(tier->key.names[j]).text);
        if (tier->missing.bytes.data != NULL && tier->missing.ttl > LONG_MARKER_TTL)
            session_warn(
                session,
                "tier %s: missing.ttl is over 5 minutes, so a new row may stay hidden for %s",
                name.text, show_duration(tier->missing.ttl).text);
        const struct framework *framework = frameworks[tier->cache.framework];
        SCOPED(buffer) lines = {0};
        if (framework->add_warnings != NULL)
            framework->add_warnings(&tier->cache, tier->key.text, tier->missing.bytes, &lines);
        FOR_EACH_PART (line, buffer_slice(&lines), '\n')
            session_warn(session, "tier %s: %.*s", name.text, (int)line.length, line.data);
        if (tier->logical_expiry.enabled && tier->write.existing == EXISTING_KEEP)
            session_warn(session,
                         "tier %s: existing: keep leaves a value as it is, so it never renews a "
                         "logical_expiry stamp",
                         name.text);
        if (tier->write.rebuild_lock.key.text != NULL && !tier->can.finds_any_row &&
            !tier->write.recheck)
            session_warn(
                session,
                "tier %s: without hot_keys its keys are not known before the read, so rebuild_lock "
                "covers only the write; add write.recheck",
                name.text);
    }
}

bool check_options(struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct names known = {0};
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count)
        names_add(&known, tier->name, &session->arena);
    FOR_EACH (name, session->options->tiers.at, session->options->tiers.count)
        if (!names_have(&known, *name)) {
            error_set(err, ERROR_PLAN, "--tier: %s has no tier %s", plan->file,
                      in_quotes(*name).text);
            return failure_hint(err, "its tiers are %s",
                                names_joined(&known, ", ", &session->arena));
        }
    return true;
}

/* One plan's lists, as they are read. */
struct plan_lists {
    struct session *session;
    struct problems *problems;
    json_t *finished;
    uint64_t all_entries;
    const struct tier *tier; /* the one being read, and what it has given so far */
    uint64_t entries;
    json_t *first;
};

static bool count_entry(void *context, const struct slice *values, struct place place,
                        struct error *err) {
    (void)place;
    struct plan_lists *lists = context;
    SCOPED(buffer) target = {0}, text = {0};
    if (lists->tier->can.asks_application && !request_target(lists->tier, values, &target, err))
        return false;
    if (lists->entries++ >= ENTRIES_SHOWN)
        return true;
    for (size_t i = 0; i < lists->tier->key.name_count; i++)
        buffer_printf(&text, "%s%.*s", i > 0 ? "," : "", (int)values[i].length, values[i].data);
    json_array_append_new(lists->first, json_from_bytes(buffer_slice(&text)));
    return true;
}

static bool count_url(void *context, const struct item *url, struct error *err) {
    (void)err;
    struct plan_lists *lists = context;
    if (lists->entries++ < ENTRIES_SHOWN)
        json_array_append_new(lists->first, json_from_bytes(url->key));
    return true;
}

static bool read_sitemap(struct plan_lists *lists, const struct plan *loaded, struct error *err) {
    struct session *session = lists->session;
    const struct tier *tier = lists->tier;
    const struct plan *former = session->plan;
    session->plan = loaded;
    bool ok = sitemaps_visit(session, tier, count_url, lists, err);
    session->plan = former;
    if (ok && lists->entries == 0 && !tier->allow_empty) {
        error_set(err, ERROR_PLAN, "its sitemap lists no URL");
        error_hint(err, "check request.sitemap; allow_empty: true accepts an empty tier");
        ok = tier_failure(tier, tier->place, err);
    }
    if (!ok && err->kind == ERROR_PLAN)
        problems_add(lists->problems, (struct place){0}, err);
    return ok || err->kind == ERROR_PLAN;
}

static bool check_tier(struct plan_lists *lists, const struct plan *plan, const struct tier *tier,
                       struct error *err) {
    const bool has_sitemap = tier->request.sitemap != NULL && lists->problems->total == 0 &&
                             tier->request.url.text != NULL;
    if (!has_sitemap && (tier->key.name_count == 0 || !tier_has_local_list(tier)))
        return true;
    struct skipped skipped = {0};
    lists->tier = tier;
    lists->entries = 0;
    lists->first = json_array();
    SCOPED(buffer) warnings = {0};
    const struct key_list list = {tier,     count_entry,          lists, lists->problems,
                                  &skipped, .warnings = &warnings};
    const bool ok = has_sitemap ? read_sitemap(lists, plan, err) : key_list_read(&list, err);
    session_warn_each(lists->session, buffer_slice(&warnings));
    struct error warning;
    if (ok && key_list_judge_skipped(&list, lists->entries, &warning))
        session_warn(lists->session, "%s", warning.message);
    lists->all_entries += lists->entries;
    JSON_APPEND(lists->finished, PAIR("tier", tier->name != NULL ? tier->name : ""),
                PAIR("key", has_sitemap ? "the sitemap" : tier->key.text),
                PAIR("entries", lists->entries), PAIR("skipped_entries", skipped.count),
                PAIR("first", lists->first));
    return ok;
}

/* The lists are read even if the plan has other faults, so that one call shows everything. */
static bool check_plan(struct session *session, const char *file, struct error *err) {
    struct check_result *own = session->result->own;
    SCOPED(plan) plan = {0};
    SCOPED(problems) problems = {0};
    struct plan_lists lists = {session, &problems, .finished = json_array()};
    bool ok = true;
    if (plan_load(&plan, file, true, &problems))
        check_warnings(session, &plan);
    for (size_t i = 0; ok && i < plan.tiers.count; i++)
        ok = check_tier(&lists, &plan, &plan.tiers.at[i], err);
    FOR_EACH (problem, problems.at, problems.count)
        problems_add(session->problems, (struct place){0}, problem);
    char *shown = arena_printf(&session->arena, "%s", file);
    text_hide_secrets(shown); /* in case a URL was given by mistake */
    own->problems[json_array_size(own->plans)] = problems.total;
    JSON_APPEND(own->plans, PAIR("file", shown), PAIR("failed", (bool)(problems.total > 0)),
                PAIR("tiers", plan.tiers.count), PAIR("entries", lists.all_entries),
                PAIR("lists", lists.finished));
    return ok;
}

/* Every fault of a plan or a key file goes to the session's problems. */
static bool command_check(struct session *session, struct error *err) {
    const struct names *files = &session->options->plans;
    struct check_result *own = session->result->own;
    own->plans = json_array();
    own->problems = arena_allocate(&session->result->arena, files->count, sizeof *own->problems);
    FOR_EACH (file, files->at, files->count)
        if (!check_plan(session, *file, err))
            return false;
    return problems_check(session->problems, err);
}

static void check_result_free(void *own) {
    json_decref(((struct check_result *)own)->plans);
}

static void add_json(json_t *root, const struct result *result) {
    json_object_set(root, "plans", ((const struct check_result *)result->own)->plans);
}

static void print_list(FILE *out, const json_t *list) {
    const uint64_t entries = (uint64_t)json_figure_at(list, "entries");
    SCOPED(buffer) first = {0};
    for (size_t i = 0; i < MIN(entries, ENTRIES_SHOWN); i++)
        buffer_printf(&first, "%s %s", i > 0 ? "," : ":",
                      in_quotes(json_string_value(json_array_get(json_at(list, "first"), i))).text);
    print_line(out, "  %s: %s %s for %s%s%s", json_text_at(list, "tier"), show_count(entries).text,
               entries == 1 ? "entry" : "entries", json_text_at(list, "key"), buffer_text(&first),
               entries > ENTRIES_SHOWN ? ", ..." : "");
}

static void print(FILE *out, const struct report *report) {
    const struct check_result *own = report->result->own;
    for (size_t i = 0; i < json_array_size(own->plans); i++) {
        const json_t *plan = json_array_get(own->plans, i), *lists = json_at(plan, "lists");
        if (own->problems[i] > 0)
            print_line(out, "%s: %s", json_text_at(plan, "file"),
                       show_counted(own->problems[i], "problem").text);
        else
            print_line(out, "%s: ok, %s, %s in lists", json_text_at(plan, "file"),
                       show_counted((uint64_t)json_figure_at(plan, "tiers"), "tier").text,
                       show_counted((uint64_t)json_figure_at(plan, "entries"), "key").text);
        for (size_t j = 0; own->problems[i] == 0 && j < json_array_size(lists); j++)
            print_list(out, json_array_get(lists, j));
    }
}

const struct command_ops check_ops = {
    .perform = command_check,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct check_result),
    .free_result = check_result_free,
};
