/* The report of `check`. */
#include "commands/check.h"
#include "report/report.h"
#include "report/table.h"

static json_t *lists_json(const struct checked_plan *plan) {
    json_t *lists = json_array();
    for (size_t i = 0; i < plan->list_count; i++) {
        const struct checked_list *list = &plan->lists[i];
        json_t *first = json_array();
        for (size_t j = 0; j < MIN(list->entries, ENTRIES_SHOWN); j++)
            json_array_append_new(first, json_from_text(list->first[j]));
        json_array_append_new(
            lists, json_pack("{so so so so so}", "tier", json_from_text(list->tier), "key",
                             json_from_text(list->key), "entries", json_from_count(list->entries),
                             "skipped_entries", json_from_count(list->skipped), "first", first));
    }
    return lists;
}

static void print_list(FILE *out, const struct checked_list *list) {
    struct buffer first = {0};
    for (size_t i = 0; i < MIN(list->entries, ENTRIES_SHOWN); i++)
        buffer_printf(&first, "%s %s", i > 0 ? "," : ":",
                      show_quoted(slice_of(list->first[i])).text);
    print_line(out, "  %s: %s %s for %s%s%s", list->tier, show_count(list->entries).text,
               list->entries == 1 ? "entry" : "entries", list->key, buffer_text(&first),
               list->entries > ENTRIES_SHOWN ? ", ..." : "");
    buffer_free(&first);
}

static void add_json(json_t *root, const struct result *result) {
    const struct check_result *own = result->own;
    json_t *plans = json_array();
    for (size_t i = 0; i < own->count; i++) {
        const struct checked_plan *plan = &own->plans[i];
        json_array_append_new(
            plans, json_pack("{so sb so so so}", "file", json_from_text(plan->file), "failed",
                             plan->problems > 0, "tiers", json_from_count(plan->tiers), "entries",
                             json_from_count(plan->entries), "lists", lists_json(plan)));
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
        for (size_t j = 0; plan->problems == 0 && j < plan->list_count; j++)
            print_list(out, &plan->lists[j]);
    }
}

const struct view check_view = {.add_json = add_json, .print = print};
