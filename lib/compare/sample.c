/* Chooses a tier's sample, and reads its keys and rows. */
#include "compare/sample.h"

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

void tier_sample_free(struct tier_sample *sample) {
    excerpt_free(&sample->excerpt);
    key_set_free(&sample->names);
    arena_free(&sample->arena);
}

static void add_key(struct tier_sample *sample, struct slice name, struct excerpt_key *planned,
                    uint64_t form) {
    const enum stored_type type = sample->source->tier->value.type;
    struct cached_keys *keys = form == 0 ? &sample->own : &sample->others;
    if (planned != NULL && keys->count < EXCERPT_MOST_KEYS &&
        key_set_add(&sample->names, name, 0)) {
        keys->at[keys->count] =
            (struct cached_key){{arena_slice(&sample->arena, name),
                                 .type = type == STORED_DATA_FIELD ? STORED_HASH : type},
                                .is_preferred = sample->own.count < SCANNED || planned->is_first,
                                .planned = planned,
                                .form = form};
        keys->count++;
    }
}

/* Adds the name if it is the tier's, and the sample has fewer than `most` such. Returns whether it
 * fits the tier's template at all. */
static bool take_name(struct tier_sample *sample, struct slice name, size_t most) {
    const struct tier *tier = sample->source->tier;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    const enum template_match match = key_name_pieces(&tier->key, tier->copies, name, pieces);
    if (match == MATCH_ONE && sample->own.count < most &&
        !name_is_of_other_tier(sample->source, name))
        add_key(sample, name, excerpt_add(&sample->excerpt, pieces), 0);
    return match != MATCH_NONE;
}

/* A prefix that varies, as in user:5:product:7, gives many forms of one key each. Those must leave
 * room for a form that recurs. Returns whether any name could be the tier's, or like it. */
static bool take_scanned(struct tier_sample *sample, size_t most) {
    const struct page *names = &sample->sampler->names;
    SCOPED(number_map) forms = {0};
    bool is_any = false;
    for (size_t i = 0; i < names->count && !(is_any && sample->own.count >= most); i++) {
        const struct slice name = page_item(names, i).key;
        struct slice pieces[TEMPLATE_MAX_NAMES];
        is_any |= take_name(sample, name, most);
        const uint64_t form = lookalike_form(sample->source, name, pieces);
        const uint32_t seen = form != 0 ? ++*number_map_at(&forms, form) : 0;
        if (seen > 0 && seen <= OF_ONE_FORM &&
            sample->others.count < (seen == 1 ? LOOKALIKES / 4 : LOOKALIKES))
            add_key(sample, name, excerpt_add(&sample->excerpt, pieces), form);
    }
    return is_any || sample->others.count > 0;
}

/* A short SCAN of a large keyspace misses a few keys, so the first are also asked for by name: as
 * they are, without the plan's prefix, and with each framework's likely one. */
static bool take_first(struct tier_sample *sample, struct error *err) {
    const struct tier *tier = sample->source->tier;
    const bool has_all = sample->sampler->has_all_names;
    SCOPED(key_set) existing = {0};
    SCOPED(buffer) copy = {0}, guess = {0};
    if (!excerpt_add_first(&sample->excerpt, FIRST_KEYS, err))
        return false;
    for (size_t i = 0; has_all && i < sample->sampler->names.count; i++)
        key_set_add(&existing, page_item(&sample->sampler->names, i).key, 0);
    size_t guessed = has_all ? GUESSED : 0;
    FOR_EACH (key, sample->excerpt.keys, sample->excerpt.count) {
        const struct slice name = key_copy_name(key->item.key, tier->copies, 0, &copy);
        if (!key->is_first)
            continue;
        if (!has_all || key_set_has(&existing, name, 0))
            add_key(sample, name, key, 0);
        for (size_t i = 0; guessed < GUESSED && frameworks[i] != NULL; i++) {
            if (frameworks[i]->likely_prefix == NULL)
                continue;
            struct slice pieces[TEMPLATE_MAX_NAMES];
            buffer_set(&guess, slice_of(frameworks[i]->likely_prefix));
            buffer_add(&guess, slice_from(name, tier->key.prefix_length));
            const uint64_t form = lookalike_form(sample->source, buffer_slice(&guess), pieces);
            if (form != 0)
                add_key(sample, buffer_slice(&guess), key, form);
        }
        guessed++;
    }
    return true;
}

/* Few enough that their rows are not felt under a rate limit. */
static size_t sample_size(const struct source *source) {
    const double pace = source_pace(source, SESSION_PACERS(source->session));
    return (size_t)fmin(SAMPLE, fmax(LEAST_SAMPLE, pace * PACED_SECONDS));
}

/* Keeps the order within the preferred ones, and within the rest. */
static void put_preferred_first(struct tier_sample *sample) {
    struct cached_keys sorted = {
        .at = arena_allocate(&sample->arena, sample->own.count, sizeof *sorted.at)};
    for (int is_preferred = 1; is_preferred >= 0; is_preferred--)
        FOR_EACH (key, sample->own.at, sample->own.count)
            if (key->is_preferred == is_preferred)
                sorted.at[sorted.count++] = *key;
    sample->own = sorted;
}

