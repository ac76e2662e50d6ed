/* From the keys that have a tier's names to its finding and proof, with the setting that mends it.
 */
#include "compare/key.h"
#include "compare/sample.h"
#include "compare/settings.h"
#include "protocol/sql_lexer.h"

enum { FIELDS_SHOWN = 4, HINT_SAMPLES = 24 };
/* Fewer keys than this may be odd ones, or have rows that have just changed. */
enum { ENOUGH_KEYS = 3 };

/* The sample, sorted by who wrote each key and what it shows. */
struct sorted_keys {
    struct tier_sample *sample;
    const struct source *source;
    struct arena *arena;
    struct key_verdict *verdicts; /* of the application's keys */
    size_t count;
    /* The first key that has a value. All rows have the same fields and types, so its value can be
     * compared with a key whose own row is out of reach. */
    const struct excerpt_key *stand_in;
    uint64_t own[FINDING_COUNT]; /* the findings of keys that this tier wrote */
    struct authorship authorship;
    size_t earlier, unread;
    size_t without_row, with_row; /* of the application's keys that the plan should have rows for */
    const struct cached_key *example_without_row;
};

/* Libraries leave a short value as it is, so only a longer one shows that they do not compress. */
static bool is_too_short_to_compress(struct slice bytes, enum compression kind) {
    enum { LONGEST_LEFT = 15, LONGEST_LEFT_BY_LZ4 = 100 };
    return bytes.length <= (kind == COMPRESS_LZ4 ? LONGEST_LEFT_BY_LZ4 : LONGEST_LEFT);
}

/* Two values that decode alike may still not be alike to the application. */
static void compare_wrapping(const struct tier *tier, const struct item *planned,
                             struct key_verdict *verdict, struct arena *arena) {
    const struct stored_value made = stored_value_of_item(tier, planned, arena);
    const struct slice held = stored_bytes(&verdict->cached->stored);
    const struct recognition plan = recognised(&made, arena);
    const struct value_rule *rule = tier->value.command.count > 0 ? &plan.rule : &tier->value;
    const enum compression in_redis = recognised(&verdict->cached->stored, arena).rule.compress,
                           in_plan = plan.rule.compress;
    const bool says_nothing = in_redis == COMPRESS_NONE && is_too_short_to_compress(held, in_plan);
    const bool is_read_anyway = frameworks[rule->cache.framework]->always_reads & ONE_OF(in_plan);
    verdict->has_planned_compression = in_redis == in_plan && !says_nothing;
    if (in_redis != in_plan && !says_nothing && !is_read_anyway)
        verdict->other_compression =
            arena_printf(arena, "its compression is %s in Redis and %s in the plan",
                         compression_names[in_redis], compression_names[in_plan]);
    verdict->reason = value_misreading(rule, held, made.bytes, &verdict->hint, arena);
    if (verdict->reason != NULL)
        verdict->finding = FINDING_INCOMPATIBLE;
}

/* Judges a key of the sample, which may not have been read, against `planned`. */
static struct key_verdict compare_key(const struct source *source, const struct cached_key *cached,
                                      const struct excerpt_key *planned, struct arena *arena) {
    const struct tier *tier = source->tier;
    const char *type = stored_type_name(tier->value.type);
    if (cached->state == CACHED_OTHER_TYPE)
        return (struct key_verdict){.finding = FINDING_INCOMPATIBLE,
                                    .reason = arena_printf(arena, "it is not a %s in Redis", type),
                                    .cached = cached};
    if (cached->state != CACHED_READ && strcmp(stored_type_name(cached->stored.type), type) == 0)
        return (struct key_verdict){.finding = FINDING_UNKNOWN, .cached = cached};
    struct key_verdict verdict =
        judge_key(source, cached->stored, &planned->item, SOME_MAY_DIFFER, arena);
    verdict.cached = cached;
    if (cached->state != CACHED_READ) /* it has another type, and only seems empty */
        verdict.finding = FINDING_INCOMPATIBLE;
    if (verdict.app != NULL && verdict.reason == NULL && verdict.finding != FINDING_NONE &&
        stored_is_bytes(tier->value.type))
        compare_wrapping(tier, &planned->item, &verdict, arena);
    struct recognition *app = arena_allocate(arena, 1, sizeof *app);
    if (verdict.agreement == AGREES_EXACTLY &&
        tier_value_read(tier, &cached->stored, true, arena, app))
        verdict.app = &app->datum;
    return verdict;
}

