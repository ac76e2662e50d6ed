/* What follows from the findings: a warning, or a blocked run. */
#include "infer/compare.h"

static void tell(const struct source *source, const struct comparison *found, struct error *out) {
    error_set(out, ERROR_BLOCKED, "tier %s %s (%s of %s): %s: %s",
              show_quoted(slice_of(source->tier->name)).text,
              found->finding == FINDING_WIDER ? "writes fields that the application does not"
              : found->finding == FINDING_MISNAMED
                  ? "would not name its keys as the application does"
                  : "would not match what the application stores",
              show_count(found->keys[found->finding]).text,
              show_counted(comparison_size(found), "key").text, show_quoted(found->key).text,
              found->reason);
    error_hint(out, "%s", found->hint != NULL ? found->hint : "");
}

bool compare_judge(const struct sources *sources, struct session *session, struct error *err) {
    bool ok = true;
    for (size_t i = 0; i < sources->count; i++) {
        struct tier_result *result = &session->result->tiers[i];
        if (result->comparison.finding < FINDING_WIDER)
            continue;
        struct error told;
        tell(&sources->at[i], &result->comparison, &told);
        const bool blocks = compare_blocks(&sources->at[i], &result->comparison);
        result->failed |= blocks;
        if (blocks && ok) {
            *err = told;
            ok = failure_in(err, "blocked before the first write");
        } else {
            session_warn(session, "%s%s%s", told.message, told.hint[0] != '\0' ? "; " : "",
                         told.hint);
        }
    }
    return ok;
}
