/* Takes each tier's sample: which keys, from which Redis, and with which rows. */
#include "compare/compare.h"

#include "compare/copies.h"
#include "compare/finding.h"
#include "compare/lookalike.h"
#include "key/patterns.h"
#include "value/codec.h"

enum {
    SAMPLE = 100,     /* values that are read for a tier */
    LEAST_SAMPLE = 8, /* under a rate limit */
    SCANNED = 60,     /* of them, the most that come from SCAN, and so may be outside the plan */
    SEARCHED = 800,   /* from SCAN, where the application's keys lie among those of earlier runs */
    FIRST_KEYS = 200, /* the hottest or first keys, which are asked for by name */
    ENDLESS = 20,     /* keys with no TTL, from a search of their own */
    LOOKALIKES = 96,
    OF_ONE_FORM = 12,
    GUESSED = 16 /* first keys that are also asked for under other prefixes */
};
static const double PACED_SECONDS = 0.05, ENDLESS_SECONDS = 1;

/* One tier's comparison while it is being made. */
struct tier_sample {
    struct source *source;
    struct sampler *sampler;
    enum reading_depth depth;
    struct recorded_tier *recorded; /* NULL if every key is to count as the application's */
    struct run_record *record;      /* the one in the sampler's database */
    struct run_record other_record;
    size_t most_scanned;
    struct excerpt excerpt;
    struct cached_key own[EXCERPT_MOST_KEYS], others[LOOKALIKES + 2 * GUESSED];
    size_t own_count, other_count;
    struct key_set names; /* of those keys */
    struct arena arena;
};

static void tier_sample_free(struct tier_sample *sample) {
    excerpt_free(&sample->excerpt);
    key_set_free(&sample->names);
    arena_free(&sample->arena);
}

static void add_cached_key(struct tier_sample *sample, struct slice name,
                           struct excerpt_key *planned, uint64_t form) {
    const enum stored_type type = sample->source->tier->value.type;
    if (planned == NULL || !key_set_add(&sample->names, name, 0))
        return;
    const struct cached_key cached = {
        {arena_slice(&sample->arena, name), .type = type == STORED_DATA_FIELD ? STORED_HASH : type},
        .is_preferred = sample->own_count < SCANNED || planned->is_first,
        .planned = planned,
        .form = form};
    *(form == 0 ? &sample->own[sample->own_count++] : &sample->others[sample->other_count++]) =
        cached;
}

static enum template_match tier_match(const struct tier *tier, struct slice name,
                                      struct slice *pieces) {
    return key_name_pieces(&tier->key, tier->copies, name, pieces);
}

/* Tiers with this one's own template do not count. */
static bool is_of_other_tier(const struct source *source, struct slice name) {
    const struct plan *plan = source->session->plan;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count)
        if (!tiers_share_keys(tier, source->tier) && tier_match(tier, name, pieces) != MATCH_NONE)
            return true;
    return false;
}

/* The same number for all keys with the same literals, or 0 if the name is not a lookalike. */
static uint64_t form_of(const struct source *source, struct slice name, struct slice *pieces) {
    const struct template *tpl = &source->tier->key;
    struct slice key = name;
    struct template other;
    if (!key_copy_split(&key, source->tier->copies, &(uint64_t){0}) ||
        !lookalike_find(tpl, key, &other, pieces))
        return 0;
    const uint64_t form = lookalike_form(&other);
    return form != lookalike_form(tpl) && !is_of_other_tier(source, name) ? form : 0;
}

static void take_name(struct tier_sample *sample, struct slice name) {
    const struct tier *tier = sample->source->tier;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    if (tier_match(tier, name, pieces) == MATCH_ONE && !is_of_other_tier(sample->source, name))
        add_cached_key(sample, name, excerpt_add(&sample->excerpt, pieces), 0);
}

/* A prefix that varies, as in user:5:product:7, gives many forms of one key each. Those must leave
 * room for a form that recurs. Returns whether any name could be the tier's, or like it. */
