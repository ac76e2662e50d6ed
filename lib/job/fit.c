#include "job/fit.h"

static const double WARNING_SHARE = 0.7;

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
    reservoir_free(&fit->sample);
}

void fit_add(struct fit *fit, struct slice key, double bytes) {
    fit->total += bytes;
    const struct node *owner =
        fit->observation->count > 0 ? redis_owner(fit->session->redis, key) : NULL;
    for (size_t i = 0; i < fit->observation->count; i++)
        if (fit->observation->nodes[i].node == owner)
            fit->by_node[i] += bytes;
    reservoir_offer(&fit->sample, key, bytes, &fit->session->random);
}

/* The share of the bytes whose keys are there already, and so need no new room. */
static bool measure_overlap(const struct fit *fit, double *overlap, struct error *err) {
    const struct reservoir *sample = &fit->sample;
    bool present[RESERVOIR_SIZE];
    if (!reservoir_find_present(sample, fit->session->redis, present, err))
        return false;
    double held = 0, all = 0;
    for (size_t i = 0; i < sample->count; i++) {
        all += sample->keys[i].figure;
        held += present[i] ? sample->keys[i].figure : 0;
    }
    *overlap = all > 0 ? held / all : 0;
    return true;
}

static bool judge_node(struct session *session, const struct node_memory *node, double overlap,
                       struct error *err) {
    const double whole_plan = node->estimate * (double)session->options->shard.count;
    const double added = node->estimate * (1 - overlap), room = fmax(node->max - node->used, 0);
    if (whole_plan > node->max)
        error_set(err, ERROR_BLOCKED,
                  "the plan cannot fit: it needs about %s of memory on %s, whose maxmemory is %s",
                  show_size(whole_plan).text, node->address, show_size(node->max).text);
    else if (strcmp(node->policy, "noeviction") == 0 && added > room)
        error_set(err, ERROR_BLOCKED,
                  "the plan cannot fit: it needs about %s more memory on %s, which has %s free "
                  "of its maxmemory and may not evict",
                  show_size(added).text, node->address, show_size(room).text);
    else {
        if (node->used + added > WARNING_SHARE * node->max)
            session_warn(session, "%s will use about %s of its maxmemory, which is over 70%%",
                         node->address, show_share(fmin((node->used + added) / node->max, 1)).text);
        return true;
    }
    return failure_hint(
        err, "nothing was written; warm fewer keys, pick fewer columns, or raise maxmemory");
}

bool fit_judge(struct fit *fit, struct error *err) {
    struct result *result = fit->session->result;
    result->memory_estimate = fit->total;
    result->nodes = arena_allocate(&result->arena, fit->observation->count, sizeof *result->nodes);
    result->node_count = 0;
    for (size_t i = 0; i < fit->observation->count; i++) {
        const struct observed *node = &fit->observation->nodes[i];
        if (node->is_primary)
            result->nodes[result->node_count++] = (struct node_memory){
                arena_printf(&result->arena, "%s", address_show(node_address(node->node)).text),
                arena_printf(&result->arena, "%s", node->info.policy), fit->by_node[i],
                info_memory(&node->info), node->info.max_memory};
    }
    double overlap = NAN;
    for (size_t i = 0; i < result->node_count; i++)
        if (result->nodes[i].max > 0 &&
            ((isnan(overlap) && !measure_overlap(fit, &overlap, err)) ||
             !judge_node(fit->session, &result->nodes[i], overlap, err)))
            return false;
    return true;
}
