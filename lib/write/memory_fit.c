#include "write/memory_fit.h"

bool fit_has_limit(struct session *session, const struct observation *observation) {
    bool has_limit = false, is_known = observation->count > 0;
    for (size_t i = 0; i < observation->count; i++) {
        has_limit |= observation->nodes[i].is_primary && observation->nodes[i].info.max_memory > 0;
        is_known &= !isnan(observation->nodes[i].info.max_memory);
    }
    if (!is_known)
        session_skip_check(session,
                           session->redis == NULL
                               ? "that the plan fits in memory: no Redis was given"
                               : "that the plan fits in memory: Redis does not tell its maxmemory");
    return has_limit;
}

void fit_open(struct fit *fit, struct session *session, const struct observation *observation) {
    *fit = (struct fit){session, observation,
                        observation->count > 0 ? key_layout_of(&observation->nodes[0].info)
                                               : LAYOUT_CLASSIC,
                        .by_node = allocate(observation->count, sizeof *fit->by_node)};
}

void fit_close(struct fit *fit) {
    free(fit->by_node);
    key_sample_free(&fit->sample.kept);
}

void fit_add(struct fit *fit, struct slice key, double bytes, double stands_for, bool is_own) {
    const double own = is_own ? bytes * stands_for : 0;
    fit->own_total += own;
    if (fit->observation->count == 0)
        return;
    const struct redis_node *owner = redis_owner(fit->session->redis, key);
    for (size_t i = 0; i < fit->observation->count; i++)
        if (fit->observation->nodes[i].node == owner) {
            estimate_add(&fit->by_node[i].whole, bytes, stands_for);
            fit->by_node[i].own += own;
        }
    weighted_offer(&fit->sample, key, bytes * stands_for);
}

bool fit_has_room_for(const struct fit *fit, double bytes) {
    for (size_t i = 0; i < fit->observation->count; i++) {
        const struct observed *node = &fit->observation->nodes[i];
        const double whole = fit->by_node[i].whole.likely + bytes;
        if (node->is_primary &&
            room_judge(&node->info, fit->session->plan->write.evict, whole, whole) != FIT_AMPLE)
            return false;
    }
    return true;
}

void fit_report(const struct fit *fit) {
    struct result *result = fit->session->result;
    result->memory_estimate = fit->own_total;
    result->nodes = arena_allocate(&result->arena, fit->observation->count, sizeof *result->nodes);
    result->node_count = 0;
    for (size_t i = 0; i < fit->observation->count; i++) {
        const struct observed *node = &fit->observation->nodes[i];
        if (node->is_primary)
            result->nodes[result->node_count++] = (struct node_memory){
                arena_printf(&result->arena, "%s", address_show(node_address(node->node)).text),
                arena_printf(&result->arena, "%s", node->info.policy), fit->by_node[i].own,
                info_memory(&node->info), node->info.max_memory};
    }
}

/* The share of the bytes that is sure to need new room. Keys that an earlier run or another shard
 * has written need none. */
static bool measure_absence(const struct fit *fit, double *share, struct error *err) {
    const struct weighted_sample *sample = &fit->sample;
    bool present[KEY_SAMPLE_SIZE];
    if (!key_sample_find_present(&sample->kept, fit->session->redis, present, err))
        return false;
    double absent = 0, all = 0;
    for (size_t i = 0; i < sample->kept.count; i++) {
        const double bytes = fmax(sample->kept.keys[i].figure, sample->threshold);
        all += bytes;
        absent += present[i] ? 0 : bytes;
    }
    *share = all > 0 ? absent / all : 0;
    if (sample->threshold > 0)
        *share = share_least(*share, sample->kept.count);
    return true;
}

static bool judge_node(const struct session *session, const struct observed *node,
                       const struct estimate *need, double absent_share, struct error *err) {
    const struct info *info = &node->info;
    const struct shown address = show("%s", address_show(node_address(node->node)).text);
    const double whole = estimate_least(need), added = whole * absent_share;
    const enum evict evict = session->plan->write.evict;
    const enum fit_verdict verdict = room_judge(info, evict, whole, added);
    if (verdict == FIT_AMPLE)
        return true;
    if (verdict == FIT_OVER_MAXMEMORY)
        error_set(err, ERROR_BLOCKED,
                  "the plan cannot fit: it needs about %s of memory on %s, whose maxmemory is %s",
                  show_size(whole).text, address.text, show_size(info->max_memory).text);
    else
        error_set(err, ERROR_BLOCKED,
                  "the plan cannot fit: it needs about %s more memory on %s, which has %s to spare",
                  show_size(added).text, address.text,
                  show_size(fmax(room_left(info, evict), 0)).text);
    return false;
}

bool fit_judge(const struct fit *fit, const struct sources *sources, struct error *err) {
    double absent_share = NAN;
    for (size_t i = 0; i < fit->observation->count; i++) {
        const struct observed *node = &fit->observation->nodes[i];
        if (!node->is_primary || !(node->info.max_memory > 0))
            continue;
        if (isnan(absent_share) && !measure_absence(fit, &absent_share, err))
            return false;
        if (!judge_node(fit->session, node, &fit->by_node[i].whole, absent_share, err))
            return other_keys_explain(fit->session, sources, err);
    }
    return true;
}
