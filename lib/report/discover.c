/* The report of `discover`: its text is a hot-key list. */
#include "commands/discover.h"
#include "list/key_list.h"
#include "report/report.h"

#include <math.h>

static void add_json(json_t *root, const struct result *result) {
    static const char *const methods[] = {"frequency", "idle_time", "reads"};
    const struct discover_result *found = result->own;
    if (!found->is_done)
        return;
    json_t *keys = json_array();
    for (size_t i = 0; i < found->hottest.ranking.count; i++)
        json_array_append_new(
            keys, json_pack("{so so}", "key",
                            json_from_bytes(ranked_key(&found->hottest.ranking.at[i])), "score",
                            json_from_count((uint64_t)fabs(found->hottest.ranking.at[i].score))));
    json_object_set_new(root, "ranked_by", json_string(methods[found->hottest.hotness]));
    json_object_set_new(root, "scanned", json_from_count(found->hottest.scanned));
    json_object_set_new(root, "keys", keys);
}

static void print(FILE *out, const struct report *report) {
    const struct discover_result *found = report->result->own;
    struct buffer line = {0};
    for (size_t i = 0; found->is_done && i < found->hottest.ranking.count; i++) {
        line.length = 0;
        key_list_add_line(&line, ranked_key(&found->hottest.ranking.at[i]));
        fputs(buffer_text(&line), out);
    }
    buffer_free(&line);
}

const struct view discover_view = {.add_json = add_json, .print = print, .prints_data = true};