static bool read_rows(struct tier_sample *sample, struct cached_keys keys, struct error *err) {
    size_t left = sample_size(sample->source);
    FOR_EACH (key, keys.at, keys.count) {
        if (left > 0 && cached_key_exists(key) && (sample->purpose != FOR_TTLS || key->lacks_ttl)) {
            key->planned->is_wanted = true;
            left--;
        }
    }
    return excerpt_fill(&sample->excerpt, err);
}

/* Keys that turn out to have no row are held against the value of one that has. */
static void want_stand_in(struct tier_sample *sample) {
    bool is_needed = false;
    FOR_EACH (key, sample->own.at, sample->own.count)
        is_needed |= key->state == CACHED_READ && !key->planned->is_listed;
    FOR_EACH (key, sample->excerpt.keys, sample->excerpt.count) {
        key->is_wanted |= is_needed && key->is_listed;
        is_needed &= !key->is_listed;
    }
}

static bool minds_ttls(const struct tier_sample *sample) {
    const struct tier *tier = sample->source->tier;
    return tier->write.existing == EXISTING_UNSET &&
           !(tier->logical_expiry.enabled && isinf(tier->logical_expiry.grace)) &&
           !record_has_keys(sample->record, FLAG_ENDLESS, session_time(sample->source->session));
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
    for (size_t i = 0; i < names.count; i++)
        take_name(sample, page_item(&names, i).key, ENDLESS);
    return ok;
}

/* After an earlier run most keys are its own, so many are read, and those that are unlike the
 * record get the rows. */
bool sample_take(struct tier_sample *sample, struct error *err) {
    struct sampler *sampler = sample->sampler;
    struct session *session = sampler->session;
    const struct recorded_tier *recorded = sample->recorded;
    const bool is_shard = session->options->shard.count > 1,
               reads_values = sample->purpose != FOR_TTLS,
               is_own_database =
                   recorded != NULL && sampler->is_job_server && sample->purpose != FOR_DATABASE;
    struct run_record *record = sample->record =
        is_own_database ? recorded->record : &sample->other_record;
    sample->kept = &session->result->arena;
    sample->own.at = arena_allocate(&sample->arena, EXCERPT_MOST_KEYS, sizeof *sample->own.at);
    sample->others.at =
        arena_allocate(&sample->arena, LOOKALIKES + 2 * GUESSED, sizeof *sample->others.at);
    if (!sampler_scan(sampler, err) ||
        (is_own_database ? !take_endless(sample, err)
                         : recorded != NULL &&
                               !record_read_sampled(record, recorded->record->form, sampler, err)))
        return false;
    const size_t most = sample_size(sample->source);
    const bool searches = reads_values && !is_shard && most == SAMPLE &&
                          record_has_keys(record, 0, session_time(session));
    for (size_t i = 0; reads_values && i < MIN(record->spread_count, most / 2); i++)
        take_name(sample, slice_of(record->spread[i].name), SIZE_MAX);
    if ((take_scanned(sample, searches ? SEARCHED : SCANNED) || !sampler->has_all_names) &&
        !take_first(sample, err))
        return false;
    put_preferred_first(sample);
    if (!sampler_read(sampler, sample->own, searches ? sample->own.count : most,
                      reads_values ? READ_VALUES : READ_TTLS, &sample->arena, err))
        return false;
    if (is_own_database && sampler->denies_ttls &&
        sample->source->tier->write.existing == EXISTING_UNSET)
        session_skip_check(session, "for keys that have no TTL: Redis denies PTTL");
    /* Another shard may have begun to write since the record was read. */
    if (is_shard && is_own_database && sample->own.count > 0 &&
        !record_read_own(session, record, err))
        return false;
    FOR_EACH (key, sample->own.at, sample->own.count)
        key->is_preferred = key->lacks_ttl || (searches && key->state == CACHED_READ &&
                                               !record_has_like(record, key, &sample->arena));
    put_preferred_first(sample);
    want_stand_in(sample);
    return read_rows(sample, sample->own, err);
}

bool sample_read_others(struct tier_sample *sample, struct error *err) {
    return sampler_read(sample->sampler, sample->others, sample_size(sample->source), READ_VALUES,
                        &sample->arena, err) &&
           read_rows(sample, sample->others, err);
}

/* A key that has no row is left alone, unless a marker takes its place. */
static bool is_at_risk(const struct tier_sample *sample, const struct cached_key *cached) {
    const struct excerpt_key *planned = cached->planned;
    const bool gets_marker = planned->is_listed && sample->source->tier->missing.bytes.data != NULL;
    return cached->lacks_ttl && planned->is_wanted &&
           (gets_marker || !excerpt_lacks_row(&sample->excerpt, planned));
}

/* Each is asked a second time, as an application may set a key and then its TTL. */
bool sample_find_only_copy(struct tier_sample *sample, struct error *err) {
    for (size_t i = 0;
         minds_ttls(sample) && i < sample->own.count && sample->comparison->only_copy == NULL;
         i++) {
        struct cached_key again = {.stored.key = sample->own.at[i].stored.key};
        if (is_at_risk(sample, &sample->own.at[i]) &&
            !sampler_read(sample->sampler, (struct cached_keys){&again, 1}, 1, READ_TTLS,
                          &sample->arena, err))
            return false;
        if (again.lacks_ttl)
            sample->comparison->only_copy =
                arena_printf(sample->kept, "%s has no TTL",
                             show_quoted(cached_key_name(&again, &sample->arena)).text);
    }
    return true;
}
