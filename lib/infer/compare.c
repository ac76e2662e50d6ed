#include "infer/compare.h"

#include "base/key_set.h"
#include "infer/compare_finding.h"
#include "infer/lookalike.h"

enum {
    SAMPLE = 100,     /* values that are read for a tier */
    LEAST_SAMPLE = 8, /* under a rate limit */
    SCANNED = 60,     /* of them, the most that come from SCAN, and so may be outside the plan */
    FIRST_KEYS = 200, /* the hottest or first keys, which are asked for by name */
    LOOKALIKES = 96,
    OF_ONE_FORM = 12,
    GUESSED = 16 /* first keys that are also asked for under other prefixes */
};
static const double PACED_SECONDS = 0.05;

/* One tier's comparison while it is being made. */
struct trial {
    struct source *source;
    struct witness *witness;
    bool spares_rows; /* it reads none if the keys have the planned form */
    struct excerpt excerpt;
    struct specimen own[EXCERPT_MOST_KEYS], others[LOOKALIKES + 2 * GUESSED];
    size_t own_count, other_count;
    struct key_set names; /* of the specimens */
    struct arena arena;
};

static void add_specimen(struct trial *trial, struct slice name, struct excerpt_key *planned,
                         uint64_t form) {
    const enum stored_type type = trial->source->tier->value.type;
    if (planned == NULL || !key_set_add(&trial->names, name, 0))
        return;
    *(form == 0 ? &trial->own[trial->own_count++] : &trial->others[trial->other_count++]) =
        (struct specimen){{arena_slice(&trial->arena, name),
                           .type = type == STORED_DATA_FIELD ? STORED_HASH : type},
                          .planned = planned,
                          .form = form};
}

static bool is_of_other_tier(const struct source *source, struct slice name) {
    const struct plan *plan = source->session->plan;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    for (const struct tier *tier = plan->tiers.at; tier < plan->tiers.at + plan->tiers.count;
         tier++)
        if (tier != source->tier &&
            key_name_pieces(&tier->key, tier->copies, name, pieces) != MATCH_NONE)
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
    uint64_t form = 0;
    bool differs = false;
    for (size_t i = 0; i <= tpl->use_count; i++) {
        form = slice_hash(other.literals[i], form);
        differs |= !slice_equal(other.literals[i], tpl->literals[i]);
    }
    return differs && !is_of_other_tier(source, name) ? form | 1 : 0;
}

/* A prefix that varies, as in user:5:product:7, gives many forms of one key each. Those must leave
 * room for a form that recurs. Returns whether any name could be the tier's, or like it. */
static bool take_scanned(struct trial *trial, const struct page *names) {
    const struct tier *tier = trial->source->tier;
    struct number_map forms = {0};
    bool is_any = false;
    for (size_t i = 0; i < names->count && !(is_any && trial->own_count == SCANNED); i++) {
        const struct slice name = page_item(names, i).key;
        struct slice pieces[TEMPLATE_MAX_NAMES];
        const enum template_match match = key_name_pieces(&tier->key, tier->copies, name, pieces);
        is_any |= match != MATCH_NONE;
        if (match == MATCH_ONE)
            add_specimen(trial, name, excerpt_add(&trial->excerpt, pieces), 0);
        const uint64_t form = form_of(trial->source, name, pieces);
        const uint32_t seen = form != 0 ? ++*number_map_at(&forms, form) : 0;
        if (seen > 0 && seen <= OF_ONE_FORM &&
            trial->other_count < (seen == 1 ? LOOKALIKES / 4 : LOOKALIKES))
            add_specimen(trial, name, excerpt_add(&trial->excerpt, pieces), form);
    }
    number_map_free(&forms);
    return is_any || trial->other_count > 0;
}

/* A short SCAN of a large keyspace misses a few keys, so the first are also asked for by name: as
 * they are, without the plan's prefix, and with Django's. */