static enum author author_of(const struct sorted_keys *keys, const struct cached_key *cached,
                             bool could_be_own) {
    const struct recorded_tier *recorded = keys->sample->recorded;
    return record_author(keys->sample->record, cached, keys->source,
                         recorded != NULL ? recorded->entry.definition : 0, could_be_own,
                         keys->arena);
}

/* A query that picks some rows, such as one tenant's, has none for many of the application's keys,
 * and is right all the same. A list's query needs one WHERE to find its entries. */
static bool may_leave_rows_out(const struct plan *plan, const struct tier *tier) {
    for (size_t i = 0; i < plan->tiers.count; i++)
        if (&plan->tiers.at[i] != tier && tiers_share_keys(&plan->tiers.at[i], tier))
            return true;
    size_t found = 0;
    const char *rest = tier->query.text;
    for (struct slice token; (token = sql_next_token(&rest)).length > 0;)
        found += slice_is_among(token, "where and join limit having fetch except tablesample");
    return found > (tier->can.finds_any_row ? 1U : 0U);
}

/* A key of another kind may fit the template too, as tea:green:views fits tea:{slug}. So one that
 * is not listed counts only if its name and its value look like a row's. */
static bool holds_a_row(const struct sorted_keys *keys, const struct cached_key *cached) {
    if (cached->state != CACHED_READ || stored_is_marker(keys->source->tier, &cached->stored))
        return false;
    if (cached->planned->is_listed)
        return !recognised(&cached->stored, keys->arena).is_null_marker;
    if (keys->stand_in == NULL ||
        slice_count(cached->planned->item.key, ':') > slice_count(keys->stand_in->item.key, ':'))
        return false;
    const enum finding finding =
        compare_key(keys->source, cached, keys->stand_in, keys->arena).finding;
    return finding >= FINDING_SAME && finding <= FINDING_WIDER;
}

static void sort_key_with_row(struct sorted_keys *keys, const struct cached_key *cached,
                              bool needs_row) {
    const struct key_verdict verdict =
        compare_key(keys->source, cached, cached->planned, keys->arena);
    /* A hash has no field for a cell that was NULL when it was written. */
    const enum finding if_own =
        verdict.finding == FINDING_WIDER && cached->stored.type == STORED_HASH ? FINDING_CHANGED
                                                                               : verdict.finding;
    const bool could_be_own = verdict.agreement == AGREES_EXACTLY || if_own <= FINDING_UNKNOWN ||
                              (if_own == FINDING_CHANGED && verdict.other_compression == NULL);
    const enum author author = author_of(keys, cached, could_be_own);
    if (author != AUTHOR_APPLICATION) {
        keys->earlier++;
        keys->own[if_own] += author == AUTHOR_THIS_TIER;
    } else if (verdict.finding != FINDING_NONE ||
               !stored_is_marker(keys->source->tier, &cached->stored)) {
        keys->authorship.application++;
        keys->authorship.certain += verdict.agreement != AGREES_EXACTLY;
        keys->with_row += needs_row;
        keys->unread += verdict.finding == FINDING_UNKNOWN;
        if (verdict.finding >= FINDING_SAME)
            keys->verdicts[keys->count++] = verdict;
    }
}

static void sort_keys(struct sorted_keys *keys) {
    const struct excerpt *excerpt = &keys->sample->excerpt;
    const bool is_selective = may_leave_rows_out(keys->source->session->plan, keys->source->tier);
    FOR_EACH (key, excerpt->keys, excerpt->count)
        if (keys->stand_in == NULL && key->has_value &&
            keys->source->tier->value.command.count == 0)
            keys->stand_in = key;
    FOR_EACH (key, keys->sample->own.at, keys->sample->own.count) {
        const bool needs_row = key->planned->is_listed || !is_selective;
        if (!cached_key_exists(key) || !key->planned->is_wanted)
            continue;
        if (key->planned->has_value) {
            sort_key_with_row(keys, key, needs_row);
        } else if (needs_row && excerpt_lacks_row(excerpt, key->planned) &&
                   holds_a_row(keys, key) && author_of(keys, key, true) == AUTHOR_APPLICATION) {
            keys->without_row++;
            keys->example_without_row = key;
        }
    }
}

