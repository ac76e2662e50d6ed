/* `check`: the checks of a plan that need no server. */
#include "commands/commands.h"
#include "list/key_list.h"
#include "source/request.h"
#include "value/codec.h"

enum { ENTRIES_SHOWN = 5 };

struct checked_list {
    const char *tier, *key;
    uint64_t entries, skipped;
    const char *first[ENTRIES_SHOWN]; /* the values of each, with commas between them */
};

struct checked_plan {
    const char *file;
    uint64_t tiers, entries, problems;
    struct checked_list *lists;
    size_t list_count;
};

struct check_result {
    struct checked_plan *plans;
    size_t count;
};

static const double LONG_MARKER_TTL = 300;

static void warn_of_framework(struct session *session, const struct tier *tier, const char *name) {
    const struct framework *framework = frameworks[tier->cache.framework];
    SCOPED(buffer) lines = {0};
    if (framework->add_warnings != NULL)
        framework->add_warnings(&tier->cache, tier->key.text, tier->missing.bytes, &lines);
    for (struct slice rest = buffer_slice(&lines); rest.length > 0;) {
        const struct slice line = slice_split(&rest, '\n');
        session_warn(session, "tier %s: %.*s", name, (int)line.length, line.data);
    }
}

void check_warnings(struct session *session, const struct plan *plan) {
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count) {
        const struct shown name = show_quoted(slice_of(tier->name));
        for (size_t j = 0; j < tier->key.name_count; j++)
            if (strchr(tier->key.names[j], '|') != NULL)
                session_warn(session,
                             "tier %s: %s is taken as a column's name, since the filters "
                             "are " KEY_FILTER_WORDS,
                             name.text, show_quoted(slice_of(tier->key.names[j])).text);
        if (tier->missing.bytes.data != NULL && tier->missing.ttl > LONG_MARKER_TTL)
            session_warn(
                session,
                "tier %s: missing.ttl is over 5 minutes, so a new row may stay hidden for %s",
                name.text, show_duration(tier->missing.ttl).text);
        warn_of_framework(session, tier, name.text);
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

static bool check_tier_exists(const struct plan *plan, const char *name, struct error *err) {
    struct shown names = {0};
    for (size_t i = 0; i < plan->tiers.count; i++) {
        if (strcmp(plan->tiers.at[i].name, name) == 0)
            return true;
        names = show("%s%s%s", names.text, i > 0 ? ", " : "", plan->tiers.at[i].name);
    }
    error_set(err, ERROR_PLAN, "--tier: %s has no tier %s", plan->file,
              show_quoted(slice_of(name)).text);
    return failure_hint(err, "its tiers are %s", names.text);
}

bool check_options(const struct session *session, struct error *err) {
    const struct names *tiers = &session->options->tiers;
    for (size_t i = 0; i < tiers->count; i++)
        if (!check_tier_exists(session->plan, tiers->at[i], err))
            return false;
    return true;
}

struct list_reading {
    const struct tier *tier;
    struct checked_list *checked;
    struct arena *arena;
};

static bool count_entry(void *context, const struct slice *values, struct place place,
                        struct error *err) {
    (void)place;
    const struct list_reading *reading = context;
    SCOPED(buffer) target = {0};
    if (reading->tier->can.asks_application && !request_target(reading->tier, values, &target, err))
        return false;
    const uint64_t number = reading->checked->entries++;
    if (number >= ENTRIES_SHOWN)
        return true;
    const char *text = "";
    for (size_t i = 0; i < reading->tier->key.name_count; i++)
        text = arena_printf(reading->arena, "%s%s%.*s", text, i > 0 ? "," : "",
                            (int)values[i].length, values[i].data);
    reading->checked->first[number] = text;
    return true;
}

static struct list_reading begin_list(struct session *session, const struct tier *tier,
                                      const char *key, struct checked_plan *plan) {
    struct arena *arena = &session->result->arena;
    struct checked_list *checked = &plan->lists[plan->list_count++];
    checked->tier = arena_printf(arena, "%s", tier->name != NULL ? tier->name : "");
    checked->key = arena_printf(arena, "%s", key);
    return (struct list_reading){tier, checked, arena};
}

static bool count_url(void *context, const struct item *url, struct error *err) {
    (void)err;
    const struct list_reading *reading = context;
    const uint64_t number = reading->checked->entries++;
    if (number < ENTRIES_SHOWN)
        reading->checked->first[number] = arena_slice(reading->arena, url->key).data;
    return true;
}

static bool check_sitemap(struct session *session, const struct plan *loaded,
                          const struct tier *tier, struct checked_plan *plan,
                          struct problems *problems, struct error *err) {
    struct list_reading reading = begin_list(session, tier, "the sitemap", plan);
    struct source source = {session, tier, .kind = &request_source, .form = &(struct key_form){0}};
    const struct plan *former = session->plan;
    session->plan = loaded;
    const bool ok = sitemaps_load(&source, err) &&
                    items_visit(&source.items, &session->loop, count_url, &reading, err);
    session->plan = former;
    source_close(&source);
    plan->entries += reading.checked->entries;
    if (!ok && err->kind == ERROR_PLAN)
        problems_add(problems, (struct place){0}, err);
    return ok || err->kind == ERROR_PLAN;
}

static bool check_list(struct session *session, const struct tier *tier, struct checked_plan *plan,
                       struct problems *problems, struct error *err) {
    struct list_reading reading = begin_list(session, tier, tier->key.text, plan);
    struct checked_list *checked = reading.checked;
    struct skipped skipped = {0};
    SCOPED(buffer) warnings = {0};
    const struct key_list list = {tier,     count_entry,         &reading,
                                  problems, .skipped = &skipped, .warnings = &warnings};
    if (!key_list_read(&list, err))
        return false;
    session_warn_each(session, buffer_slice(&warnings));
    struct error warning;
    if (key_list_judge_skipped(&list, checked->entries, &warning))
        session_warn(session, "%s", warning.message);
    checked->skipped = skipped.count;
    plan->entries += checked->entries;
    return true;
}

/* The lists are read even if the plan has other faults, so that one call shows everything. */
static bool check_plan(struct session *session, struct checked_plan *checked, struct error *err) {
    SCOPED(plan) plan = {0};
    SCOPED(problems) problems = {0};
    bool ok = true;
    if (plan_load(&plan, checked->file, true, &problems))
        check_warnings(session, &plan);
    checked->tiers = plan.tiers.count;
    checked->lists =
        arena_allocate(&session->result->arena, plan.tiers.count + 1, sizeof *checked->lists);
    for (size_t i = 0; ok && i < plan.tiers.count; i++) {
        const struct tier *tier = &plan.tiers.at[i];
        if (tier->request.sitemap != NULL && problems.total == 0 && tier->request.url.text != NULL)
            ok = check_sitemap(session, &plan, tier, checked, &problems, err);
        else if (tier->key.name_count > 0 && tier_has_local_list(tier))
            ok = check_list(session, tier, checked, &problems, err);
    }
    checked->problems = problems.total;
    for (size_t i = 0; i < problems.count; i++)
        problems_add(session->problems, (struct place){0}, &problems.at[i]);
    return ok;
}

/* `check`: loads each plan and its key files. Every fault goes to the session's problems. */
static bool command_check(struct session *session, struct error *err) {
    const struct names *files = &session->options->plans;
    struct result *result = session->result;
    struct check_result *own = result->own;
    own->plans = arena_allocate(&result->arena, files->count, sizeof *own->plans);
    for (size_t i = 0; i < files->count; i++) {
        struct checked_plan *checked = &own->plans[own->count++];
        char *file = arena_printf(&result->arena, "%s", files->at[i]);
        text_hide_secrets(file); /* in case a URL was given by mistake */
        checked->file = files->at[i];
        const bool ok = check_plan(session, checked, err);
        checked->file = file;
        if (!ok)
            return false;
    }
    return problems_check(session->problems, err);
}

static json_t *lists_json(const struct checked_plan *plan) {
    json_t *lists = json_array();
    FOR_EACH (list, plan->lists, plan->list_count) {
        json_t *first = json_from_texts(list->first, MIN(list->entries, ENTRIES_SHOWN));
        json_array_append_new(lists, JSON_OBJECT(PAIR("tier", list->tier), PAIR("key", list->key),
                                                 PAIR("entries", list->entries),
                                                 PAIR("skipped_entries", list->skipped),
                                                 PAIR("first", first)));
    }
    return lists;
}

static void print_list(FILE *out, const struct checked_list *list) {
    SCOPED(buffer) first = {0};
    for (size_t i = 0; i < MIN(list->entries, ENTRIES_SHOWN); i++)
        buffer_printf(&first, "%s %s", i > 0 ? "," : ":",
                      show_quoted(slice_of(list->first[i])).text);
    print_line(out, "  %s: %s %s for %s%s%s", list->tier, show_count(list->entries).text,
               list->entries == 1 ? "entry" : "entries", list->key, buffer_text(&first),
               list->entries > ENTRIES_SHOWN ? ", ..." : "");
}

static void add_json(json_t *root, const struct result *result) {
    const struct check_result *own = result->own;
    json_t *plans = json_array();
    FOR_EACH (plan, own->plans, own->count)
        json_array_append_new(
            plans, JSON_OBJECT(PAIR("file", plan->file), PAIR("failed", (bool)(plan->problems > 0)),
                               PAIR("tiers", plan->tiers), PAIR("entries", plan->entries),
                               PAIR("lists", lists_json(plan))));
    JSON_ADD(root, PAIR("plans", plans));
}

static void print(FILE *out, const struct report *report) {
    const struct check_result *own = report->result->own;
    FOR_EACH (plan, own->plans, own->count) {
        if (plan->problems > 0)
            print_line(out, "%s: %s", plan->file, show_counted(plan->problems, "problem").text);
        else
            print_line(out, "%s: ok, %s, %s in lists", plan->file,
                       show_counted(plan->tiers, "tier").text,
                       show_counted(plan->entries, "key").text);
        for (size_t j = 0; plan->problems == 0 && j < plan->list_count; j++)
            print_list(out, &plan->lists[j]);
    }
}

const struct command_ops check_ops = {
    .perform = command_check,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct check_result),
};
