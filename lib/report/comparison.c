#include "report/comparison.h"

#include "report/table.h"

/* Keys that cannot be read stop a job, but they contradict nothing. */
static enum proof proof_of(const struct comparison *comparison) {
    return comparison->contradiction == CONTRADICTION_UNREADABLE ? PROOF_UNPROVED
                                                                 : comparison->proof;
}

json_t *comparison_json(const struct comparison *comparison) {
    json_t *keys = json_object();
    for (enum finding finding = FINDING_UNKNOWN; finding < FINDING_COUNT; finding++)
        json_object_set_new(keys, finding_name(finding),
                            json_from_count(comparison->keys[finding]));
    return json_pack("{ss ss so so so so so so so}", "finding", finding_name(comparison->finding),
                     "proof", proof_name(proof_of(comparison)), "sampled",
                     json_from_count(comparison_size(comparison)), "keys", keys, "key",
                     comparison->key.data != NULL ? json_from_bytes(comparison->key) : json_null(),
                     "fields", json_from_texts(comparison->fields, comparison->field_count),
                     "reason", json_from_text(comparison->reason), "values",
                     json_from_text(comparison->values), "hint", json_from_text(comparison->hint));
}

static bool any_tier_is(const struct result *result, enum proof proof) {
    for (size_t i = 0; i < result->tier_count; i++)
        if (result->tiers[i].comparison.finding != FINDING_NONE &&
            proof_of(&result->tiers[i].comparison) == proof)
            return true;
    return false;
}

void comparisons_add_json(json_t *root, const struct result *result) {
    const enum proof weakest = any_tier_is(result, PROOF_CONTRADICTED) ? PROOF_CONTRADICTED
                               : any_tier_is(result, PROOF_UNPROVED)   ? PROOF_UNPROVED
                                                                       : PROOF_PROVED;
    if (any_tier_is(result, weakest))
        json_object_set_new(root, "proof", json_string(proof_name(weakest)));
}

const char *unproved_note(const struct report *report) {
    const bool lacks_proof = any_tier_is(report->result, PROOF_UNPROVED) ||
                             any_tier_is(report->result, PROOF_CONTRADICTED);
    return report->error == NULL && lacks_proof ? " (unproved)" : "";
}

void comparisons_print(FILE *out, const struct result *result) {
    for (size_t i = 0; i < result->tier_count; i++) {
        const struct comparison *found = &result->tiers[i].comparison;
        if (found->finding == FINDING_NONE)
            continue;
        const struct shown name = show_quoted(slice_of(result->tiers[i].name));
        if (found->finding == FINDING_UNKNOWN) {
            print_line(out, "  compare %s: %s %s", name.text,
                       found->proof == PROOF_PROVED ? "proved by an earlier run; now"
                                                    : "unproved, as",
                       found->reason);
        } else {
            print_line(out, "  compare %s: %s (%s of %s)%s", name.text,
                       finding_name(found->finding), show_count(found->keys[found->finding]).text,
                       show_counted(comparison_size(found), "key").text,
                       found->proof == PROOF_UNPROVED ? ", unproved" : "");
            if (found->reason != NULL)
                print_line(out, "    %s: %s", show_quoted(found->key).text, found->reason);
        }
        if (found->values != NULL)
            print_line(out, "    values: %s", found->values);
        if (found->hint != NULL)
            print_line(out, "    hint: %s", found->hint);
    }
}
