#include "infer/compare_finding.h"

#include "infer/lookalike.h"
#include "infer/settings.h"

enum { FIELDS_SHOWN = 4, HINT_SAMPLES = 24, LEAST_WITHOUT_ROWS = 3 };

struct verdicts {
    struct key_verdict *at;
    size_t count;
};

/* The key's fault as a text that other keys can share: the field [2].price of a list gives .price.
 */
static const char *fault_of(const struct key_verdict *verdict) {
    if (verdict->reason != NULL)
        return verdict->reason;
    const char *path = verdict->difference.fields[0].path, *end = strchr(path, ']');
    return path[0] == '[' && end != NULL ? end + 1 : path;
}

/* Whether this key could not have shown the fault of `wrong`, as its field is NULL. */
static bool is_silent_on(const struct key_verdict *verdict, const struct key_verdict *wrong) {
    const char *path = fault_of(wrong);
    if (wrong->reason != NULL || wrong->app->kind != DATUM_MAP || verdict->app == NULL ||
        path[0] == '\0')
        return false;
    const struct datum *field = datum_get(verdict->app, (struct slice){path, strcspn(path, ".[")});
    return field == NULL ? wrong->difference.fields[0].cause != CAUSE_ONLY_APP
                         : field->kind == DATUM_NULL;
}

/* A minority decides only if it is more than a few odd keys, and if the keys against it prove
 * nothing: they lack the field, or an earlier run of this plan may have written them. */
static bool is_proved(struct verdicts verdicts, const struct key_verdict *wrong, size_t alike) {
    size_t against = 0, identical = 0;
    for (const struct key_verdict *it = verdicts.at; it < verdicts.at + verdicts.count; it++)
        if (it->finding >= FINDING_SAME && it->finding < wrong->finding && !is_silent_on(it, wrong))
            *(it->is_identical ? &identical : &against) += 1;
    const size_t total = alike + against + identical;
    return alike > against &&
           ((alike >= 3 && alike * 4 >= total) || (alike >= 5 && alike * 10 >= total));
}

/* A key that shows the commonest fault of this kind, if such keys decide; else NULL. */
static const struct key_verdict *find_deciding(struct verdicts verdicts, enum finding finding) {
    const struct key_verdict *commonest = NULL, *end = verdicts.at + verdicts.count;
    size_t most = 0, wrong = 0, milder = 0;
    for (const struct key_verdict *it = verdicts.at; it < end; it++) {
        milder += it->finding >= FINDING_SAME && it->finding < finding;
        if (it->finding != finding)
            continue;
        size_t alike = 0;
        for (const struct key_verdict *other = it; other < end; other++)
            alike += other->finding == finding && strcmp(fault_of(it), fault_of(other)) == 0;
        commonest = alike > most ? it : commonest;
        most = MAX(most, alike);
        wrong++;
    }
    return commonest != NULL && (wrong > milder || is_proved(verdicts, commonest, most)) ? commonest
                                                                                         : NULL;
}

static void describe(const struct key_verdict *verdict, struct arena *arena,
                     struct comparison *comparison) {
    const struct difference *difference = &verdict->difference;
    struct buffer text = {0};
    struct arena scratch = {0};
    comparison->finding = verdict->finding;
    comparison->key = arena_slice(arena, verdict->specimen->stored.key);
    comparison->fields = arena_allocate(arena, difference->count, sizeof *comparison->fields);
    for (size_t i = 0; i < difference->count && difference->fields[i].kind > DIFFERENCE_CHANGED;
         i++) {
        if (difference->fields[i].path[0] != '\0')
            comparison->fields[comparison->field_count++] =
                arena_printf(arena, "%s", difference->fields[i].path);
        if (i < FIELDS_SHOWN)
            buffer_printf(&text, "%s%s", i > 0 ? "; " : "",
                          difference_describe(&difference->fields[i], &scratch));
    }
    if (comparison->field_count > FIELDS_SHOWN)
        buffer_printf(&text, "; and %zu more", comparison->field_count - FIELDS_SHOWN);
    comparison->reason =
        arena_printf(arena, "%s", verdict->reason != NULL ? verdict->reason : buffer_text(&text));
    buffer_free(&text);
    arena_free(&scratch);
}

