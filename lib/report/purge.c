/* The report of `purge`. */
#include "commands/purge.h"
#include "report/table.h"
#include "report/tiers.h"

static const struct count_name *counts_of(const struct purge_result *own) {
    static const struct count_name counted[] = {{"keys", COUNT_WRITTEN, SHOW_ALWAYS},
                                                {"present", COUNT_REDIS_KEYS, SHOW_ALWAYS},
                                                {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
                                                {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
                                                {0}};
    static const struct count_name removed[] = {
        {"keys", COUNT_WRITTEN, SHOW_ALWAYS},
        {"removed", COUNT_REDIS_KEYS, SHOW_ALWAYS},
        {"removed_again", COUNT_INVALIDATED, SHOW_UNLESS_ZERO},
        {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
        {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
        {0}};
    return own->is_applied ? removed : counted;
}

static void add_json(json_t *root, const struct report *report) {
    const struct purge_result *own = report->result->own;
    json_object_set_new(root, "applied", json_boolean(own->is_applied));
    tiers_add_json(root, report->result, counts_of(own));
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct purge_result *own = result->own;
    const uint64_t keys = result_totals(result).counts[COUNT_REDIS_KEYS];
    if (keys == 0 && report->error != NULL)
        return;
    print_headline(out, report,
                   own->is_applied ? "removed or set to expire %s" : "removed nothing; found %s",
                   show_counted(keys, "key").text);
    tiers_print(out, result, counts_of(own));
    if (!own->is_applied)
        fputs("\nAdd --yes to remove them.\n", out);
}

const struct view purge_view = {.add_json = add_json, .print = print};