/* Keys whose rows are out of reach can show that the plan is wrong, but not that it is right. */
static void judge_without_rows(struct sorted_keys *keys) {
    size_t wrong = 0;
    FOR_EACH (key, keys->sample->own.at, keys->sample->own.count) {
        if (key->state != CACHED_READ || !key->planned->is_wanted || key->planned->has_value ||
            excerpt_lacks_row(&keys->sample->excerpt, key->planned))
            continue;
        const struct key_verdict verdict =
            compare_key(keys->source, key, keys->stand_in, keys->arena);
        const bool is_wrong = verdict.finding == FINDING_INCOMPATIBLE;
        if (verdict.finding >= FINDING_SAME &&
            author_of(keys, key, !is_wrong) == AUTHOR_APPLICATION) {
            keys->verdicts[keys->count++] = verdict;
            wrong += is_wrong;
        }
    }
    if (wrong < ENOUGH_KEYS || wrong * 2 <= keys->count)
        keys->count = 0;
}

/* An application may compress only its large values, so one key with the plan's compression shows
 * that it reads that. */
static void judge_compression(struct sorted_keys *keys) {
    FOR_EACH (it, keys->verdicts, keys->count)
        if (it->has_planned_compression)
            return;
    FOR_EACH (it, keys->verdicts, keys->count) {
        if (it->other_compression != NULL && it->finding != FINDING_INCOMPATIBLE) {
            it->finding = FINDING_INCOMPATIBLE;
            it->reason = it->other_compression;
        }
    }
}

/* Such a list is not merely out of date, so even one key tells: 750 rows against 20. */
static bool has_far_other_length(const struct key_verdict *verdict) {
    enum { LEAST_GAP = 10 };
    const size_t fewer = MIN(verdict->app_members, verdict->plan_members),
                 more = MAX(verdict->app_members, verdict->plan_members);
    return more >= 2 * fewer && more - fewer >= LEAST_GAP;
}

/* One or two keys among many of preheat's own, such as a cached error, say nothing against it. */
static void drop_odd_keys(struct sorted_keys *keys) {
    enum { OWN_FOR_EACH = 5 };
    if (keys->count >= ENOUGH_KEYS || keys->earlier < OWN_FOR_EACH * keys->count)
        return;
    size_t kept = 0;
    FOR_EACH (it, keys->verdicts, keys->count)
        if (it->finding <= FINDING_CHANGED && !has_far_other_length(it))
            keys->verdicts[kept++] = *it;
    keys->count = kept;
}

/* The key's fault as a text that other keys can share: the field [2].price of a list gives .price.
 */
static const char *fault_of(const struct key_verdict *verdict) {
    if (verdict->reason != NULL)
        return verdict->reason;
    const char *path = verdict->faults[0].path, *end = strchr(path, ']');
    return path[0] == '[' && end != NULL ? end + 1 : path;
}

/* Whether this key could not have shown the fault of `wrong`, as its field is NULL. */
static bool is_silent_on(const struct key_verdict *verdict, const struct key_verdict *wrong) {
    const char *path = fault_of(wrong);
    if (wrong->reason != NULL || wrong->app->kind != DATUM_MAP || verdict->app == NULL ||
        path[0] == '\0')
        return false;
    const struct datum *field = datum_get(verdict->app, (struct slice){path, strcspn(path, ".[")});
    return field == NULL ? wrong->faults[0].cause != CAUSE_ONLY_APP : field->kind == DATUM_NULL;
}

/* Keys that show one fault decide if they outnumber those that speak against it. A key with the
 * plan's very bytes speaks with a tenth of a voice, as a run that left no record may have written
 * it: 8 pickles decide against 50 such keys, but not against 9 that the application wrote. */
static bool outnumber(const struct sorted_keys *keys, const struct key_verdict *wrong,
                      size_t alike) {
    size_t tenths = 0;
    FOR_EACH (it, keys->verdicts, keys->count)
        if (it->finding < wrong->finding && !is_silent_on(it, wrong))
            tenths += it->agreement == AGREES_EXACTLY ? 1 : 10;
    return alike >= ENOUGH_KEYS && alike * 10 > tenths;
}

/* A key that shows the commonest fault of this kind, if such keys decide; else NULL. */
static const struct key_verdict *find_deciding(const struct sorted_keys *keys,
                                               enum finding finding) {
    const struct key_verdict *commonest = NULL;
    size_t most = 0, wrong = 0, milder = 0;
    FOR_EACH (it, keys->verdicts, keys->count) {
        size_t alike = 0;
        FOR_EACH (other, keys->verdicts, keys->count)
            alike += it->finding == finding && other->finding == finding &&
                     strcmp(fault_of(it), fault_of(other)) == 0;
        commonest = alike > most ? it : commonest;
        most = MAX(most, alike);
        milder += it->finding < finding;
        wrong += it->finding == finding;
    }
    const size_t least = keys->authorship.was_proved ? ENOUGH_KEYS : 1;
    return wrong >= least && (wrong > milder || outnumber(keys, commonest, most)) ? commonest
                                                                                  : NULL;
}

