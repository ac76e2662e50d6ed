/* The report of `follow`. */
#include "commands/follow.h"
#include "report/comparison.h"
#include "report/table.h"
#include "report/tiers.h"

static json_t *tiers_json(const struct result *result, const struct follow_figures *figures) {
    json_t *list = json_array();
    for (size_t i = 0; i < result->tier_count; i++) {
        const struct tier_result *tier = &result->tiers[i];
        const struct apply_counts counts =
            figures->tiers != NULL ? figures->tiers[i] : (struct apply_counts){0};
        json_t *object = json_pack(
            "{so sb so so so so so}", "name", json_from_text(tier->name), "failed", tier->failed,
            "written", json_from_count(counts.written), "markers", json_from_count(counts.markers),
            "removed", json_from_count(counts.removed), "bad", json_from_count(counts.bad),
            "repeated", json_from_count(counts.repeated));
        if (tier->comparison.finding != FINDING_NONE)
            json_object_set_new(object, "compare", comparison_json(&tier->comparison));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *figures_json(const struct follow_figures *figures) {
    return json_pack("{ss sb so so so so so}", "state", follow_state_names[figures->state], "ready",
                     figures->state == FOLLOW_READY, "lag_seconds", json_from_figure(figures->lag),
                     "wal_held_bytes", json_from_whole(figures->held_bytes), "transactions",
                     json_from_count(figures->transactions), "changes",
                     json_from_count(figures->changes), "reconnects",
                     json_from_count(figures->reconnects));
}

static json_t *repairs_json(const struct repair_counts *counts) {
    return json_pack("{so so so so so}", "count", json_from_count(counts->repairs), "written",
                     json_from_count(counts->written), "changed", json_from_count(counts->changed),
                     "removed", json_from_count(counts->removed), "unjudged",
                     json_from_count(counts->unjudged));
}

static void add_json(json_t *root, const struct result *result) {
    const struct follow_result *own = result->own;
    json_object_set_new(root, "slot", json_from_text(own->slot));
    if (own->task == TASK_SETUP)
        json_object_set_new(root, "sql", json_from_text(own->sql));
    if (own->task == TASK_DROP_SLOT)
        json_object_set_new(root, "dropped", json_boolean(own->has_dropped));
    if (own->task != TASK_FOLLOW)
        return;
    json_object_set_new(root, "stream", figures_json(&own->figures));
    json_object_set_new(root, "refreshed", json_from_count(own->figures.refreshed));
    json_object_set_new(root, "repairs", repairs_json(&own->figures.repairs));
    json_object_set_new(root, "tiers", tiers_json(result, &own->figures));
}

static void print_following(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct follow_result *own = result->own;
    const struct follow_figures *figures = &own->figures;
    print_headline(out, report, "followed %s of %s", show_counted(figures->changes, "change").text,
                   show_counted(figures->transactions, "transaction").text);
    struct table table = {.alignment = "lrrrrr"};
    TABLE_ROW(&table, "tier", "written", "markers", "removed", "bad", "repeated");
    for (size_t i = 0; i < result->tier_count; i++) {
        const struct apply_counts *counts = &figures->tiers[i];
        TABLE_ROW(&table, result->tiers[i].name, show_count(counts->written).text,
                  show_count(counts->markers).text, show_count(counts->removed).text,
                  show_count(counts->bad).text, show_count(counts->repeated).text);
    }
    table_print(&table, out);
    fputc('\n', out);
    print_line(out, "%s of the whole plan wrote %s, and removed %s",
               show_counted(figures->repairs.repairs, "comparison").text,
               show_counted(figures->repairs.written, "key").text,
               show_count(figures->repairs.removed).text);
    if (figures->refreshed > 0)
        print_line(out, "Rewrote %s that were absent or due",
                   show_counted(figures->refreshed, "key").text);
    if (own->slot != NULL && !own->has_dropped)
        print_line(out,
                   "The slot %s holds %s of WAL, and more with each write, until follow runs again "
                   "or --drop-slot removes it.",
                   own->slot, show_size(figures->held_bytes).text);
}

static void print(FILE *out, const struct report *report) {
    const struct follow_result *own = report->result->own;
    if (own->task == TASK_SETUP)
        fputs(own->sql[0] != '\0' ? own->sql : "-- PostgreSQL is set up for this plan.\n", out);
    if (own->task == TASK_DROP_SLOT)
        print_headline(out, report, own->has_dropped ? "dropped the slot %s" : "found no slot %s",
                       own->slot);
    if (own->task == TASK_FOLLOW && own->figures.tiers != NULL)
        print_following(out, report);
    comparisons_print(out, report->result);
}

const struct view follow_view = {.add_json = add_json, .print = print};
