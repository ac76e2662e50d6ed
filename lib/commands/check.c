#include "commands/check.h"

#include "list/skipped.h"

static const double LONG_MARKER_TTL = 300;

static void warn_of_laravel(struct session *session, const struct tier *tier, const char *name) {
    if (tier->cache.prefix == NULL && tier->cache.version == NULL)
        session_warn(session,
                     "tier %s: Laravel's prefix depends on its version and APP_NAME, so the key %s "
                     "is a guess; set cache.prefix or cache.version",
                     name, show_quoted(slice_of(tier->key.text)).text);
    if (slice_equal(tier->missing.bytes, LITERAL("N;")))
        session_warn(session,
                     "tier %s: Laravel takes a cached null for a miss, so a null marker does not "
                     "spare the database; give missing.value a text",
                     name);
}

void check_warnings(struct session *session, const struct plan *plan) {
    for (size_t i = 0; i < plan->tiers.count; i++) {
        const struct tier *tier = &plan->tiers.at[i];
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
        if (tier->cache.framework == FRAMEWORK_LARAVEL)
            warn_of_laravel(session, tier, name.text);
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
    (void)err;
    const struct list_reading *reading = context;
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

static bool check_list(struct session *session, const struct tier *tier, struct checked_plan *plan,
                       struct problems *problems, struct error *err) {
    struct arena *arena = &session->result->arena;
    struct checked_list *checked = &plan->lists[plan->list_count++];
    checked->tier = arena_printf(arena, "%s", tier->name != NULL ? tier->name : "");
    checked->key = arena_printf(arena, "%s", tier->key.text);
    struct list_reading reading = {tier, checked, arena};
    struct skipped skipped = {0};
    const struct key_list list = {tier, count_entry, &reading, problems, .skipped = &skipped};
    if (!key_list_read(&list, err))
        return false;
    struct error warning;
    if (key_list_judge_skipped(&list, checked->entries, &warning))
        session_warn(session, "%s", warning.message);
    checked->skipped = skipped.count;
    plan->entries += checked->entries;
    return true;
}

/* The lists are read even if the plan has other faults, so that one call shows everything. */
static bool check_plan(struct session *session, struct checked_plan *checked, struct error *err) {
    struct plan plan;
    struct problems problems = {0};
    bool ok = true;
    if (plan_load(&plan, checked->file, true, &problems))
        check_warnings(session, &plan);
    checked->tiers = plan.tiers.count;
    checked->lists =
        arena_allocate(&session->result->arena, plan.tiers.count + 1, sizeof *checked->lists);
    for (size_t i = 0; ok && i < plan.tiers.count; i++) {
        const struct tier *tier = &plan.tiers.at[i];
        if (tier->key.name_count > 0 && tier_has_local_list(tier))
            ok = check_list(session, tier, checked, &problems, err);
    }
    checked->problems = problems.total;
    for (size_t i = 0; i < problems.count; i++)
        problems_add(session->problems, (struct place){0}, &problems.at[i]);
    problems_free(&problems);
    plan_free(&plan);
    return ok;
}

bool command_check(struct session *session, struct error *err) {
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