static void take_first(struct trial *trial, const struct page *names) {
    const struct tier *tier = trial->source->tier;
    const bool has_all = trial->witness->has_all_names;
    struct key_set existing = {0};
    struct buffer copy = {0}, guess = {0};
    for (size_t i = 0; has_all && i < names->count; i++)
        key_set_add(&existing, page_item(names, i).key, 0);
    size_t guessed = has_all ? GUESSED : 0;
    for (size_t i = 0; i < trial->excerpt.count; i++) {
        struct excerpt_key *key = &trial->excerpt.keys[i];
        const struct slice name = key_copy_name(key->key, tier->copies, 0, &copy);
        if (!key->is_first)
            continue;
        if ((!has_all || key_set_has(&existing, name, 0)) && trial->own_count < LENGTH(trial->own))
            add_specimen(trial, name, key, 0);
        for (size_t with_prefix = 0; guessed < GUESSED && with_prefix < 2; with_prefix++) {
            struct slice pieces[TEMPLATE_MAX_NAMES];
            guess.length = 0;
            buffer_add(&guess, with_prefix ? LITERAL(":1:") : LITERAL(""));
            buffer_add(&guess, slice_from(name, tier->key.prefix_length));
            const uint64_t form = form_of(trial->source, buffer_slice(&guess), pieces);
            if (form != 0)
                add_specimen(trial, buffer_slice(&guess), key, form);
        }
        guessed++;
    }
    key_set_free(&existing);
    buffer_free(&copy);
    buffer_free(&guess);
}

/* Few enough that their rows are not felt under a rate limit. */
static size_t sample_size(const struct source *source) {
    const double pace = source_pace(source, SESSION_PACERS(source->session));
    return (size_t)fmin(SAMPLE, fmax(LEAST_SAMPLE, pace * PACED_SECONDS));
}

static bool read_values(struct trial *trial, struct specimen *specimens, size_t count,
                        struct error *err) {
    return witness_read(trial->witness, specimens, count, sample_size(trial->source), &trial->arena,
                        err);
}

static bool all_have_planned_form(struct trial *trial) {
    bool is_any_read = false;
    for (size_t i = 0; i < trial->own_count; i++) {
        if (!has_planned_form(trial->source, &trial->own[i], &trial->arena))
            return false;
        is_any_read |= trial->own[i].state == SPECIMEN_READ;
    }
    return is_any_read;
}

static bool read_rows(struct trial *trial, struct specimen *specimens, size_t count,
                      struct error *err) {
    const size_t most = sample_size(trial->source);
    for (size_t i = 0, wanted = 0; i < count && wanted < most; i++) {
        if (specimens[i].state >= SPECIMEN_PRESENT) {
            specimens[i].planned->is_wanted = true;
            wanted++;
        }
    }
    return excerpt_fill(&trial->excerpt, err);
}

static bool hold_trial(struct trial *trial, const struct page *names, struct comparison *comparison,
                       struct error *err) {
    enum { OUTWEIGHS_ONE = 5 };
    if (take_scanned(trial, names) || !trial->witness->has_all_names) {
        if (!excerpt_add_first(&trial->excerpt, FIRST_KEYS, err))
            return false;
        take_first(trial, names);
    }
    if (!read_values(trial, trial->own, trial->own_count, err))
        return false;
    if (trial->spares_rows && all_have_planned_form(trial)) {
        *comparison = (struct comparison){
            FINDING_UNKNOWN, .reason = "its keys have the planned format and fields, and only "
                                       "compare: block reads rows that are not due"};
        return true;
    }
    if (!read_rows(trial, trial->own, trial->own_count, err))
        return false;
    const size_t foreign =
        judge_own_keys(&trial->excerpt, trial->own, trial->own_count, &trial->arena, comparison);
    if (foreign > 1)
        return true;
    struct comparison other;
    if (!read_values(trial, trial->others, trial->other_count, err) ||
        !read_rows(trial, trial->others, trial->other_count, err))
        return false;
    if (!judge_lookalikes(trial->source, trial->others, trial->other_count, &trial->arena, &other))
        return true;
    const uint64_t own = MAX(comparison_size(comparison), foreign);
    if (own == 0 || (own == 1 && other.keys[FINDING_MISNAMED] >= OUTWEIGHS_ONE)) {
        *comparison = other;
    } else if (comparison->finding == FINDING_SAME && foreign == 0) {
        /* Either an earlier run wrote keys that nobody reads, or two applications share a Redis. */
        comparison->key = other.key;
        comparison->reason = "it holds the same row as one of the plan's keys, and those may all "
                             "be from an earlier run";
        comparison->hint = arena_printf(&trial->source->session->result->arena,
                                        "if the application reads this one, %s",
                                        other.hint != NULL ? other.hint : "change the key");
    }
    return true;
}

