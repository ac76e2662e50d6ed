#include "report/comparison.h"

#include "report/table.h"

json_t *comparison_json(const struct comparison *comparison) {
    json_t *keys = json_object();
    for (enum finding finding = FINDING_UNKNOWN; finding < FINDING_COUNT; finding++)
        json_object_set_new(keys, finding_name(finding),
                            json_from_count(comparison->keys[finding]));
    return json_pack("{ss so so so so so so}", "finding", finding_name(comparison->finding),
                     "sampled", json_from_count(comparison_size(comparison)), "keys", keys, "key",
                     comparison->key.data != NULL ? json_from_bytes(comparison->key) : json_null(),
                     "fields", json_from_texts(comparison->fields, comparison->field_count),
                     "reason", json_from_text(comparison->reason), "hint",
                     json_from_text(comparison->hint));
}

void comparisons_print(FILE *out, const struct result *result) {
    for (size_t i = 0; i < result->tier_count; i++) {
        const struct comparison *found = &result->tiers[i].comparison;
        if (found->finding == FINDING_NONE)
            continue;
        const struct shown name = show_quoted(slice_of(result->tiers[i].name));
        if (found->finding == FINDING_UNKNOWN) {
            print_line(out, "  compare %s: unknown, as %s", name.text, found->reason);
            continue;
        }
        print_line(out, "  compare %s: %s (%s of %s)", name.text, finding_name(found->finding),
                   show_count(found->keys[found->finding]).text,
                   show_counted(comparison_size(found), "key").text);
        if (found->reason != NULL)
            print_line(out, "    %s: %s", show_quoted(found->key).text, found->reason);
        if (found->hint != NULL)
            print_line(out, "    hint: %s", found->hint);
    }
}
