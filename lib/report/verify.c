/* The report of `verify`. */
#include "commands/verify.h"

#include "report/table.h"
#include "report/tiers.h"

enum { FIELDS_PRINTED = 5 };

static const struct count_name counts[] = {
    {"checked", COUNT_WRITTEN, SHOW_ALWAYS},
    {"absent", COUNT_ABSENT, SHOW_ALWAYS},
    {"different", COUNT_DIFFERENT, SHOW_ALWAYS},
    {"wrong_type", COUNT_WRONG_TYPE, SHOW_ALWAYS},
    {"no_ttl", COUNT_NO_TTL, SHOW_ALWAYS},
    {"missing", COUNT_MISSING, SHOW_UNLESS_ZERO},
    {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
    {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
    {0},
};

static json_t *difference_json(const struct key_difference *difference) {
    json_t *fields = json_array();
    for (size_t i = 0; i < difference->count; i++) {
        const struct shown_field *field = &difference->fields[i];
        json_array_append_new(fields,
                              json_pack("{so ss so so}", "path", json_from_text(field->path),
                                        "kind", difference_kind_name(field->kind), "redis",
                                        json_from_text(field->in_redis), "plan",
                                        json_from_text(field->in_plan)));
    }
    return json_pack("{so so so so}", "tier", json_from_text(difference->tier), "key",
                     json_from_bytes(difference->key), "fields", fields, "field_count",
                     json_from_count(difference->total));
}

static void add_json(json_t *root, const struct result *result) {
    const struct verify_result *own = result->own;
    json_t *differences = json_array();
    tiers_add_json(root, result, counts);
    for (const struct key_difference *at = own->first; at != NULL; at = at->next)
        json_array_append_new(differences, difference_json(at));
    json_object_set_new(root, "differences", differences);
}

static void print_fields(FILE *out, const struct key_difference *difference) {
    const size_t printed = MIN(difference->count, (size_t)FIELDS_PRINTED);
    for (size_t i = 0; i < printed; i++)
        print_line(out, "    %s", difference->fields[i].sentence);
    if (difference->total > printed)
        print_line(out, "    and %s", show_counted(difference->total - printed, "more field").text);
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const uint64_t checked = result_totals(result).counts[COUNT_WRITTEN];
    if (checked == 0 && report->error != NULL && result->findings.count == 0)
        return;
    print_headline(out, report, "checked %s", show_counted(checked, "key").text);
    tiers_print(out, result, counts);
    const struct key_difference *difference = ((const struct verify_result *)result->own)->first;
    for (size_t i = 0; i < result->findings.count; i++) {
        fputs(i == 0 ? "\n" : "", out);
        print_line(out, "  %s", result->findings.at[i]);
        if (difference != NULL && difference->finding == i) {
            print_fields(out, difference);
            difference = difference->next;
        }
    }
}

const struct view verify_view = {.add_json = add_json, .print = print};