static const char *find_hint(const struct source *source, struct verdicts verdicts,
                             const struct key_verdict *shown, struct arena *arena) {
    const struct tier *tier = source->tier;
    if (tier->value.command.count > 0)
        return "make value.command write what the application does";
    struct sample samples[HINT_SAMPLES];
    struct evidence evidence = {&source->statement.description.columns, source->encoder.server_json,
                                source->encoder.server_json_count, samples,
                                .present = &tier->value};
    for (size_t i = 0; i < verdicts.count && evidence.sample_count < HINT_SAMPLES; i++) {
        const struct specimen *specimen = verdicts.at[i].specimen;
        if (verdicts.at[i].finding == shown->finding && specimen->state == SPECIMEN_READ &&
            specimen->planned->row_count > 0)
            samples[evidence.sample_count++] =
                (struct sample){specimen->stored, (const void *)specimen->planned->cells.data,
                                specimen->planned->row_count};
    }
    struct buffer text = {0};
    struct settings found;
    if (!tier->logical_expiry.enabled && settings_find(&evidence, arena, &found))
        settings_add_hint(&text, &found, &tier->value);
    if (text.length == 0)
        buffer_add(&text, LITERAL("make the tier's query and value give what the application "
                                  "stores; `preheat learn` drafts them"));
    return buffer_move(&text, &source->session->result->arena).data;
}

/* The first key that has a value. All rows have the same fields and types, so its value can be
 * compared with a key whose own row is out of reach. */
static const struct excerpt_key *find_stand_in(const struct excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->count && excerpt->source->command == NULL; i++)
        if (excerpt->keys[i].has_value)
            return &excerpt->keys[i];
    return NULL;
}

static bool is_there(const struct specimen *specimen) {
    return specimen->state >= SPECIMEN_PRESENT;
}

/* Keys whose rows are out of reach can show that the plan is wrong, but not that it is right. */
static void judge_without_rows(const struct excerpt *excerpt, const struct specimen *specimens,
                               size_t count, struct arena *arena, struct verdicts *verdicts) {
    const struct excerpt_key *stand_in = excerpt->is_whole ? NULL : find_stand_in(excerpt);
    size_t wrong = 0;
    for (size_t i = 0; stand_in != NULL && i < count; i++) {
        if (specimens[i].state != SPECIMEN_READ)
            continue;
        const struct key_verdict verdict =
            compare_key(excerpt->source, &specimens[i], stand_in, arena);
        if (verdict.finding != FINDING_NONE)
            verdicts->at[verdicts->count++] = verdict;
        wrong += verdict.finding == FINDING_INCOMPATIBLE;
    }
    if (wrong < LEAST_WITHOUT_ROWS || wrong * 2 <= verdicts->count)
        verdicts->count = 0;
}

static const char *why_unknown(const struct specimen *specimens, size_t count, size_t unread) {
    bool is_denied = false, is_any_there = false;
    for (size_t i = 0; i < count; i++) {
        is_denied |= specimens[i].state == SPECIMEN_DENIED;
        is_any_there |= is_there(&specimens[i]);
    }
    return is_denied      ? "Redis denies reading its keys"
           : unread > 0   ? "its keys are too large to read"
           : is_any_there ? "the keys that were found are null markers, or have no row at hand"
                          : "none of its keys was found in Redis";
}

size_t judge_own_keys(const struct excerpt *excerpt, const struct specimen *specimens, size_t count,
                      struct arena *arena, struct comparison *comparison) {
    struct verdicts verdicts = {arena_allocate(arena, count, sizeof *verdicts.at), 0};
    size_t foreign = 0, unread = 0;
    for (const struct specimen *specimen = specimens; specimen < specimens + count; specimen++) {
        if (!is_there(specimen) || !specimen->planned->has_value)
            continue;
        const struct key_verdict verdict =
            compare_key(excerpt->source, specimen, specimen->planned, arena);
        unread += verdict.finding == FINDING_UNKNOWN;
        foreign += !verdict.is_identical && verdict.finding != FINDING_UNKNOWN;
        if (verdict.finding >= FINDING_SAME)
            verdicts.at[verdicts.count++] = verdict;
    }
    if (verdicts.count == 0)
        judge_without_rows(excerpt, specimens, count, arena, &verdicts);
    *comparison = (struct comparison){.finding = FINDING_UNKNOWN};
    for (size_t i = 0; i < verdicts.count; i++)
        comparison->keys[verdicts.at[i].finding]++;
    const struct key_verdict *shown = find_deciding(verdicts, FINDING_INCOMPATIBLE);
    shown = shown != NULL ? shown : find_deciding(verdicts, FINDING_WIDER);
    if (shown != NULL) {
        describe(shown, &excerpt->source->session->result->arena, comparison);
        comparison->hint = find_hint(excerpt->source, verdicts, shown, arena);
    } else if (verdicts.count > 0) {
        comparison->finding =
            comparison->keys[FINDING_CHANGED] > 0 ? FINDING_CHANGED : FINDING_SAME;
    } else {
        comparison->reason = why_unknown(specimens, count, unread);
        return unread > 0 ? SIZE_MAX : foreign;
    }
    return foreign;
}

