/* What follows from the findings: a stop or a warning, with the line that lets the job go on. */
#include "compare/compare.h"

#include "compare/settings.h"

/* Only fields whose data differs, or that one side lacks, can be allowed by name. */
static const char *way_on(const struct comparison *found, struct arena *arena) {
    struct names named = {0};
    FOR_EACH (path, found->fields, found->field_count) {
        const char *dot = strchr(*path, '.'),
                   *name = yaml_scalar(**path == '[' && dot != NULL ? dot + 1 : *path, arena);
        names_add(&named, names_have(&named, name) ? NULL : name, arena);
    }
    if (named.count == 0 ||
        (found->finding != FINDING_WIDER && found->contradiction != CONTRADICTION_DATA))
        return "write: {compare: warn}";
    return arena_printf(arena, "write: {may_differ: [%s]}", names_joined(&named, ", ", arena));
}

static const char *what_is_wrong(const struct comparison *found) {
    return found->finding == FINDING_WIDER      ? "writes fields that the application does not"
           : found->finding == FINDING_MISNAMED ? "would not name its keys as the application does"
                                                : "would not match what the application stores";
}

static void tell_contradiction(const struct tier *tier, const struct comparison *found,
                               struct error *out) {
    const struct shown name = in_quotes(tier->name);
    const uint64_t size = comparison_size(found);
    if (found->contradiction == CONTRADICTION_UNREADABLE)
        error_set(out, ERROR_BLOCKED, "tier %s cannot be compared, as %s", name.text,
                  found->reason);
    else if (found->contradiction == CONTRADICTION_NO_ROWS)
        error_set(out, ERROR_BLOCKED,
                  "tier %s lacks rows that the application has cached: %s, such as %s", name.text,
                  found->reason, show_quoted(found->key).text);
    else
        error_set(out, ERROR_BLOCKED, "tier %s %s (%s of %s): %s: %s", name.text,
                  what_is_wrong(found), show_count(found->keys[found->finding]).text,
                  show_counted(size, "key").text, show_quoted(found->key).text, found->reason);
    SCOPED(arena) arena = {0};
    const bool may_be_stale =
        found->contradiction == CONTRADICTION_DATA || found->contradiction == CONTRADICTION_NO_ROWS;
    const char *hint = found->hint != NULL ? found->hint : "";
    if (!compare_stops(tier) || found->finding == FINDING_MISNAMED) /* whose hint has the way on */
        error_hint(out, "%s", hint);
    else /* That one run leaves a record, which claims the keys from then on. */
        error_hint(out, "%s%s%s go on all the same, set %s",
                   may_be_stale
                       ? "if the keys are just stale, as preheat 1 may have left them, run once "
                         "with write: {compare: warn}, then take that out. If not, "
                       : "",
                   hint, hint[0] != '\0' ? "; or to" : "to", way_on(found, &arena));
}

/* Whether the tier stops the job. If so, `out` says why. */
static bool is_stopped(const struct tier *tier, const struct comparison *found,
                       struct session *session, struct error *out) {
    const struct shown name = in_quotes(tier->name);
    const bool is_contradicted = found->proof == PROOF_CONTRADICTED;
    /* A wrong plan comes first. Other data in a key with no TTL may just be newer than its row. */
    if (found->only_copy != NULL && !(compare_stops(tier) && found->finding >= FINDING_WIDER)) {
        error_set(out, ERROR_BLOCKED, "tier %s would replace what may be the only copy: %s",
                  name.text, found->only_copy);
        error_hint(out, "set write: {existing: keep} to leave the keys that are there, or write: "
                        "{existing: overwrite} to replace them");
        return true;
    }
    if (is_contradicted) {
        tell_contradiction(tier, found, out);
        if (!compare_stops(tier) && found->contradiction != CONTRADICTION_UNREADABLE)
            session_warn(session, "%s%s%s", out->message, out->hint[0] != '\0' ? "; " : "",
                         out->hint);
        return compare_stops(tier);
    }
    if (tier->write.compare != COMPARE_REQUIRE || found->proof == PROOF_PROVED ||
        found->awaits_requests ||
        (session->redis == NULL && session->options->compare_with == NULL))
        return false;
    error_set(out, ERROR_BLOCKED, "tier %s is unproved, and write.compare is require: %s",
              name.text, found->reason);
    error_hint(out, "let the application cache a few keys, pass --compare-with a Redis that has "
                    "some, or set write: {compare: block}");
    return true;
}

bool compare_judge_tier(const struct sources *sources, size_t index, struct session *session,
                        struct error *err) {
    struct tier_result *result = &session->result->tiers[index];
    result->comparison.is_settled =
        !is_stopped(sources->at[index].tier, &result->comparison, session, err);
    result->failed |= !result->comparison.is_settled;
    return result->comparison.is_settled;
}

bool compare_judge(const struct sources *sources, struct session *session, struct error *err) {
    bool ok = true;
    for (size_t i = 0; i < sources->count; i++) {
        struct error told;
        if (compare_judge_tier(sources, i, session, &told))
            continue;
        if (ok) {
            *err = told;
            ok = failure_in(err, "blocked before the first write");
        } else {
            session_warn(session, "%s; %s", told.message, told.hint);
        }
    }
    return ok;
}
