/* The report of `purge`. */
#include "commands/purge.h"
#include "report/table.h"
#include "report/tiers.h"

enum { SHOWN_PATTERNS = 20 };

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

static void add_match_json(json_t *root, const struct purged_match *match) {
    json_object_set_new(root, "match", json_from_text(match->glob));
    json_object_set_new(root, "matched", json_from_count(match->matched));
    json_object_set_new(root, "removed", json_from_count(match->removed));
    json_object_set_new(root, "removed_again", json_from_count(match->removed_again));
    json_object_set_new(root, "removed_at_once", json_from_count(match->removed_at_once));
    json_t *patterns = json_array();
    for (size_t i = 0; i < match->pattern_count; i++)
        json_array_append_new(patterns, json_pack("{so so}", "pattern",
                                                  json_from_bytes(match->patterns[i].glob), "keys",
                                                  json_from_count(match->patterns[i].count)));
    json_object_set_new(root, "patterns", patterns);
}

static void print_match(FILE *out, const struct purged_match *match) {
    if (match->matched == 0) {
        print_line(out, "No key matches %s. The pattern is for the whole key, with any prefix.",
                   show_quoted(slice_of(match->glob)).text);
        return;
    }
    struct table table = {.alignment = "lr"};
    TABLE_ROW(&table, "pattern", "keys");
    uint64_t rest = match->matched;
    for (size_t i = 0; i < MIN(match->pattern_count, SHOWN_PATTERNS); i++) {
        TABLE_ROW(&table, show_quoted(match->patterns[i].glob).text,
                  show_count(match->patterns[i].count).text);
        rest -= match->patterns[i].count;
    }
    if (rest > 0)
        TABLE_ROW(&table, "others, which --json lists", show_count(rest).text);
    table_print(&table, out);
    if (match->removed_at_once > 0)
        print_line(out, "Unlinked %s at once, since a big key blocks Redis when it expires.",
                   show_counted(match->removed_at_once, "key").text);
    if (match->removed_again > 0)
        print_line(out, "Removed %s a second time.",
                   show_counted(match->removed_again, "key").text);
}

static void add_json(json_t *root, const struct result *result) {
    const struct purge_result *own = result->own;
    json_object_set_new(root, "applied", json_boolean(own->is_applied));
    if (own->match.glob != NULL)
        add_match_json(root, &own->match);
    else
        tiers_add_json(root, result, counts_of(own));
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct purge_result *own = result->own;
    const struct purged_match *match = &own->match;
    const uint64_t keys = match->glob == NULL ? result_totals(result).counts[COUNT_REDIS_KEYS]
                          : own->is_applied   ? match->removed
                                              : match->matched;
    if (keys == 0 && report->error != NULL)
        return;
    print_headline(out, report,
                   own->is_applied ? "removed or set to expire %s" : "removed nothing; found %s",
                   show_counted(keys, "key").text);
    if (match->glob != NULL)
        print_match(out, match);
    else
        tiers_print(out, result, counts_of(own));
    if (!own->is_applied && (match->glob == NULL || keys > 0))
        fputs("\nAdd --yes to remove them.\n", out);
}

const struct view purge_view = {.add_json = add_json, .print = print};