static bool take_scanned(struct tier_sample *sample, const struct page *names) {
    const struct tier *tier = sample->source->tier;
    SCOPED(number_map) forms = {0};
    bool is_any = false;
    for (size_t i = 0; i < names->count && !(is_any && sample->own_count >= sample->most_scanned);
         i++) {
        const struct slice name = page_item(names, i).key;
        struct slice pieces[TEMPLATE_MAX_NAMES];
        const enum template_match match = tier_match(tier, name, pieces);
        is_any |= match != MATCH_NONE;
        if (match == MATCH_ONE && sample->own_count < sample->most_scanned)
            take_name(sample, name);
        const uint64_t form = form_of(sample->source, name, pieces);
        const uint32_t seen = form != 0 ? ++*number_map_at(&forms, form) : 0;
        if (seen > 0 && seen <= OF_ONE_FORM &&
            sample->other_count < (seen == 1 ? LOOKALIKES / 4 : LOOKALIKES))
            add_cached_key(sample, name, excerpt_add(&sample->excerpt, pieces), form);
    }
    return is_any || sample->other_count > 0;
}

/* A short SCAN of a large keyspace misses a few keys, so the first are also asked for by name: as
 * they are, without the plan's prefix, and with Django's. */
static void take_first(struct tier_sample *sample, const struct page *names) {
    const struct tier *tier = sample->source->tier;
    const bool has_all = sample->sampler->has_all_names;
    SCOPED(key_set) existing = {0};
    SCOPED(buffer) copy = {0}, guess = {0};
    for (size_t i = 0; has_all && i < names->count; i++)
        key_set_add(&existing, page_item(names, i).key, 0);
    size_t guessed = has_all ? GUESSED : 0;
    FOR_EACH (key, sample->excerpt.keys, sample->excerpt.count) {
        const struct slice name = key_copy_name(key->item.key, tier->copies, 0, &copy);
        if (!key->is_first)
            continue;
        if ((!has_all || key_set_has(&existing, name, 0)) &&
            sample->own_count < LENGTH(sample->own))
            add_cached_key(sample, name, key, 0);
        for (size_t with_prefix = 0; guessed < GUESSED && with_prefix < 2; with_prefix++) {
            struct slice pieces[TEMPLATE_MAX_NAMES];
            buffer_set(&guess, with_prefix ? LITERAL(":1:") : LITERAL(""));
            buffer_add(&guess, slice_from(name, tier->key.prefix_length));
            const uint64_t form = form_of(sample->source, buffer_slice(&guess), pieces);
            if (form != 0)
                add_cached_key(sample, buffer_slice(&guess), key, form);
        }
        guessed++;
    }
}

/* Few enough that their rows are not felt under a rate limit. */
static size_t sample_size(const struct source *source) {
    const double pace = source_pace(source, SESSION_PACERS(source->session));
    return (size_t)fmin(SAMPLE, fmax(LEAST_SAMPLE, pace * PACED_SECONDS));
}

/* Keeps the order within the preferred ones, and within the rest. */
static void put_preferred_first(struct tier_sample *sample) {
    struct cached_key *sorted = arena_allocate(&sample->arena, sample->own_count, sizeof *sorted);
    size_t count = 0;
    for (int is_preferred = 1; is_preferred >= 0; is_preferred--)
        for (size_t i = 0; i < sample->own_count; i++)
            if (sample->own[i].is_preferred == is_preferred)
                sorted[count++] = sample->own[i];
    memcpy(sample->own, sorted, count * sizeof *sorted);
}

static bool read_rows(struct tier_sample *sample, struct cached_key *cached_keys, size_t count,
                      struct error *err) {
    const size_t most = sample_size(sample->source);
    for (size_t i = 0, wanted = 0; i < count && wanted < most; i++) {
        if (cached_key_exists(&cached_keys[i]) &&
            (sample->depth == READ_VALUES || cached_keys[i].lacks_ttl)) {
            cached_keys[i].planned->is_wanted = true;
            wanted++;
        }
    }
    return excerpt_fill(&sample->excerpt, err);
}

/* Keys that turn out to have no row are held against the value of one that has. */
static void want_stand_in(struct tier_sample *sample) {
    bool is_needed = false;
    for (size_t i = 0; i < sample->own_count; i++)
        is_needed |= sample->own[i].state == CACHED_READ && !sample->own[i].planned->is_listed;
    for (size_t i = 0; is_needed && i < sample->excerpt.count; i++) {
        if (sample->excerpt.keys[i].is_listed) {
            sample->excerpt.keys[i].is_wanted = true;
            return;
        }
    }
}

