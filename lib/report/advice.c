#include "report/advice.h"

#include <math.h>

static const double BIG_KEY = 1 << 20, FULL_MEMORY = 0.7, LOW_HIT_RATE = 0.8, SLOW_PING = 0.01;

static struct shown show_keys(const struct audit_result *found, uint64_t keys) {
    return show("%s%s", found->scale > 1 ? "about " : "",
                show_counted((uint64_t)((double)keys * found->scale), "key").text);
}

static struct advice on_expiries(const struct result *result) {
    const struct audit_result *found = result->own;
    if (found->cliff_count == 0)
        return (struct advice){"expiries", show("no cliff"), NULL};
    return (struct advice){
        "expiries",
        show("%s; the largest is %s in %s", show_counted(found->cliff_count, "cliff").text,
             show_keys(found, found->cliffs[0].keys).text,
             show_duration(fmax((double)found->cliffs[0].start - floor(result->expiries_from), 0))
                 .text),
        "flatten with preheat respread --match PATTERN, and add jitter where the keys are written"};
}

static struct advice on_no_ttl(const struct audit_result *found) {
    if (found->no_ttl == 0)
        return (struct advice){"no TTL", show("every key has one"), NULL};
    return (struct advice){"no TTL",
                           show("%s, such as %s", show_keys(found, found->no_ttl).text,
                                show_quoted(found->no_ttl_example).text),
                           "a cached value needs a TTL, or it stays stale for good and no "
                           "volatile-* policy can evict it"};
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

static struct advice on_memory(const struct vitals *vitals) {
    if (isnan(vitals->used_memory))
        return (struct advice){"memory", show("not measured"), NULL};
    if (!(vitals->max_memory > 0))
        return (struct advice){
            "memory", show("%s, with no maxmemory", show_size(vitals->used_memory).text),
            "set maxmemory and a policy such as allkeys-lfu, before the kernel ends Redis"};
    const double share = vitals->used_memory / vitals->max_memory;
    return (struct advice){
        "memory",
        show("%s of %s (%s), policy %s", show_size(vitals->used_memory).text,
             show_size(vitals->max_memory).text, show_share(share).text, vitals->policy),
        strcmp(vitals->policy, "noeviction") == 0
            ? "a full Redis will refuse writes; a cache wants allkeys-lfu or allkeys-lru"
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
    return (struct all_advice){{on_expiries(result), on_no_ttl(found), on_biggest(&found->biggest),
                                on_memory(vitals), on_evictions(vitals), on_hit_rate(vitals),
                                on_latency(vitals), on_slow_log(vitals)}};
}
