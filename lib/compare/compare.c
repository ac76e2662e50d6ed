/* The steps of each tier's comparison: which samples are taken, and what a failed read means. */
#include "compare/compare.h"

#include "compare/sample.h"
#include "redis/observe.h"

static bool judge_sample(struct tier_sample *sample, struct error *err) {
    enum { OUTWEIGHS_ONE = 5 };
    struct comparison *comparison = sample->comparison, other = {0};
    const struct authorship own = judge_own_keys(sample);
    if (own.certain > 1 || own.was_proved ||
        (comparison->proof == PROOF_CONTRADICTED && comparison_size(comparison) > 1))
        return true;
    if (!sample_read_others(sample, err) || !judge_lookalikes(sample, sample->others, &other, err))
        return false;
    if (other.finding == FINDING_NONE)
        return true;
    if (own.application == 0 ||
        (own.application == 1 && other.keys[FINDING_MISNAMED] >= OUTWEIGHS_ONE)) {
        *comparison = other;
    } else if (comparison->finding == FINDING_SAME && own.certain == 0) {
        /* A run that left no record wrote keys that nobody reads, or two applications share a
         * Redis. */
        comparison->key = other.key;
        comparison->reason = "it holds the same row as one of the plan's keys, and those may all "
                             "be from an earlier run";
        comparison->hint = other.hint;
    }
    return true;
}

static bool must_end_job(const struct session *session, const struct error *fault) {
    return fault->kind == ERROR_INTERRUPTED || fault->kind == ERROR_LOCKED ||
           clock_now() >= session->loop.deadline;
}

/* A failed read ends the job only if the transfer would have met it too, or if going on would
 * write what the plan wants compared. A Redis that refuses to be read is a finding. */
static bool take_fault(const struct tier_sample *sample, const struct error *fault,
                       struct error *err) {
    struct session *session = sample->source->session;
    const bool is_own = sample->sampler->is_job_server, stops = compare_stops(sample->source->tier),
               is_refusal = sample->sampler->has_failed && (!is_own || fault->kind == ERROR_FAILED);
    if (sample->excerpt.must_stop || must_end_job(session, fault) ||
        (sample->purpose == FOR_COMPARISON && !is_refusal && sample->recorded != NULL && stops))
        return failure_from(err, fault);
    if (sample->purpose == FOR_TTLS)
        session_skip_check(session, show("for keys that have no TTL: %s", fault->message).text);
    if (sample->purpose != FOR_COMPARISON)
        return true;
    if (!is_own && !stops)
        session_skip_check(session,
                           show("the plan against --compare-with: %s", fault->message).text);
    *sample->comparison = (struct comparison){
        FINDING_UNKNOWN, PROOF_CONTRADICTED, CONTRADICTION_UNREADABLE,
        .reason = arena_printf(sample->kept, "%s failed: %s", is_own ? "a read" : "--compare-with",
                               fault->message)};
    return true;
}

/* `task` is a sample that has its first four members. */
static bool sample_and_judge(const struct tier_sample *task, struct sampler *sampler,
                             enum sample_purpose purpose, struct error *err) {
    SCOPED(tier_sample) sample = *task;
    sample.sampler = sampler;
    sample.purpose = purpose;
    struct error fault = {0};
    bool ok = sample_take(&sample, &fault);
    if (ok && purpose == FOR_COMPARISON && !lacks_time_keys(&sample))
        ok = judge_sample(&sample, &fault);
    if (ok && purpose == FOR_DATABASE)
        ok = judge_lookalikes(&sample, sample.own, sample.comparison, &fault);
    if (ok && sample.record != &sample.other_record)
        ok = sample_find_only_copy(&sample, &fault);
    return ok || take_fault(&sample, &fault, err);
}

bool compare_keys(struct source *source, const struct slice *names, size_t name_count,
                  struct comparison *comparison, struct error *err) {
    SCOPED(sampler) sampler = sampler_of_job(source->session);
    sampler.was_scanned = true;
    sampler.has_all_names = name_count > 0;
    for (size_t i = 0; i < name_count; i++)
        page_add(&sampler.names, &(struct item){.key = names[i]});
    return sample_and_judge(
        &(struct tier_sample){source, NULL, comparison, .excerpt.source = source}, &sampler,
        FOR_COMPARISON, err);
}