static bool read_record(struct sampler *sampler, struct run_record *record, uint64_t form,
                        struct error *err) {
    record->form = form;
    if (!sampler_connect(sampler, err))
        return false;
    sampler->has_failed = !record_read(
        record, sampler->redis, sampler->is_job_server ? sampler->session->redis : NULL, err);
    return !sampler->has_failed;
}

static bool minds_ttls(const struct tier_sample *sample) {
    const struct tier *tier = sample->source->tier;
    return tier->write.existing == EXISTING_UNSET &&
           !(tier->logical_expiry.enabled && isinf(tier->logical_expiry.grace)) &&
           !record_has_endless_keys(sample->record, session_time(sample->source->session));
}

/* A sample would miss ten counters among many sessions, or among the tier's other keys. */
static bool take_endless(struct tier_sample *sample, struct error *err) {
    struct sampler *sampler = sample->sampler;
    const size_t scanned = sampler->names.count;
    if (!minds_ttls(sample) || scanned == 0 || (sampler->has_all_names && scanned <= LEAST_SAMPLE))
        return true;
    SCOPED(page) names = {0};
    const double seconds = ENDLESS_SECONDS / (double)sampler->session->result->tier_count;
    const bool ok = sampler_find_endless(sampler, &sample->source->tier->key, seconds, &names, err);
    for (size_t i = 0; i < names.count && sample->own_count < ENDLESS; i++)
        take_name(sample, page_item(&names, i).key);
    return ok;
}

/* Finds keys that have the tier's names, and reads them and their rows. After an earlier run most
 * keys are its own, so many are read, and those that are unlike the record get the rows. */
static bool take_sample(struct tier_sample *sample, struct error *err) {
    struct sampler *sampler = sample->sampler;
    struct session *session = sampler->session;
    const bool is_shard = session->options->shard.count > 1,
               is_own_database =
                   sample->recorded != NULL && sample->record == sample->recorded->record;
    if (!sampler_scan(sampler, err) ||
        (sample->recorded != NULL && !is_own_database &&
         !read_record(sampler, sample->record, sample->recorded->record->form, err)))
        return false;
    const size_t most = sample_size(sample->source);
    const bool searches = sample->depth == READ_VALUES && !is_shard && most == SAMPLE &&
                          record_has_keys(sample->record, session_time(session));
    sample->most_scanned = searches ? SEARCHED : SCANNED;
    if (is_own_database && !take_endless(sample, err))
        return false;
    for (size_t i = 0; i < MIN(sample->record->spread_count, most / 2); i++)
        if (sample->depth == READ_VALUES && sample->record->spread[i].name[0] != '\0')
            take_name(sample, slice_of(sample->record->spread[i].name));
    if (take_scanned(sample, &sampler->names) || !sampler->has_all_names) {
        if (!excerpt_add_first(&sample->excerpt, FIRST_KEYS, err))
            return false;
        take_first(sample, &sampler->names);
    }
    put_preferred_first(sample);
    if (!sampler_read(sampler, sample->own, sample->own_count, searches ? sample->own_count : most,
                      sample->depth, &sample->arena, err))
        return false;
    if (is_own_database && sampler->denies_ttls &&
        sample->source->tier->write.existing == EXISTING_UNSET)
        session_skip_check(session, "for keys that have no TTL: Redis denies PTTL");
    /* Another shard may have begun to write since the record was read. */
    if (is_shard && is_own_database && sample->own_count > 0 &&
        !record_read_own(session, sample->record, err))
        return false;
    FOR_EACH (it, sample->own, sample->own_count)
        it->is_preferred = it->lacks_ttl || (searches && it->state == CACHED_READ &&
                                             !record_has_like(sample->record, it, &sample->arena));
    put_preferred_first(sample);
    want_stand_in(sample);
    return read_rows(sample, sample->own, sample->own_count, err);
}

