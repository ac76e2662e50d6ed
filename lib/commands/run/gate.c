#include "commands/run/gate.h"

#include "commands/run/hooks.h"
#include "item/item.h"
#include "key/patterns.h"
#include "protocol/resp.h"
#include "redis/monitor.h"
#include "redis/observe.h"
#include "redis/presence.h"
#include "session/session.h"
#include "source/ranges.h"
#include "store/store.h"

#include <inttypes.h>

/* Finds out which keys the application misses, when the plan's keys were not enough for the gate.
 */

enum { MOST_KEYS = 1000 };
static const double LONGEST_WATCH = 1;

struct miss_watch {
    struct monitor *monitor;
    struct page keys;          /* those that were read; one that was missed is KEY_DUE */
    struct number_map numbers; /* from a key's hash to its place in `keys`, plus 1 */
    size_t answers;
};

/* A miss shows as an absent key, or else as the application's fill. */
static void on_event(void *context, const struct monitor_event *event) {
    struct miss_watch *watch = context;
    const uint64_t hash = slice_hash(event->key, 0);
    const uint32_t number = number_map_get(&watch->numbers, hash);
    if (event->action == MONITOR_WRITE && number > 0)
        watch->keys.slots[number - 1].state = KEY_DUE;
    if (watch->monitor == NULL /* still opening */ || event->action != MONITOR_READ || number > 0 ||
        watch->keys.count == MOST_KEYS)
        return;
    monitor_probe(watch->monitor, event->key, (uint32_t)watch->keys.count);
    page_add(&watch->keys, &(struct item){.key = event->key});
    *number_map_at(&watch->numbers, hash) = (uint32_t)watch->keys.count;
}

static void on_answer(void *context, uint32_t index, double ttl) {
    struct miss_watch *watch = context;
    watch->answers++;
    if (ttl < 0)
        watch->keys.slots[index].state = KEY_DUE;
}

/* Watches the first primary's next thousand keys with MONITOR, for at most a second. Gives the
 * patterns that were missed most, or no text if it cannot tell. */
static struct shown cold_keys_find(struct session *session, const struct observation *primaries) {
    struct miss_watch watch = {0};
    struct error ignored; /* the job is failing for another reason already */
    watch.monitor = monitor_open(primaries->nodes[0].node,
                                 (struct monitor_handlers){on_event, on_answer, &watch}, &ignored);
    const double until = clock_now() + LONGEST_WATCH;
    while (watch.monitor != NULL && monitor_state(watch.monitor) == MONITOR_RUNNING &&
           watch.answers < MOST_KEYS && clock_now() < until &&
           loop_wait(&session->loop, until, &ignored))
        continue;
    monitor_free(watch.monitor);
    struct patterns missed = {0};
    for (size_t i = 0; i < watch.keys.count; i++)
        if (watch.keys.slots[i].state == KEY_DUE)
            patterns_add(&missed, page_item(&watch.keys, i).key);
    const struct shown commonest = patterns_show_commonest(&missed);
    patterns_free(&missed, NULL);
    page_free(&watch.keys);
    number_map_free(&watch.numbers);
    return commonest;
}

struct sampling {
    struct key_sample *sample;
    const struct source *source;
    double position, from, to; /* in this shard's items */
    double stride;             /* the items that each one stands for */
    struct buffer name;
};

static bool offer(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct sampling *sampling = context;
    struct session *session = sampling->source->session;
    if (sampling->source->sample == NULL && !shard_owns(session->options->shard, item->key))
        return true;
    const double position = sampling->position;
    sampling->position += sampling->stride;
    if (position >= sampling->from && position < sampling->to && item->kind != ITEM_BAD)
        key_sample_offer(
            sampling->sample,
            key_copy_name(item->key, sampling->source->tier->copies, 0, &sampling->name), 0,
            &session->random);
    return true;
}