/* Records a failed read as FINDING_UNKNOWN. False if the job must stop: for a signal, a lost lease
 * or the deadline. */
static bool give_up(struct session *session, const struct error *err,
                    struct comparison *comparison) {
    *comparison = (struct comparison){
        FINDING_UNKNOWN,
        .reason = arena_printf(&session->result->arena, "a read failed: %s", err->message)};
    return err->kind != ERROR_INTERRUPTED && err->kind != ERROR_LOCKED &&
           clock_now() < session->loop.deadline;
}

static bool compare_tier(struct source *source, struct witness *witness, enum rows_read rows,
                         bool is_read_next, struct comparison *comparison, struct error *err) {
    struct trial *trial = allocate(1, sizeof *trial);
    trial->source = source;
    trial->witness = witness;
    trial->spares_rows = rows == DUE_ROWS && source->kind->has_entries &&
                         source->tier->write.compare == COMPARE_WARN;
    trial->excerpt = (struct excerpt){source, .is_read_next = is_read_next};
    struct error fault = {0};
    const bool ok = hold_trial(trial, &witness->names, comparison, &fault) ||
                    (give_up(source->session, &fault, comparison) && !trial->excerpt.must_stop) ||
                    failure_from(err, &fault);
    excerpt_free(&trial->excerpt);
    key_set_free(&trial->names);
    arena_free(&trial->arena);
    free(trial);
    return ok;
}

bool compare_keys(struct source *source, const struct slice *names, size_t name_count,
                  struct comparison *comparison, struct error *err) {
    struct witness witness = {source->session, .has_all_names = name_count > 0};
    for (size_t i = 0; i < name_count; i++)
        page_add(&witness.names, &(struct item){.key = names[i]});
    const bool ok = witness_choose(&witness, err) &&
                    compare_tier(source, &witness, ALL_ROWS, false, comparison, err);
    witness_free(&witness);
    return ok;
}

/* Other shards would count this shard's reads as the application's, which spoils their hit rate. So
 * a shard reads values only with compare: block. */
static bool would_mislead_shards(const struct source *source) {
    const struct session *session = source->session;
    return session->options->shard.count > 1 && session->redis_settings.writes &&
           session->options->compare_with == NULL && source->tier->write.compare == COMPARE_WARN;
}

bool compare_sources(struct sources *sources, struct session *session, enum rows_read rows,
                     struct error *err) {
    struct witness witness = {.session = session};
    struct error fault = {0};
    const bool has_redis = session->redis != NULL || session->options->compare_with != NULL;
    bool ok = witness_choose(&witness, err);
    /* The first tier comes last, so that its query is started just before it is read on. */
    for (size_t i = sources->count; ok && i-- > 0;) {
        struct source *source = &sources->at[i];
        struct tier_result *result = &session->result->tiers[i];
        struct comparison *comparison = &result->comparison;
        if (source->tier->write.compare == COMPARE_OFF ||
            (comparison->finding != FINDING_NONE && !compare_blocks(source, comparison)))
            continue;
        if (!has_redis) {
            *comparison = (struct comparison){FINDING_UNKNOWN, .reason = "no Redis was given"};
        } else if (would_mislead_shards(source)) {
            *comparison = (struct comparison){
                FINDING_UNKNOWN,
                .reason =
                    "a shard reads values only with compare: block; preview compares them too"};
        } else if (fault.kind != ERROR_NONE || !witness_scan(&witness, &fault)) {
            ok = give_up(session, &fault, comparison) || failure_from(err, &fault);
        } else {
            ok = compare_tier(source, &witness, rows, i == 0, comparison, err);
            result->failed = !ok && err->kind != ERROR_INTERRUPTED;
        }
    }
    if (ok && fault.kind != ERROR_NONE && session->options->compare_with != NULL)
        session_skip_check(session,
                           show("the plan against --compare-with: %s", fault.message).text);
    witness_free(&witness);
    return ok;
}
