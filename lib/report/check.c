/* The report of `check`. */
#include "commands/check.h"
#include "report/report.h"
#include "report/table.h"

static void add_json(json_t *root, const struct report *report) {
    const struct check_result *own = report->result->own;
    json_t *plans = json_array();
    for (size_t i = 0; i < own->count; i++) {
        const struct checked_plan *plan = &own->plans[i];
        json_array_append_new(plans, json_pack("{so sb so so}", "file", json_from_text(plan->file),
                                               "failed", plan->problems > 0, "tiers",
                                               json_from_count(plan->tiers), "entries",
                                               json_from_count(plan->entries)));
    }
    json_object_set_new(root, "plans", plans);
}

static void print(FILE *out, const struct report *report) {
    const struct check_result *own = report->result->own;
    for (size_t i = 0; i < own->count; i++) {
        const struct checked_plan *plan = &own->plans[i];
        if (plan->problems > 0)
            print_line(out, "%s: %s", plan->file, show_counted(plan->problems, "problem").text);
        else
            print_line(out, "%s: ok, %s, %s in lists", plan->file,
                       show_counted(plan->tiers, "tier").text,
                       show_counted(plan->entries, "key").text);
    }
}

const struct view check_view = {.add_json = add_json, .print = print};
