/* The report of `audit`, with advice on the keys that it scanned. */
#include "commands/audit/audit.h"
#include "value/recognition.h"

static const double BIG_KEY = 1 << 20, FULL_MEMORY = 0.7;
static const char GIVE_TTLS[] =
    "a cached value needs a TTL, or it stays stale for good and no volatile-* policy can evict it";

static struct shown show_keys(const struct audit_result *found, uint64_t keys) {
    return show("%s%s", found->scale > 1 ? "about " : "", show_counted(keys, "key").text);
}

static struct shown show_cliffs(const struct result *result, size_t count, struct cliff largest) {
    return show("%s; the largest is %s in %s", show_counted(count, "cliff").text,
                show_keys(result->own, largest.keys).text,
                show_duration(fmax((double)largest.start - floor(result->expiries_from), 0)).text);
}

static json_t *on_expiries(const struct result *result) {
    const struct audit_result *found = result->own;
    const struct audited_pattern *worst = &(struct audited_pattern){0};
    size_t count = 0;
    FOR_EACH (row, found->listed, found->listed_count) {
        count += row->cliffs.count;
        worst = row->cliffs.at[0].keys > worst->cliffs.at[0].keys ? row : worst;
    }
    count = MAX(count, found->cliffs.count);
    if (count == 0)
        return advice_of("expiries", show("no cliff"), NULL);
    struct cliff largest = found->cliffs.at[0];
    largest.keys = (uint64_t)((double)largest.keys * found->scale);
    const bool is_of_one = worst->cliffs.at[0].keys > largest.keys / 2;
    const struct shown cliffs =
                           show_cliffs(result, count, is_of_one ? worst->cliffs.at[0] : largest),
                       owner = is_of_one ? show_quoted(worst->glob) : show("several patterns");
    return advice_of("expiries", show("%s, of %s", cliffs.text, owner.text),
                     is_of_one ? worst->remedy : GENERAL_REMEDY);
}

static json_t *on_lack_of_ttl(const struct audit_result *found, uint64_t keys,
                              struct slice example) {
    return advice_of(
        "no TTL",
        show("%s with no TTL, such as %s", show_keys(found, keys).text, show_quoted(example).text),
        GIVE_TTLS);
}

static json_t *on_no_ttl(const struct audit_result *found) {
    if (found->no_ttl == 0)
        return advice_of("no TTL", show("every key has one"), NULL);
    const struct audited_pattern *worst = &found->others;
    uint64_t keys = worst->lack_ttl;
    FOR_EACH (row, found->listed, found->listed_count) {
        keys += row->lack_ttl;
        if (row->lack_ttl > worst->lack_ttl)
            worst = row;
    }
    if (keys == 0)
        return advice_of("no TTL", show("only queues and streams, which need none"), NULL);
    return on_lack_of_ttl(found, keys, worst->lack_ttl_example);
}

static json_t *on_biggest(const struct ranking *biggest) {
    if (biggest->count == 0)
        return advice_of("biggest key", show("not measured"), NULL);
    return advice_of("biggest key",
                     show("%s, %s", show_size(biggest->at[0].score).text,
                          show_quoted(ranked_key(biggest->at)).text),
                     biggest->at[0].score >= BIG_KEY
                         ? "split it: reading or freeing it holds up every other client"
                         : NULL);
}

static json_t *on_memory(const struct audit_result *found) {
    const bool may_evict = !found->has_more_than_a_cache;
    if (isnan(found->used_memory))
        return advice_of("memory", show("not measured"), NULL);
    if (!(found->max_memory > 0))
        return advice_of(
            "memory", show("%s, with no maxmemory", show_size(found->used_memory).text),
            may_evict
                ? "set maxmemory and a policy such as allkeys-lfu, before the kernel ends Redis"
                : "set maxmemory before the kernel ends Redis; keep noeviction if it holds "
                  "sessions, locks or queues");
    const double share = found->used_memory / found->max_memory;
    const bool refuses = strcmp(found->policy, "noeviction") == 0;
    return advice_of(
        "memory",
        show("%s of %s (%s), policy %s", show_size(found->used_memory).text,
             show_size(found->max_memory).text, show_share(share).text, found->policy),
        refuses && may_evict
            ? "a full Redis will refuse writes; a cache wants allkeys-lfu or allkeys-lru"
        : refuses ? "a full Redis will refuse writes, but eviction would take sessions, locks or "
                    "queues too; give the cache a Redis of its own"
        : share > FULL_MEMORY ? "over 70%: a warm-up or a peak will evict keys; raise maxmemory"
                              : NULL);
}

