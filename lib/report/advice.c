#include "report/advice.h"

#include <math.h>

static const double BIG_KEY = 1 << 20, FULL_MEMORY = 0.7, LOW_HIT_RATE = 0.8, SLOW_PING = 0.01;

static const char GIVE_TTLS[] =
    "a cached value needs a TTL, or it stays stale for good and no volatile-* policy can evict it";

static struct shown show_keys(const struct audit_result *found, uint64_t keys) {
    return show("%s%s", found->scale > 1 ? "about " : "", show_counted(keys, "key").text);
}

static struct shown show_cliff(const struct result *result, uint64_t keys, int64_t start) {
    return show("%s in %s", show_keys(result->own, keys).text,
                show_duration(fmax((double)start - floor(result->expiries_from), 0)).text);
}

static struct advice on_expiries(const struct result *result) {
    const struct audit_result *found = result->own;
    const struct audited_pattern *worst = NULL;
    size_t count = 0;
    for (const struct audited_pattern *row = found->census.listed;
         row < found->census.listed + found->census.listed_count; row++) {
        count += row->cliff_count;
        if (row->cliff_count > 0 && (worst == NULL || row->cliffs[0].keys > worst->cliffs[0].keys))
            worst = row;
    }
    if (worst == NULL && found->cliff_count == 0)
        return (struct advice){"expiries", show("no cliff"), NULL};
    const struct shown cliffs = show_counted(MAX(count, found->cliff_count), "cliff");
    const uint64_t largest =
        found->cliff_count > 0 ? (uint64_t)((double)found->cliffs[0].keys * found->scale) : 0;
    if (worst != NULL && worst->cliffs[0].keys > largest / 2)
        return (struct advice){
            "expiries",
            show("%s; the largest is %s, of %s", cliffs.text,
                 show_cliff(result, worst->cliffs[0].keys, worst->cliffs[0].start).text,
                 show_quoted(worst->glob).text),
            worst->remedy};
    return (struct advice){"expiries",
                           show("%s; the largest is %s, of several patterns", cliffs.text,
                                show_cliff(result, largest, found->cliffs[0].start).text),
                           GENERAL_REMEDY};
}

static struct advice on_lack_of_ttl(const struct audit_result *found, uint64_t keys,
                                    struct slice example) {
    return (struct advice){
        "no TTL",
        show("%s with no TTL, such as %s", show_keys(found, keys).text, show_quoted(example).text),
        GIVE_TTLS};
}

static struct advice on_no_ttl(const struct audit_result *found) {
    if (found->no_ttl == 0)
        return (struct advice){"no TTL", show("every key has one"), NULL};
    const struct audited_pattern *worst = &found->census.others;
    uint64_t keys = worst->lack_ttl;
    for (const struct audited_pattern *row = found->census.listed;
         row < found->census.listed + found->census.listed_count; row++) {
        keys += row->lack_ttl;
        if (row->lack_ttl > worst->lack_ttl)
            worst = row;
    }
    if (keys == 0)
        return (struct advice){"no TTL", show("only queues and streams, which need none"), NULL};
    return on_lack_of_ttl(found, keys, worst->lack_ttl_example);
}

static struct advice on_biggest(const struct ranking *biggest) {
    if (biggest->count == 0)
        return (struct advice){"biggest key", show("not measured"), NULL};
    return (struct advice){"biggest key",
                           show("%s, %s", show_size(biggest->at[0].score).text,
                                show_quoted(ranked_key(biggest->at)).text),
                           biggest->at[0].score >= BIG_KEY
                               ? "split it: reading or freeing it holds up every other client"
                               : NULL};
}

static struct advice on_memory(const struct vitals *vitals, bool may_evict) {
    if (isnan(vitals->used_memory))
        return (struct advice){"memory", show("not measured"), NULL};
    if (!(vitals->max_memory > 0))
        return (struct advice){
            "memory", show("%s, with no maxmemory", show_size(vitals->used_memory).text),
            may_evict
                ? "set maxmemory and a policy such as allkeys-lfu, before the kernel ends Redis"
                : "set maxmemory before the kernel ends Redis; keep noeviction if it holds "
                  "sessions, locks or queues"};
    const double share = vitals->used_memory / vitals->max_memory;
    const bool refuses = strcmp(vitals->policy, "noeviction") == 0;
    return (struct advice){
        "memory",
        show("%s of %s (%s), policy %s", show_size(vitals->used_memory).text,
             show_size(vitals->max_memory).text, show_share(share).text, vitals->policy),
        refuses && may_evict
            ? "a full Redis will refuse writes; a cache wants allkeys-lfu or allkeys-lru"
        : refuses ? "a full Redis will refuse writes, but eviction would take sessions, locks or "
                    "queues too; give the cache a Redis of its own"
        : share > FULL_MEMORY ? "over 70%: a warm-up or a peak will evict keys; raise maxmemory"
                              : NULL};
}