/* A key that has no row is left alone, unless a marker takes its place. */
static bool is_at_risk(const struct tier_sample *sample, const struct cached_key *cached) {
    const struct excerpt_key *planned = cached->planned;
    const bool gets_marker = planned->is_listed && sample->source->tier->missing.bytes.data != NULL;
    return cached->lacks_ttl && planned->is_wanted &&
           (gets_marker || !excerpt_lacks_row(&sample->excerpt, planned));
}

/* Each is asked a second time, as an application may set a key and then its TTL. */
static bool find_only_copy(struct tier_sample *sample, const char **only_copy, struct error *err) {
    struct session *session = sample->source->session;
    if (!minds_ttls(sample))
        return true;
    for (size_t i = 0; i < sample->own_count && *only_copy == NULL; i++) {
        struct cached_key again = {.stored.key = sample->own[i].stored.key};
        if (is_at_risk(sample, &sample->own[i]) &&
            !sampler_read(sample->sampler, &again, 1, 1, READ_TTLS, &sample->arena, err))
            return false;
        if (again.lacks_ttl)
            *only_copy = arena_printf(&session->result->arena, "%s has no TTL",
                                      show_quoted(cached_key_name(&again, &sample->arena)).text);
    }
    return true;
}

/* Keys that an unproved run left under another name say nothing of the application's names. Sets
 * `comparison` only if others do. */
static bool judge_names(struct tier_sample *sample, struct cached_key *cached_keys, size_t count,
                        const uint64_t *database, struct comparison *comparison,
                        struct error *err) {
    const struct source *source = sample->source;
    for (bool has_dropped = true; has_dropped;) {
        struct comparison found;
        const struct cached_key *shown =
            judge_lookalikes(source, cached_keys, count, database, &sample->arena, &found);
        has_dropped = false;
        if (shown == NULL)
            return true;
        if (sample->recorded != NULL && database == NULL &&
            !read_record(sample->sampler, &sample->other_record, shown->form, err))
            return false;
        FOR_EACH (it, cached_keys, count) {
            if (it->form == shown->form && it->state == CACHED_READ &&
                record_author(&sample->other_record, it, source, 0, false, &sample->arena) ==
                    AUTHOR_OTHER_RUN) {
                it->state = CACHED_ABSENT;
                has_dropped = true;
            }
        }
        if (!has_dropped)
            *comparison = found;
    }
    return true;
}

/* Without the key that holds its time, Laravel's Cache::flexible takes a value for a miss. */
static bool lacks_created_keys(const struct tier_sample *sample, struct comparison *comparison) {
    const struct tier *tier = sample->source->tier;
    const struct page *names = &sample->sampler->names;
    struct arena *arena = &sample->source->session->result->arena;
    SCOPED(buffer) value_key = {0};
    struct comparison found = {
        FINDING_MISNAMED, PROOF_CONTRADICTED,
        .reason = "Cache::flexible needs such a key beside each value, and no tier gives it",
        .hint = "add the tier for those keys that preheat learn or docs/frameworks.md shows; or to "
                "go on all the same, set write: {compare: warn}"};
    uint64_t values = 0;
    for (size_t i = 0; i < names->count; i++) {
        const struct slice name = page_item(names, i).key;
        struct slice pieces[TEMPLATE_MAX_NAMES];
        values += tier_match(tier, name, pieces) == MATCH_ONE;
        if (flexible_value_key(name, &value_key) == SIZE_MAX ||
            tier_match(tier, buffer_slice(&value_key), pieces) != MATCH_ONE ||
            is_of_other_tier(sample->source, name))
            continue;
        if (found.keys[FINDING_MISNAMED]++ == 0)
            found.key = key_masked(arena_slice(arena, name), arena);
    }
    /* A few may be of other keys that the template happens to take, such as product:featured. */
    const bool lacks = 2 * found.keys[FINDING_MISNAMED] > values;
    if (lacks)
        *comparison = found;
    return lacks;
}