static json_t *all_advice(const struct result *result) {
    const struct audit_result *found = result->own;
    json_t *all =
        json_pack("[ooo]", on_expiries(result), on_no_ttl(found), on_biggest(&found->biggest));
    json_t *on_server = json_object_get(found->server, "advice");
    if (on_server != NULL) { /* that of a dump is only a throwaway */
        json_array_append_new(all, on_memory(found));
        json_array_extend(all, on_server);
    }
    return all;
}

static json_t *pattern_advice(const struct result *result, const struct audited_pattern *row) {
    json_t *all = json_array();
    const struct shown cliffs = show_cliffs(result, row->cliffs.count, row->cliffs.at[0]);
    if (row->cliffs.count > 0)
        json_array_append_new(all, advice_of("expiries", cliffs, row->remedy));
    if (row->lack_ttl > 0)
        json_array_append_new(all,
                              on_lack_of_ttl(result->own, row->lack_ttl, row->lack_ttl_example));
    return all;
}

static json_t *add_figures(json_t *object, const struct audited_pattern *row) {
    json_t *types = json_object();
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        if (row->type_shares[i] > 0)
            JSON_ADD(types, PAIR(audit_type_names[i], row->type_shares[i]));
    json_t *ttls = JSON_OBJECT(PAIR("min", row->shortest_ttl), PAIR("max", row->longest_ttl));
    return JSON_ADD(object, PAIR("keys", row->keys), PAIR("scanned", row->scanned),
                    PAIR("bytes", json_from_whole(row->bytes)), PAIR("types", types),
                    PAIR("no_ttl", row->no_ttl), PAIR("ttl_seconds", ttls));
}

static json_t *pattern_json(const struct audited_pattern *row, const struct result *result) {
    uint64_t cliff_keys = 0;
    FOR_EACH (cliff, row->cliffs.at, row->cliffs.count)
        cliff_keys += cliff->keys;
    json_t *object = JSON_OBJECT(PAIR("pattern", row->glob), PAIR("example", row->example));
    return JSON_ADD(add_figures(object, row), PAIR("peak_per_second", row->peak),
                    PAIR("cliffs", cliffs_json(row->cliffs, result)),
                    PAIR("cliff_keys", cliff_keys), PAIR("advice", pattern_advice(result, row)),
                    PAIR("failed", row->is_over_limit));
}

void audit_add_json(json_t *root, const struct result *result) {
    const struct audit_result *found = result->own;

    if (!found->is_done)
        return;
    json_t *patterns = json_array(), *biggest = json_array();
    json_t *others = add_figures(json_object(), &found->others);
    FOR_EACH (row, found->listed, found->listed_count)
        json_array_append_new(patterns, pattern_json(row, result));
    FOR_EACH (big, found->biggest.at, found->biggest.count)
        JSON_APPEND(biggest, PAIR("key", ranked_key(big)), PAIR("bytes", (uint64_t)big->score));
    JSON_ADD(root, PAIR("scanned", found->scanned), PAIR("no_ttl", found->no_ttl),
             PAIR("cliffs", cliffs_json(found->cliffs, result)), PAIR("scale", found->scale),
             PAIR("expiries", forecast_json(&result->expiries, result)), PAIR("patterns", patterns),
             PAIR("other_patterns", JSON_ADD(others, PAIR("count", found->other_count))),
             PAIR("biggest_keys", biggest));
    json_object_update(root, found->server);
    JSON_ADD(root, PAIR("advice", all_advice(result)));
}

/* For a table of two columns. */
static void add_advice_rows(struct table *table, const char *label, const json_t *advice) {
    TABLE_ROW(table, label, json_text_at(advice, "finding"));
    if (json_text_at(advice, "advice") != NULL)
        TABLE_ROW(table, "",
                  arena_printf(&table->arena, "advice: %s", json_text_at(advice, "advice")));
}