static const char *naming_hint(const struct source *source, const struct specimen *specimen,
                               struct arena *arena) {
    const struct tier *tier = source->tier;
    struct slice name = specimen->stored.key, pieces[TEMPLATE_MAX_NAMES], own_key;
    struct template other;
    struct recognition found;
    struct buffer text = {0}, key = {0};
    recognise(&specimen->stored, arena, &found);
    key_copy_split(&name, tier->copies, &(uint64_t){0});
    lookalike_find(&tier->key, name, &other, pieces);
    /* Some libraries leave no mark, so the plan's own stays if it fits. */
    if (found.rule.cache.framework == FRAMEWORK_NONE && found.rule.format == tier->value.format &&
        cache_names_key(&tier->cache, name, &own_key))
        found = (struct recognition){.rule.cache = tier->cache, .own_key = own_key};
    else
        cache_names_key(&found.rule.cache, name, &found.own_key);
    if (!cache_rule_equal(&found.rule.cache, &tier->cache)) {
        buffer_add(&text, LITERAL("set cache: "));
        if (!settings_add_cache(&text, &found.rule.cache)) {
            text.length = 0;
            buffer_add(&text, LITERAL("remove cache"));
        }
    }
    lookalike_spell(&key, &other, name.length - found.own_key.length);
    if (strcmp(buffer_text(&key), tier->key.application_text) != 0) {
        buffer_add(&text, text.length > 0 ? LITERAL(", and set key: ") : LITERAL("set key: "));
        text_add_quoted(&text, buffer_slice(&key));
    }
    buffer_free(&key);
    const char *hint = buffer_move(&text, &source->session->result->arena).data;
    return hint[0] != '\0' ? hint : NULL;
}

bool judge_lookalikes(const struct source *source, const struct specimen *specimens, size_t count,
                      struct arena *arena, struct comparison *comparison) {
    struct number_map read = {0}, alike = {0};
    bool *holds_row = arena_allocate(arena, count, sizeof *holds_row);
    for (size_t i = 0; i < count; i++) {
        if (specimens[i].state != SPECIMEN_READ || !specimens[i].planned->has_value)
            continue;
        ++*number_map_at(&read, specimens[i].form);
        if ((holds_row[i] = holds_same_row(source->tier, &specimens[i], arena)))
            ++*number_map_at(&alike, specimens[i].form);
    }
    const struct specimen *shown = NULL;
    uint32_t most = 0, seen = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t agreeing = holds_row[i] ? number_map_get(&alike, specimens[i].form) : 0,
                       total = number_map_get(&read, specimens[i].form);
        /* One key is enough only where the tier has no more. */
        if (agreeing > most && agreeing * 2 >= total &&
            (agreeing > 1 || (source->is_counted && source->total == 1))) {
            shown = &specimens[i];
            most = agreeing;
            seen = total;
        }
    }
    number_map_free(&read);
    number_map_free(&alike);
    if (shown == NULL)
        return false;
    struct arena *kept = &source->session->result->arena;
    *comparison = (struct comparison){
        FINDING_MISNAMED, .keys = {[FINDING_MISNAMED] = most, [FINDING_UNKNOWN] = seen - most},
        .key = arena_slice(kept, shown->stored.key),
        .reason = arena_printf(kept, "it holds the row that the plan would write to %s",
                               show_quoted(shown->planned->key).text),
        .hint = naming_hint(source, shown, arena)};
    return true;
}
