/* The report of `verify`. */
#include "report/table.h"
#include "report/tiers.h"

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

static void add_json(json_t *root, const struct report *report) {
    tiers_add_json(root, report->result, counts);
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const uint64_t checked = result_totals(result).counts[COUNT_WRITTEN];
    if (checked == 0 && report->error != NULL && result->findings.count == 0)
        return;
    print_headline(out, report, "checked %s", show_counted(checked, "key").text);
    tiers_print(out, result, counts);
    for (size_t i = 0; i < result->findings.count; i++) {
        fputs(i == 0 ? "\n" : "", out);
        print_line(out, "  %s", result->findings.at[i]);
    }
}

const struct view verify_view = {.add_json = add_json, .print = print};