/* A table for the whole of Redis, and one for each primary. */
static void print_advice(FILE *out, const struct result *result) {
    json_auto_t *all = all_advice(result);
    const char *primary = NULL;
    struct table table = TABLE("ll", "topic", "finding");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *advice = json_array_get(all, i);
        if (!setting_equal(primary, json_text_at(advice, "primary"))) {
            primary = json_text_at(advice, "primary");
            table_print(&table, out);
            table = TABLE("ll", "primary", primary);
        }
        add_advice_rows(&table, json_text_at(advice, "topic"), advice);
    }
    table_print(&table, out);
}

static void print_dump(FILE *out, const json_t *dump) {
    const double age = json_figure_at(dump, "age_seconds"),
                 expired = json_figure_at(dump, "expired_keys");
    const struct shown keys =
        isnan(expired) ? show("keys") : show_counted((uint64_t)expired, "key");
    struct table table = TABLE("ll", "dump", json_text_at(dump, "file"));
    TABLE_ROW(&table, "age", age >= 0 ? show_duration(age).text : "unknown");
    TABLE_ROW(
        &table, "expired",
        show("%s that expired before now, in any database, left out; the other TTLs count from now",
             keys.text)
            .text);
    table_print(&table, out);
}

static struct shown show_types(const struct audited_pattern *row) {
    struct shown types = {0};
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        if (row->type_shares[i] > 0)
            types = show("%s%s%s", types.text, types.text[0] ? ", " : "", audit_type_names[i]);
    return types.text[0] ? types : show("-");
}

static void add_row(struct table *table, const char *name, const struct audited_pattern *row,
                    const char *cliff) {
    TABLE_ROW(table, name, show_count(row->keys).text,
              isnan(row->bytes) ? "-" : show_size(row->bytes).text, show_types(row).text,
              show_count(row->no_ttl).text,
              isnan(row->shortest_ttl) ? "-"
                                       : show("%s to %s", show_duration(row->shortest_ttl).text,
                                              show_duration(row->longest_ttl).text)
                                             .text,
              cliff);
}

static void print_patterns(FILE *out, const struct result *result) {
    const struct audit_result *found = result->own;
    if (found->listed_count == 0)
        return;
    struct table figures =
        TABLE("lrrlrlr", "pattern", "keys", "memory", "types", "no TTL", "TTLs", "largest cliff");
    struct table advice = TABLE("ll", "pattern", "finding");
    FOR_EACH (row, found->listed, found->listed_count) {
        const struct shown name = show_quoted(row->glob);
        add_row(&figures, name.text, row,
                row->cliffs.count > 0 ? show_count(row->cliffs.at[0].keys).text : "-");
        json_auto_t *all = pattern_advice(result, row);
        for (size_t i = 0; i < json_array_size(all); i++)
            add_advice_rows(&advice, name.text, json_array_get(all, i));
    }
    if (found->other_count > 0)
        add_row(&figures, show_counted(found->other_count, "other").text, &found->others, "");
    table_print(&figures, out);
    table_print(&advice, out);
}

static void print_details(FILE *out, const struct audit_result *found) {
    struct table biggest = TABLE("lr", "biggest keys", "memory");
    FOR_EACH (big, found->biggest.at, found->biggest.count)
        TABLE_ROW(&biggest, show_quoted(ranked_key(big)).text, show_size(big->score).text);
    table_print(&biggest, out);

    struct table slowest = TABLE("lrr", "slowest commands", "a call", "calls");
    FOR_EACH (command, found->slowest.at, found->slowest.count)
        TABLE_ROW(&slowest, command->name.text, show_duration(command->seconds).text,
                  show_count(command->calls).text);
    table_print(&slowest, out);
}

void audit_print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct audit_result *found = result->own;
    if (!found->is_done)
        return;
    print_headline(
        out, report, "scanned %s%s", show_counted(found->scanned, "key").text,
        found->scale > 1
            ? show(" (1 in %.3g; findings and patterns are scaled up)", found->scale).text
            : "");
    print_advice(out, result);
    if (json_object_get(found->server, "dump") != NULL)
        print_dump(out, json_object_get(found->server, "dump"));
    print_patterns(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
    cliffs_print(out, found->cliffs, result);
    print_details(out, found);
}