static bool judge_sample(struct tier_sample *sample, struct comparison *comparison,
                         struct error *err) {
    enum { OUTWEIGHS_ONE = 5 };
    const struct recorded_tier *recorded = sample->recorded;
    struct own_keys keys = {&sample->excerpt, sample->own, sample->own_count,
                            .record = sample->record, .arena = &sample->arena};
    if (recorded != NULL) {
        keys.definition = recorded->entry.definition;
        keys.was_proved = record_has_proof(recorded->record, keys.definition) ||
                          record_has_proof(sample->record, keys.definition);
    }
    const struct authorship own = judge_own_keys(&keys, comparison);
    if (own.certain > 1 || keys.was_proved ||
        (comparison->proof == PROOF_CONTRADICTED && comparison_size(comparison) > 1))
        return true;
    struct comparison other = {0};
    if (!sampler_read(sample->sampler, sample->others, sample->other_count,
                      sample_size(sample->source), READ_VALUES, &sample->arena, err) ||
        !read_rows(sample, sample->others, sample->other_count, err) ||
        !judge_names(sample, sample->others, sample->other_count, NULL, &other, err))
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

/* What one sample is taken for. */
enum purpose {
    FOR_COMPARISON,
    FOR_TTLS,     /* no value is read */
    FOR_DATABASE, /* whether another database of the server has the tier's keys */
};

/* One tier's part in the job. */
struct task {
    struct source *source;
    struct recorded_tier *recorded; /* as in struct tier_sample */
    bool is_read_next;              /* as in struct excerpt */
    struct comparison *comparison;
};

static bool must_end_job(const struct session *session, const struct error *fault) {
    return fault->kind == ERROR_INTERRUPTED || fault->kind == ERROR_LOCKED ||
           clock_now() >= session->loop.deadline;
}

/* A failed read ends the job only if the transfer would have met it too, or if going on would
 * write what the plan wants compared. A Redis that refuses to be read is a finding. */
static bool take_fault(const struct task *task, const struct sampler *sampler, enum purpose purpose,
                       const struct error *fault, struct error *err) {
    struct session *session = task->source->session;
    const bool is_refusal =
        sampler->has_failed && (!sampler->is_job_server || fault->kind == ERROR_FAILED);
    if (must_end_job(session, fault) ||
        (purpose == FOR_COMPARISON && !is_refusal && task->recorded != NULL &&
         compare_stops(task->source->tier)))
        return failure_from(err, fault);
    if (purpose == FOR_TTLS)
        session_skip_check(session, show("for keys that have no TTL: %s", fault->message).text);
    if (purpose != FOR_COMPARISON)
        return true;
    if (!sampler->is_job_server && !compare_stops(task->source->tier))
        session_skip_check(session,
                           show("the plan against --compare-with: %s", fault->message).text);
    *task->comparison = (struct comparison){
        FINDING_UNKNOWN, PROOF_CONTRADICTED, CONTRADICTION_UNREADABLE,
        .reason =
            arena_printf(&session->result->arena, "%s failed: %s",
                         sampler->is_job_server ? "a read" : "--compare-with", fault->message)};
    return true;
}

static bool sample_and_judge(const struct task *task, struct sampler *sampler, enum purpose purpose,
                             struct error *err) {
    const bool is_job_database = sampler->is_job_server && purpose != FOR_DATABASE;
    SCOPED(tier_sample) sample = {task->source, sampler,
                                  purpose == FOR_TTLS ? READ_TTLS : READ_VALUES, task->recorded,
                                  .excerpt = {task->source, .is_read_next = task->is_read_next}};
    struct run_record elsewhere = {0};
    sample.record = purpose == FOR_DATABASE                     ? &sample.other_record
                    : task->recorded != NULL && is_job_database ? task->recorded->record
                                                                : &elsewhere;
    struct error fault = {0};
    bool ok = take_sample(&sample, &fault);
    if (ok && purpose == FOR_COMPARISON && !lacks_created_keys(&sample, task->comparison))
        ok = judge_sample(&sample, task->comparison, &fault);
    if (ok && purpose == FOR_DATABASE)
        ok = judge_names(&sample, sample.own, sample.own_count, &sampler->settings.url.database,
                         task->comparison, &fault);
    if (ok && is_job_database && task->recorded != NULL)
        ok = find_only_copy(&sample, &task->comparison->only_copy, &fault);
    return ok || (sample.excerpt.must_stop ? failure_from(err, &fault)
                                           : take_fault(task, sampler, purpose, &fault, err));
}

bool compare_keys(struct source *source, const struct slice *names, size_t name_count,
                  struct comparison *comparison, struct error *err) {
    SCOPED(sampler) sampler = sampler_of_job(source->session);
    sampler.was_scanned = true;
    sampler.has_all_names = name_count > 0;
    for (size_t i = 0; i < name_count; i++)
        page_add(&sampler.names, &(struct item){.key = names[i]});
    return sample_and_judge(&(struct task){source, .comparison = comparison}, &sampler,
                            FOR_COMPARISON, err);
}

/* Keys in the wrong database would be written and verified, and never read. */
static bool search_databases(const struct task *task, struct sampler *job, struct error *err) {
    const struct framework *framework = frameworks[task->source->tier->cache.framework];
    struct error fault = {0};
    uint64_t databases;
    bool ok = sampler_find_databases(job, framework->database, &databases, &fault) ||
              take_fault(task, job, FOR_DATABASE, &fault, err);
    for (uint64_t i = 0; ok && databases != 0 && task->comparison->finding == FINDING_UNKNOWN;
         i++, databases >>= 1) {
        if (databases & 1) {
            SCOPED(sampler) other = sampler_of_database(job, i);
            ok = sample_and_judge(task, &other, FOR_DATABASE, err);
        }
    }
    return ok;
}

/* `option` is that of --compare-with, or NULL. TTLs matter only where the job writes. */
static bool compare_tier(const struct task *task, struct sampler *job, struct sampler *option,
                         struct error *err) {
    const struct write_rule *rule = &task->source->tier->write;
    struct comparison *found = task->comparison;
    const bool has_redis = task->source->session->redis != NULL,
               compares = rule->compare != COMPARE_OFF,
               compares_here = compares && option == NULL && has_redis;
    *found = (struct comparison){0};
    if (!task->source->tier->can.has_rows)
        return !has_redis || !task->source->tier->can.has_own_types ||
               rule->existing != EXISTING_UNSET ||
               compare_copy(task->source, &found->only_copy, err);
    if (compares && option == NULL && !has_redis)
        *found = (struct comparison){FINDING_UNKNOWN, .reason = "no Redis was given"};
    else if (compares && !sample_and_judge(task, compares_here ? job : option, FOR_COMPARISON, err))
        return false;
    if (compares)
        record_set_proved(task->recorded, found->proof == PROOF_PROVED);
    if (!compares_here)
        return !has_redis || rule->existing != EXISTING_UNSET ||
               sample_and_judge(task, job, FOR_TTLS, err);
    return found->proof != PROOF_UNPROVED || found->only_copy != NULL ||
           search_databases(task, job, err);
}

bool compare_sources(struct sources *sources, struct session *session, struct error *err) {
    const bool has_option = session->options->compare_with != NULL;
    SCOPED(sampler) job = sampler_of_job(session), option = {0};
    bool ok = (!has_option || sampler_of_option(session, &option, err)) &&
              records_open(session, sources, err);
    /* The first tier comes last, so that its query is started just before it is read on. */
    for (size_t i = sources->count; ok && i-- > 0;) {
        struct tier_result *result = &session->result->tiers[i];
        const struct task task = {&sources->at[i], &session->records[i], .is_read_next = i == 0,
                                  .comparison = &result->comparison};
        ok = result->comparison.is_settled || sources->at[i].is_idle ||
             compare_tier(&task, &job, has_option ? &option : NULL, err);
        result->failed = !ok && err->kind != ERROR_INTERRUPTED;
        for (size_t before = 0; before < i && !result->comparison.is_settled && !has_option;
             before++)
            result->comparison.awaits_requests |= sources->at[before].tier->can.asks_application &&
                                                  result->comparison.finding == FINDING_UNKNOWN;
    }
    return ok;
}

bool compare_again(const struct sources *sources, size_t index, struct session *session,
                   struct error *err) {
    struct comparison *found = &session->result->tiers[index].comparison;
    if (!found->awaits_requests)
        return true;
    SCOPED(sampler) job = sampler_of_job(session);
    const struct task task = {&sources->at[index], &session->records[index], true, found};
    return compare_tier(&task, &job, NULL, err) &&
           (compare_judge_tier(sources, index, session, err) ||
            failure_in(err, "blocked before the tier's first write"));
}