/* Keys in the wrong database would be written and verified, and never read. */
static bool search_databases(const struct tier_sample *task, struct sampler *job,
                             struct error *err) {
    struct session *session = job->session;
    SCOPED(observation) seen = {0};
    if (job->settings.proxy || redis_is_cluster(session->redis))
        return true;
    bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &seen, err);
    for (uint64_t i = 0; ok && i < INFO_DATABASES && task->comparison->finding == FINDING_UNKNOWN;
         i++) {
        const bool may_have_keys =
            isnan(seen.nodes->info.hits)
                ? i == frameworks[task->source->tier->cache.framework]->database
                : seen.nodes->info.databases >> i & 1;
        SCOPED(sampler) other = sampler_of_job(session);
        other.settings.url.database = i;
        ok = !may_have_keys || i == job->settings.url.database ||
             sample_and_judge(task, &other, FOR_DATABASE, err);
    }
    return ok;
}

/* An empty Redis has no keys that could show the mistake. */
static void warn_of_unnamed_database(const struct source *source, const struct comparison *found) {
    struct session *session = source->session;
    const enum framework_id framework = source->tier->cache.framework;
    const unsigned usual = frameworks[framework]->database;
    if (usual != 0 && found->proof == PROOF_UNPROVED && session->redis != NULL &&
        !session->redis_settings.url.names_database && !session->redis_settings.proxy &&
        !redis_is_cluster(session->redis))
        session_warn(session,
                     "%s keeps its cache in Redis database %u by default, but the Redis URL names "
                     "none; end it with /%u, or with /0 if that is right",
                     framework_names[framework], usual, usual);
}

/* `option` is that of --compare-with, or NULL. TTLs matter only where the job writes. */
static bool compare_tier(const struct sources *sources, size_t index, bool is_read_next,
                         struct sampler *job, struct sampler *option, struct error *err) {
    struct source *source = &sources->at[index];
    struct comparison *found = &job->session->result->tiers[index].comparison;
    const struct tier_sample task = {source, &job->session->records[index], found,
                                     .excerpt = {source, .is_read_next = is_read_next}};
    const bool has_redis = job->session->redis != NULL,
               compares = source->tier->write.compare != COMPARE_OFF,
               compares_here = compares && option == NULL && has_redis,
               minds_existing = has_redis && source->tier->write.existing == EXISTING_UNSET;
    *found = (struct comparison){0};
    if (!source->tier->can.has_rows)
        return !minds_existing || !source->tier->can.has_own_types ||
               compare_copy(source, &found->only_copy, err);
    if (compares && option == NULL && !has_redis)
        *found = (struct comparison){FINDING_UNKNOWN, .reason = "no Redis was given"};
    else if (compares &&
             !sample_and_judge(&task, compares_here ? job : option, FOR_COMPARISON, err))
        return false;
    if (compares)
        record_set_proved(task.recorded, found->proof == PROOF_PROVED);
    if (!compares_here)
        return !minds_existing || sample_and_judge(&task, job, FOR_TTLS, err);
    return found->proof != PROOF_UNPROVED || found->only_copy != NULL ||
           search_databases(&task, job, err);
}

bool compare_sources(struct sources *sources, struct session *session, struct error *err) {
    const bool has_option = session->options->compare_with != NULL;
    SCOPED(sampler) job = sampler_of_job(session), option = {0};
    bool ok = (!has_option || sampler_of_option(session, &option, err)) &&
              records_open(session, sources, err);
    /* The first tier comes last, so that its query is started just before it is read on. */
    for (size_t i = sources->count; ok && i-- > 0;) {
        struct tier_result *result = &session->result->tiers[i];

        ok = result->comparison.is_settled || sources->at[i].is_idle ||
             compare_tier(sources, i, i == 0, &job, has_option ? &option : NULL, err);
        result->failed = !ok && err->kind != ERROR_INTERRUPTED;
        warn_of_unnamed_database(&sources->at[i], &result->comparison);
        for (size_t before = 0; before < i && !result->comparison.is_settled && !has_option;
             before++)
            result->comparison.awaits_requests |= sources->at[before].tier->can.asks_application &&
                                                  result->comparison.finding == FINDING_UNKNOWN;
    }
    return ok;
}

bool compare_again(const struct sources *sources, size_t index, struct session *session,
                   struct error *err) {
    SCOPED(sampler) job = sampler_of_job(session);
    return !session->result->tiers[index].comparison.awaits_requests ||
           (compare_tier(sources, index, true, &job, NULL, err) &&
            (compare_judge_tier(sources, index, session, err) ||
             failure_in(err, "blocked before the tier's first write")));
}