bool new_keys_begin_step(struct new_keys *new_keys, struct session *session,
                         const struct sources *sources, double from, double to, struct error *err) {
    double total = 0;
    for (size_t i = 0; i < sources->count; i++)
        total += (double)sources->at[i].count;
    struct sampling sampling = {&new_keys->sample, .from = total * from / 100,
                                .to = total * to / 100};
    bool ok = true, present[KEY_SAMPLE_SIZE];
    for (size_t i = 0; ok && i < sources->count && sampling.position < sampling.to; i++) {
        struct source *source = &sources->at[i];
        struct source_sample *few = source->sample;
        struct spool *items = few != NULL ? &few->items : &source->items;
        sampling.source = source;
        sampling.stride = few != NULL ? (double)source->count / (double)MAX(few->count, 1) : 1;
        ok = items_visit(items, &session->loop, offer, &sampling, err) && spool_park(items, err);
    }
    buffer_free(&sampling.name);
    if (!ok || !key_sample_find_present(&new_keys->sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < new_keys->sample.count; i++)
        new_keys->sample.keys[i].figure = present[i];
    return true;
}

/* An entry with no row is absent both times, and counts as neither. */
bool new_keys_end_step(struct new_keys *new_keys, struct session *session, struct error *err) {
    struct key_sample *sample = &new_keys->sample;
    bool present[KEY_SAMPLE_SIZE];
    if (!key_sample_find_present(sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < sample->count; i++) {
        const double stands_for = (double)sample->seen / (double)sample->count;
        if (sample->keys[i].figure > 0)
            new_keys->found += stands_for;
        else if (present[i])
            new_keys->added += stands_for;
    }
    key_sample_free(sample);
    return true;
}

/* Whether most keys of the steps so far were there already. */
static bool new_keys_are_few(const struct new_keys *new_keys) {
    return new_keys->found > 0 && new_keys->found >= new_keys->added;
}

static const double LONGEST_TTL = 24 * 3600;
enum { PROBES_AT_ONCE = 32 };

static struct shown key_of(const struct other_shards *others, size_t step, uint64_t shard) {
    return show("preheat:done:%016" PRIx64 ":%zu:%" PRIu64 "/%" PRIu64, others->plan_hash, step + 1,
                shard, others->count + 1);
}

static bool forget(const struct other_shards *others, uint64_t shard, struct error *err) {
    struct redis *redis = others->session->redis;
    for (size_t step = 0; step < plan_key_steps(others->session->plan); step++) {
        const struct shown key = key_of(others, step, shard);
        RESP(redis_command(redis), LITERAL("DEL"), slice_of(key.text));
        if (!redis_send(redis, &(struct request){.key = slice_of(key.text)}, err))
            return false;
    }
    return redis_drain(redis, err);
}

static uint64_t hash_on(uint64_t hash, const char *text) {
    return random_mix(hash) ^ slice_hash(slice_of(text), 0);
}

/* Also deletes the progress keys that an earlier run of this shard left. */
static bool other_shards_open(struct other_shards *others, struct session *session,
                              const struct sources *sources, struct error *err) {
    const struct shard shard = session->options->shard;
    if (shard.count == 1)
        return true;
    *others = (struct other_shards){session, hash_on(0, session->plan->name), shard.count - 1,
                                    LONGEST_TTL};
    /* Progress keys must not outlive the warmed keys, or count for a plan that has changed. */
    for (struct source *source = sources->at; source < sources->at + sources->count; source++) {
        const struct tier *tier = source->tier;
        others->plan_hash = hash_on(hash_on(others->plan_hash, tier->key.text),
                                    tier->can.has_rows ? tier->query.text : "");
        if (tier_has_local_list(tier))
            others->plan_hash += spool_size(&source->items);
        if (tier->ttl.base >= 1)
            others->ttl = fmin(others->ttl, tier->ttl.base);
    }
    return forget(others, shard.index, err);
}

bool other_shards_tell_done(const struct other_shards *others, size_t step, struct error *err) {
    if (others->count == 0)
        return true;
    struct redis *redis = others->session->redis;
    const struct shown key = key_of(others, step, others->session->options->shard.index);
    RESP(redis_command(redis), LITERAL("SET"), slice_of(key.text), LITERAL("1"), LITERAL("EX"),
         decimal((uint64_t)others->ttl, (char[DIGITS_MAX]){0}));
    return redis_send(redis, &(struct request){.key = slice_of(key.text), .expected_error = "OOM"},
                      err) &&
           redis_drain(redis, err);
}

/* How many of the other shards have finished `step`. */
static bool other_shards_count_done(const struct other_shards *others, size_t step, uint64_t *done,
                                    struct error *err) {
    *done = 0;
    for (uint64_t asked = 0; asked < others->count;) {
        const struct shard own = others->session->options->shard;
        struct shown keys[PROBES_AT_ONCE];
        struct slice names[PROBES_AT_ONCE];
        bool present[PROBES_AT_ONCE];
        size_t count = 0;
        for (; count < PROBES_AT_ONCE && asked < others->count; count++) {
            keys[count] = key_of(others, step, (own.index + ++asked) % own.count);
            names[count] = slice_of(keys[count].text);
        }
        if (!redis_find_present(others->session->redis, names, count, present, err))
            return false;
        for (size_t i = 0; i < count; i++)
            *done += present[i];
    }
    return true;
}

bool other_shards_clear(const struct other_shards *others, struct error *err) {
    for (uint64_t shard = 0; others->count > 0 && shard <= others->count; shard++)
        if (!forget(others, shard, err))
            return false;
    return true;
}

static const double RECHECK_INTERVAL = 0.5, CLEAR_RISE = 0.05;

static bool judge_once(struct rollout_gate *gate, bool over_window, struct gate_check *check,
                       struct error *err) {
    struct session *session = gate->session;
    const struct gate_rule *rule = &gate->rule->gate;
    struct gate_reading reading;
    for (;;) {
        if (!gauge_read(&gate->gauge, over_window, &reading, err))
            return false;
        if (redis_losses(session->redis) == gate->known_losses)
            break;
        gate->known_losses = redis_losses(session->redis);
        if (!gate->rewrite(gate->owner, err))
            return false;
    }
    *check = gate_judge(rule, &gate->context, &reading);
    if (check->objection == OBJECTION_COVERAGE && gate->gauge.worst_tier != NULL)
        check->reason = show("tier %s: %s", show_quoted(slice_of(gate->gauge.worst_tier)).text,
                             check->reason.text);
    if (check->objection != OBJECTION_COVERAGE && gate->gauge.was_flushed &&
        rule->min_coverage > 0) {
        check->verdict = VERDICT_FAIL;
        check->objection = OBJECTION_COVERAGE;
        check->reason =
            show("coverage is not whole: Redis was flushed after this run began to write");
    }
    return true;
}

static bool block(const struct rollout_gate *gate, const struct gate_check *check,
                  size_t before_step, struct error *err) {
    const struct session *session = gate->session;
    const struct shown written =
        show_counted(result_totals(session->result).counts[COUNT_WRITTEN], "key");
    const struct buffer *example = &gate->writer->example;
    error_set(err, ERROR_BLOCKED, "blocked %s: %s",
              before_step < gate->rule->step_count ? show("before step %zu", before_step + 1).text
                                                   : "after the last step",
              check->reason.text);
    if (check->objection == OBJECTION_HIT_RATE && gate->rule->gate.scope == SCOPE_SERVER &&
        check->hit_rate >= gate->context.baseline + CLEAR_RISE) {
        const struct shown cold = cold_keys_find(gate->session, &gate->gauge.after);
        return failure_hint(err,
                            "the plan raised the hit rate from %s, and %s%s; add those to the "
                            "plan, or set gate: {scope: plan}. What was written stays: %s",
                            show_share(gate->context.baseline).text,
                            cold.text[0] != '\0' ? "the application still misses "
                                                 : "the misses are of keys that it does not have",
                            cold.text, written.text);
    }
    if (check->objection == OBJECTION_HIT_RATE && example->length > 0)
        return failure_hint(err,
                            "does the application read keys like %s? What was written stays: %s",
                            show_quoted(buffer_slice(example)).text, written.text);
    if (check->objection == OBJECTION_HOOK)
        return failure_hint(
            err,
            "hooks.check failed the gate; gate.wait keeps asking it. What was written stays: %s",
            written.text);
    if (check->objection == OBJECTION_OTHER_KEYS)
        return failure_hint(
            err, "check each tier's key and prefix. If the application is not running yet, "
                 "set gate.on_no_traffic: pass");
    if (check->objection == OBJECTION_COVERAGE)
        return failure_hint(err, "look for evictions, a flush or mass deletions; this run wrote %s",
                            written.text);
    return failure_hint(
        err, "gate.wait keeps measuring until the limits are met. What was written stays: %s",
        written.text);
}

static void warn_of_allowances(const struct rollout_gate *gate, const struct gate_check *check) {
    struct session *session = gate->session;
    const struct gate_context *context = &gate->context;
    if (gate_blames_deletes(&gate->rule->gate, &check->reading))
        session_warn(session,
                     "coverage is %s. Redis was not flushed and has evicted nothing, so the "
                     "application has deleted these keys; set gate.min_coverage to fail on that",
                     show_share(check->reading.coverage).text);
    if (gate_sees_only_other_keys(&gate->rule->gate, &check->reading))
        session_warn(session, "no client reads the plan's keys; they read %s",
                     check->reading.other_patterns.text);
    const double floor =
        fmax(context->step_floor,
             context->moment == ALL_KEYS_WRITTEN ? gate->rule->gate.min_hit_rate : (double)NAN);
    if (context->awaits_shards && check->hit_rate < floor)
        session_skip_check(session, "min_hit_rate: other shards have yet to finish, and the last "
                                    "of them will check it");
}

/* Call it before measuring: the whole window must come after the other shards' writes. */
static bool ask_other_shards(struct rollout_gate *gate, size_t before_step, struct error *err) {
    uint64_t done = gate->others.count;
    if (before_step > 0 && !other_shards_count_done(&gate->others, before_step - 1, &done, err))
        return false;
    gate->context.other_shards = gate->others.count;
    gate->context.awaits_shards = done < gate->others.count;
    return true;
}

bool rollout_gate_pass(struct rollout_gate *gate, size_t before_step, struct gate_check *check,
                       bool *is_checked, struct error *err) {
    struct session *session = gate->session;
    const struct rollout_rule *rule = gate->rule;
    struct gate_context *context = &gate->context;
    context->moment = before_step == 0                     ? BEFORE_FIRST_STEP
                      : before_step < rule->key_step_count ? BEFORE_KEY_STEP
                                                           : ALL_KEYS_WRITTEN;
    context->step_floor = before_step > 0 ? rule->steps[before_step - 1].min_hit_rate : (double)NAN;
    context->has_traffic_steps = rule->key_step_count < rule->step_count;
    context->was_warm = gate->began_late || new_keys_are_few(&gate->new_keys);
    if (!ask_other_shards(gate, before_step, err))
        return false;
    const bool over_window = gate_needs_window(&rule->gate, context);
    if (over_window)
        log_line(LOG_INFO, "gate: measuring %s for %s (gate.window)",
                 gate_needs_hit_rate(&rule->gate, context) ? "the live hit rate"
                                                           : "the servers' load",
                 show_duration(rule->gate.window).text);
    for (const double give_up_at = clock_now() + rule->gate.wait;;) {
        if (!judge_once(gate, over_window, check, err))
            return false;
        if (rule->runs_check_hook && !hook_judge_gate(session, before_step, check, err))
            return false;
        if (redis_losses(session->redis) != gate->known_losses)
            continue; /* Redis lost its keys while the hook ran */
        *is_checked = true;
        if (check->objection == OBJECTION_NONE)
            break;
        if (check->objection == OBJECTION_COVERAGE ||
            clock_now() >= give_up_at) /* lost keys do not come back */
            return block(gate, check, before_step, err);
        if (over_window)
            log_line(LOG_INFO, "gate: %s; waiting", check->reason.text);
        else if (!loop_sleep(&session->loop, fmin(RECHECK_INTERVAL, give_up_at - clock_now()), err))
            return false;
    }
    warn_of_allowances(gate, check);
    if (isnan(context->baseline)) {
        uint64_t done;
        if (!other_shards_count_done(&gate->others, 0, &done, err))
            return false;
        context->baseline = check->hit_rate;
        gate->began_late = done > 0;
    }
    if (!isnan(check->hit_rate))
        log_line(gate->log_level, "gate: live hit rate %s", show_share(check->hit_rate).text);
    else if (gate_needs_hit_rate(&rule->gate, context))
        log_line(
            gate->log_level,
            "gate: too little traffic to judge the hit rate (%s, and min_lookups is %s); going on",
            show_counted(check->reading.lookups, "lookup").text,
            show_count(rule->gate.min_lookups).text);
    return true;
}

/* The gauge and the other shards are asked for the hit rate only if some gate will judge it. */
bool rollout_gate_open(struct rollout_gate *gate, struct error *err) {
    const struct rollout_rule *rule = gate->rule;
    struct gate_context strictest = {.step_floor = NAN,
                                     .traffic_began = rule->key_step_count < rule->step_count};
    for (size_t i = 0; i < rule->step_count; i++)
        strictest.step_floor = fmax(strictest.step_floor, rule->steps[i].min_hit_rate);
    gate->context.baseline = NAN;
    return gauge_open(&gate->gauge, gate->session, gate->sources, &gate->writer->coverage,
                      &rule->gate, gate_needs_hit_rate(&rule->gate, &strictest), err) &&
           (isnan(fmax(strictest.step_floor, rule->gate.min_hit_rate)) ||
            other_shards_open(&gate->others, gate->session, gate->sources, err));
}

void rollout_gate_close(struct rollout_gate *gate) {
    key_sample_free(&gate->new_keys.sample);
    gauge_close(&gate->gauge);
}