static struct advice on_evictions(const struct vitals *vitals) {
    if (isnan(vitals->evictions))
        return (struct advice){"evictions", show("not measured"), NULL};
    return (struct advice){"evictions",
                           show("%.0f a second now, %s in all", vitals->evictions_per_second,
                                show_count((uint64_t)vitals->evictions).text),
                           vitals->evictions > 0
                               ? "keys leave before their TTL; raise maxmemory, or cache less"
                               : NULL};
}

static struct advice on_hit_rate(const struct vitals *vitals) {
    if (vitals->windows == 0)
        return (struct advice){"hit rate", show("too little traffic to tell"), NULL};
    return (struct advice){
        "hit rate",
        show("%s at the 10th percentile, %s at the median, of %s",
             show_share(vitals->hit_rate_low).text, show_share(vitals->hit_rate_median).text,
             show_counted(vitals->windows, "window").text),
        vitals->hit_rate_low < LOW_HIT_RATE
            ? "below 80%: warm the hot keys, and guard absent ids with markers or a Bloom filter"
            : NULL};
}

static struct advice on_latency(const struct vitals *vitals) {
    return (struct advice){"latency",
                           show("%s at the median, %s at worst",
                                show_duration(vitals->latency_median).text,
                                show_duration(vitals->latency_max).text),
                           vitals->latency_max > SLOW_PING
                               ? "over 10ms: look at the slow log, the biggest keys and the network"
                               : NULL};
}

static struct advice on_slow_log(const struct vitals *vitals) {
    if (vitals->slow_log_count == 0)
        return (struct advice){"slow log", show("no entry was seen"), NULL};
    return (struct advice){"slow log",
                           show("%s took %s", vitals->slow_log[0].name,
                                show_duration(vitals->slow_log[0].seconds).text),
                           "every client waits for a slow command; replace KEYS and "
                           "whole-collection reads with scans"};
}

struct all_advice advice_for(const struct result *result) {
    const struct audit_result *found = result->own;
    const struct vitals *vitals = &found->vitals;
    struct all_advice all = {{on_expiries(result), on_no_ttl(found), on_biggest(&found->biggest)},
                             .count = 3};
    if (vitals->dump.file != NULL) /* the rest would describe only the throwaway server */
        return all;
    all.on[all.count++] = on_memory(vitals, !found->census.has_more_than_a_cache);
    all.on[all.count++] = on_evictions(vitals);
    all.on[all.count++] = on_hit_rate(vitals);
    all.on[all.count++] = on_latency(vitals);
    all.on[all.count++] = on_slow_log(vitals);
    return all;
}

struct all_advice advice_for_pattern(const struct result *result,
                                     const struct audited_pattern *pattern) {
    struct all_advice all = {0};
    if (pattern->cliff_count > 0)
        all.on[all.count++] = (struct advice){
            "expiries",
            show("%s; the largest is %s", show_counted(pattern->cliff_count, "cliff").text,
                 show_cliff(result, pattern->cliffs[0].keys, pattern->cliffs[0].start).text),
            pattern->remedy};
    if (pattern->lack_ttl > 0)
        all.on[all.count++] =
            on_lack_of_ttl(result->own, pattern->lack_ttl, pattern->lack_ttl_example);
    return all;
}

json_t *advice_json(const struct advice *advice) {
    return json_pack("{ss so so}", "topic", advice->topic, "finding",
                     json_from_text(advice->finding.text), "advice",
                     json_from_text(advice->action));
}

void advice_add_rows(struct table *table, const char *label, const struct advice *advice) {
    TABLE_ROW(table, label, advice->finding.text);
    if (advice->action == NULL)
        return;
    struct buffer line = {0};
    buffer_printf(&line, "advice: %s", advice->action);
    TABLE_ROW(table, "", buffer_text(&line));
    buffer_free(&line);
}