static const char *tell_fields(const struct field_difference *fields, size_t count,
                               enum cells cells, struct arena *arena) {
    struct names told = {0};
    for (size_t i = 0; i < MIN(count, (size_t)FIELDS_SHOWN); i++)
        names_add(&told, difference_describe(&fields[i], cells, arena), arena);
    if (count > FIELDS_SHOWN)
        names_add(&told, arena_printf(arena, "and %zu more", count - FIELDS_SHOWN), arena);
    return names_joined(&told, "; ", arena);
}

static const char *find_hint(const struct sorted_keys *keys, enum finding finding) {
    const struct source *source = keys->source;
    const struct tier *tier = source->tier;
    if (tier->value.command.count > 0)
        return "make value.command write what the application does";
    struct key_with_rows samples[HINT_SAMPLES];
    struct evidence evidence = {&source->statement.description.columns, source->encoder.server_json,
                                source->encoder.server_json_count, samples,
                                .present = &tier->value};
    FOR_EACH (it, keys->verdicts, keys->count) {
        const struct excerpt_key *planned = it->cached->planned;
        if (it->finding == finding && it->cached->state == CACHED_READ && planned->row_count > 0 &&
            evidence.sample_count < HINT_SAMPLES)
            samples[evidence.sample_count++] = (struct key_with_rows){
                it->cached->stored, (const void *)planned->cells.data, planned->row_count};
    }
    struct settings found;
    const char *hint =
        !tier->logical_expiry.enabled && settings_find(&evidence, keys->arena, &found)
            ? settings_hint(&found, &tier->value, keys->sample->kept)
            : "";
    return hint[0] != '\0' ? hint
                           : "make the tier's query and value give what the application stores; "
                             "`preheat learn` drafts them";
}

static void describe_fault(const struct sorted_keys *keys, const struct key_verdict *verdict) {
    struct comparison *comparison = keys->sample->comparison;
    struct arena *kept = keys->sample->kept;
    size_t count = 0;
    while (count < verdict->fault_count && verdict->faults[count].kind > DIFFERENCE_CHANGED)
        count++;
    comparison->finding = verdict->finding;
    comparison->proof = PROOF_CONTRADICTED;
    comparison->key = cached_key_name(verdict->cached, kept);
    comparison->fields = arena_allocate(kept, count, sizeof *comparison->fields);
    FOR_EACH (field, verdict->faults, count)
        if (field->field_path[0] != '\0')
            comparison->fields[comparison->field_count++] =
                arena_printf(kept, "%s", field->field_path);
    comparison->reason = verdict->reason != NULL
                             ? arena_printf(kept, "%s", verdict->reason)
                             : tell_fields(verdict->faults, count, CELLS_HIDDEN, kept);
    if (keys->source->session->options->values && count > 0)
        comparison->values = tell_fields(verdict->faults, count, CELLS_SHOWN, kept);
    comparison->hint = verdict->hint != NULL ? verdict->hint : find_hint(keys, verdict->finding);
}

static void contradict(struct comparison *comparison, enum contradiction contradiction) {
    comparison->proof = PROOF_CONTRADICTED;
    comparison->contradiction = contradiction;
}

/* `field`, or MEMBERS, differs in `count` keys, such as the example. */
static void describe_change(const struct sorted_keys *keys, const char *field, size_t count,
                            const struct key_verdict *example) {
    const struct value_rule *rule = &keys->source->tier->value;
    struct comparison *comparison = keys->sample->comparison;
    struct arena *kept = keys->sample->kept;
    const bool is_members = strcmp(field, MEMBERS) == 0;
    const char *name = !is_members            ? field
                       : rule->member != NULL ? rule->member
                       : rule->field != NULL  ? rule->field
                                              : rule->column;
    comparison->key = cached_key_name(example->cached, kept);
    comparison->reason = !is_members
                             ? arena_printf(kept, "%s differs in %zu of them", field, count)
                             : arena_printf(kept,
                                            "the members differ in %zu of them; this one has %zu "
                                            "in Redis and %zu in the plan",
                                            count, example->app_members, example->plan_members);
    comparison->hint = "make the query give what the application stores";
    comparison->fields = arena_allocate(kept, 1, sizeof *comparison->fields);
    if (name != NULL)
        comparison->fields[comparison->field_count++] = arena_printf(kept, "%s", name);
    FOR_EACH (fault, example->faults, example->fault_count)
        if (keys->source->session->options->values && comparison->values == NULL &&
            (fault->field[0] == '\0' || is_members || strcmp(fault->field, field) == 0))
            comparison->values = tell_fields(fault, 1, CELLS_SHOWN, kept);
    if (count >= ENOUGH_KEYS || has_far_other_length(example))
        contradict(comparison, CONTRADICTION_DATA);
}

