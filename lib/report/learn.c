/* The report of `learn`: its text is a plan. */
#include "commands/learn.h"
#include "report/report.h"

static json_t *json_from_tier(const struct learned_tier *tier) {
    const struct draft *draft = &tier->draft;
    const enum finding finding = tier->comparison.finding;
    return json_pack("{so so so so sb ss so so so so}", "name", json_from_text(draft->name), "key",
                     json_from_text(draft->key), "table", json_from_text(draft->table->sql_name),
                     "pattern", json_from_text(tier->keys.glob.data), "failed", tier->fault != NULL,
                     "finding", finding_name(finding != FINDING_NONE ? finding : FINDING_UNKNOWN),
                     "checked", json_from_count(comparison_size(&tier->comparison)), "keys",
                     json_from_count(tier->seen.count), "rows_left_out",
                     tier->seen.rows > 0 ? json_from_count(tier->seen.rows_left_out) : json_null(),
                     "unexplained",
                     json_from_texts(draft->unexplained.at, draft->unexplained.count));
}

static void add_json(json_t *root, const struct result *result) {
    const struct learn_result *learned = result->own;
    json_t *tiers = json_array(), *others = json_array();
    for (size_t i = 0; learned->text.length > 0 && i < learned->tier_count; i++)
        json_array_append_new(tiers, json_from_tier(&learned->tiers[i]));
    for (size_t i = 0; i < learned->other_count; i++) {
        const struct passed_over *other = &learned->others[i];
        json_array_append_new(others,
                              json_pack("{so so so}", "pattern", json_from_bytes(other->glob),
                                        "keys", json_from_count(other->count), "reason",
                                        json_from_text(other->reason)));
    }
    json_object_set_new(root, "scanned", json_from_count(learned->groups.scanned));
    json_object_set_new(root, "yaml",
                        json_array_size(tiers) > 0 ? json_from_bytes(buffer_slice(&learned->text))
                                                   : json_null());
    json_object_set_new(root, "tiers", tiers);
    json_object_set_new(root, "left_out", others);
}

static void print(FILE *out, const struct report *report) {
    const struct slice text = buffer_slice(&((struct learn_result *)report->result->own)->text);
    fwrite(text.data, 1, text.length, out);
}

const struct view learn_view = {.add_json = add_json, .print = print, .prints_data = true};