/* For a tier that has no proof yet, and whose values have the right shape. */
static void judge_data(const struct sorted_keys *keys) {
    struct comparison *comparison = keys->sample->comparison;
    const struct key_verdict *example = NULL;
    const char *commonest = NULL;
    size_t most = keys->count / 2;
    FOR_EACH (it, keys->verdicts, keys->count) {
        FOR_EACH (field, it->changed.at, it->changed.count) {
            size_t count = 0;
            FOR_EACH (other, keys->verdicts, keys->count)
                count += names_have(&other->changed, *field);
            example = count > most ? it : example;
            commonest = count > most ? *field : commonest;
            most = MAX(most, count);
        }
    }
    if (keys->without_row >= ENOUGH_KEYS && keys->without_row > keys->with_row) {
        contradict(comparison, CONTRADICTION_NO_ROWS);
        comparison->key = cached_key_name(keys->example_without_row, keys->sample->kept);
        comparison->reason = arena_printf(keys->sample->kept, "%zu of %zu keys have no row",
                                          keys->without_row, keys->without_row + keys->with_row);
        comparison->hint = "check the query, the database, and which rows the role may see";
    } else if (example != NULL) {
        describe_change(keys, commonest, most, example);
    } else if (keys->count > 0) {
        comparison->proof = PROOF_PROVED;
    }
}

static void explain_unknown(const struct sorted_keys *keys, struct comparison *comparison) {
    bool is_denied = false, is_any_there = false;
    FOR_EACH (key, keys->sample->own.at, keys->sample->own.count) {
        is_denied |= key->state == CACHED_DENIED;
        is_any_there |= cached_key_exists(key);
    }
    comparison->reason = is_denied           ? "Redis denies reading its keys"
                         : keys->unread > 0  ? "its keys are too large to read"
                         : keys->earlier > 0 ? "its keys are from an earlier run of preheat"
                         : is_any_there
                             ? "the keys that were found are null markers, or have no row at hand"
                             : "none of its keys was found in Redis";
    if (is_denied) {
        contradict(comparison, CONTRADICTION_UNREADABLE);
        comparison->hint =
            "grant +get +strlen on them, or for a collection the commands that read and count it";
    }
}

struct authorship judge_own_keys(struct tier_sample *sample) {
    const struct recorded_tier *recorded = sample->recorded;
    struct comparison *comparison = sample->comparison;
    const bool was_proved =
        recorded != NULL && (record_has_proof(recorded->record, recorded->entry.definition) ||
                             record_has_proof(sample->record, recorded->entry.definition));
    struct sorted_keys keys = {
        sample, sample->source, &sample->arena,
        arena_allocate(&sample->arena, sample->own.count, sizeof *keys.verdicts),
        .authorship.was_proved = was_proved};
    sort_keys(&keys);
    if (keys.count == 0 && keys.stand_in != NULL)
        judge_without_rows(&keys);
    judge_compression(&keys);
    drop_odd_keys(&keys);
    *comparison =
        (struct comparison){FINDING_UNKNOWN, .proof = was_proved ? PROOF_PROVED : PROOF_UNPROVED};
    for (enum finding finding = FINDING_SAME; was_proved && finding <= FINDING_CHANGED; finding++)
        comparison->keys[finding] = keys.own[finding];
    FOR_EACH (it, keys.verdicts, keys.count)
        comparison->keys[it->finding]++;
    const struct key_verdict *shown = find_deciding(&keys, FINDING_INCOMPATIBLE);
    if (shown != NULL || (shown = find_deciding(&keys, FINDING_WIDER)) != NULL)
        describe_fault(&keys, shown);
    else if (comparison_size(comparison) == 0)
        explain_unknown(&keys, comparison);
    else
        comparison->finding =
            comparison->keys[FINDING_CHANGED] > 0 ? FINDING_CHANGED : FINDING_SAME;
    if (comparison->proof == PROOF_UNPROVED)
        judge_data(&keys);
    return keys.authorship;
}
