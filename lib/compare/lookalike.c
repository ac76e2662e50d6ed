/* Keys that are a template's but for a prefix, a separator or a plural s, such as :1:product:7
 * or product_7 for product:{id}. Only their values can tell whether the application keeps the
 * tier's rows there. */

#include "compare/key.h"
#include "compare/sample.h"
#include "compare/settings.h"

#include <ctype.h>
#include <inttypes.h>

static bool is_separator(char byte) {
    return byte != '\0' && strchr(":_-./|#{} ", byte) != NULL;
}

static size_t skip_separators(struct slice text, size_t at) {
    while (at < text.length && is_separator(text.data[at]))
        at++;
    return at;
}

/* The last word before the first placeholder, with the separators after it. */
static struct slice stem_of(const struct template *tpl) {
    const struct slice literal = slice_from(tpl->literals[0], tpl->prefix_length);
    size_t start = literal.length;
    while (start > 0 && is_separator(literal.data[start - 1]))
        start--;
    while (start > 0 && !is_separator(literal.data[start - 1]))
        start--;
    return slice_from(literal, start);
}

/* Moves `*at` past the literal. Its separators stand for any, and after a word also for none. */
static bool pass_literal(struct slice literal, struct slice name, size_t *at) {
    for (size_t i = 0; i < literal.length;) {
        if (is_separator(literal.data[i])) {
            const size_t end = skip_separators(name, *at);
            if (end == *at && i == 0)
                return false;
            *at = end;
            i = skip_separators(literal, i);
        } else if (*at == name.length || name.data[(*at)++] != literal.data[i++]) {
            return false;
        }
    }
    return true;
}

/* Moves `*at` past the stem, or past its singular or plural. */
static bool pass_stem(struct slice stem, struct slice name, size_t *at) {
    struct slice word = stem;
    while (is_separator(word.data[word.length - 1]))
        word.length--;
    const bool is_plural = word.length > 1 && word.data[word.length - 1] == 's';
    const struct slice singular = {word.data, word.length - is_plural};
    if (word.length < stem.length && slice_starts(slice_from(name, *at), singular)) {
        size_t end = *at + singular.length;
        end += end < name.length && name.data[end] == 's';
        if (skip_separators(name, end) > end) {
            *at = skip_separators(name, end);
            return true;
        }
    }
    return pass_literal(stem, name, at);
}

/* Each piece ends where the next literal first fits, and the last one where the key ends. */
static bool take_rest(const struct template *tpl, struct slice name, size_t at,
                      struct template *other, struct slice *pieces) {
    for (size_t use = 0; use < tpl->use_count; use++) {
        const bool is_last = use + 1 == tpl->use_count;
        size_t end = at, next;
        do {
            if (++end > name.length)
                return false;
            next = end;
        } while (!pass_literal(tpl->literals[use + 1], name, &next) ||
                 (is_last && next < name.length));
        pieces[tpl->uses[use]] = (struct slice){name.data + at, end - at};
        other->literals[use + 1] = (struct slice){name.data + end, next - end};
        at = next;
    }
    return at == name.length;
}

/* Whether `name` is such a key. If so, `other` is the template with that key's literals, which
 * point into `name`. */
static bool lookalike_find(const struct template *tpl, struct slice name, struct template *other,
                           struct slice *pieces) {
    const struct slice stem = stem_of(tpl);
    if (stem.length == 0 || is_separator(stem.data[0]))
        return false;
    for (size_t start = name.length; start-- > 0;) {
        size_t at = start;
        if (name.data[start] != stem.data[0] || !pass_stem(stem, name, &at))
            continue;
        *other = *tpl;

        other->literals[0] = (struct slice){name.data, at};
        if (take_rest(tpl, name, at, other, pieces))
            return true;
    }
    return false;
}

static enum template_match match_tier(const struct tier *tier, struct slice name) {
    return key_name_pieces(&tier->key, tier->copies, name, (struct slice[TEMPLATE_MAX_NAMES]){0});
}

bool name_is_of_other_tier(const struct source *source, struct slice name) {
    FOR_EACH (tier, source->session->plan->tiers.at, source->session->plan->tiers.count)
        if (!tiers_share_keys(tier, source->tier) && match_tier(tier, name) != MATCH_NONE)
            return true;
    return false;
}

uint64_t lookalike_form(const struct source *source, struct slice name, struct slice *pieces) {
    const struct template *tpl = &source->tier->key;
    struct slice key = name;
    struct template other;
    if (!key_copy_split(&key, source->tier->copies, &(uint64_t){0}) ||
        !lookalike_find(tpl, key, &other, pieces))
        return 0;
    const uint64_t form = template_form(&other);
    return form != template_form(tpl) && !name_is_of_other_tier(source, name) ? form : 0;
}

/* The sums of the numbers in a template's literals: those after a lone v, and the others. */
struct versions {
    uint64_t marked, plain;
};

static struct versions versions_of(const struct template *tpl) {
    enum { MOST_DIGITS = 15 };
    struct versions sums = {0};
    for (size_t i = 0; i <= tpl->use_count; i++) {
        const struct slice literal = tpl->literals[i];
        for (struct slice rest = literal; rest.length > 0;) {
            slice_take_run(&rest, isdigit, false);
            const size_t at = literal.length - rest.length;
            const bool is_marked = at > 0 && tolower((unsigned char)literal.data[at - 1]) == 'v' &&
                                   (at == 1 || is_separator(literal.data[at - 2]));
            uint64_t number;
            if (decimal_read(slice_take_digits(&rest, MOST_DIGITS), UINT64_C(1) << 50, &number))
                *(is_marked ? &sums.marked : &sums.plain) += number;
        }
    }
    return sums;
}

/* Adds the template as a plan spells it, less the first `skipped` bytes of its keys. */
static void lookalike_spell(struct buffer *out, const struct template *other, size_t skipped) {
    for (size_t use = 0; use <= other->use_count; use++) {
        const struct slice literal = other->literals[use];
        template_spell_literal(out,
                               slice_from(literal, use == 0 ? MIN(skipped, literal.length) : 0));
        if (use < other->use_count)
            buffer_printf(out, "{%s}", other->placeholders[other->uses[use]].text);
    }
}

/* The live release deletes only its own keys when a row changes, so the new ones would go stale. */
#define NEW_RELEASE_HINT                                                                           \
    "pass --compare-with a Redis that the new release has filled, or set write: {compare: warn}; " \
    "such keys need `preheat follow` until the release is live"

static const char *naming_hint(struct tier_sample *sample, const struct cached_key *cached) {
    const struct tier *tier = sample->source->tier;
    struct arena *arena = &sample->arena;
    struct slice name = cached->stored.key, pieces[TEMPLATE_MAX_NAMES], own_key;
    struct template other = {0};
    key_copy_split(&name, tier->copies, &(uint64_t){0});
    lookalike_find(&tier->key, name, &other, pieces);
    /* The plan has a version, such as v2, that these keys lack, or a higher number than they have.
     */
    const struct versions live = versions_of(&other), planned = versions_of(&tier->key);
    if (planned.marked > live.marked || (live.plain > 0 && planned.plain > live.plain))
        return "the plan's keys look like a new version of these; if so, " NEW_RELEASE_HINT;
    struct value_rule found = recognised(&cached->stored, arena).rule;
    /* Some libraries leave no mark, so the plan's own stays if it fits. */
    if (found.cache.framework == NO_FRAMEWORK && found.format == tier->value.format &&
        cache_names_key(&tier->cache, name, &own_key))
        found.cache = tier->cache;
    cache_names_key(&found.cache, name, &own_key);
    struct names steps = {0};
    const char *cache = settings_cache_text(&found.cache, arena);
    if (!cache_rule_equal(&found.cache, &tier->cache))
        names_add(&steps,
                  cache != NULL ? arena_printf(arena, "set cache: %s", cache) : "remove cache",
                  arena);
    SCOPED(buffer) key = {0}, quoted = {0};
    lookalike_spell(&key, &other, name.length - own_key.length);
    text_add_quoted(&quoted, buffer_slice(&key));
    if (strcmp(buffer_text(&key), tier->key.application_text) != 0)
        names_add(&steps, arena_printf(arena, "set key: %s", buffer_text(&quoted)), arena);
    return arena_printf(
        sample->kept,
        "if the plan is for these keys, %s. If it is for a new release, " NEW_RELEASE_HINT,
        steps.count > 0 ? names_joined(&steps, ", and ", arena) : "change its key");
}

static bool say_the_same(const struct datum *a, const struct datum *b, struct arena *arena) {
    const struct difference found = difference_between(a, b, arena);
    return found.kind == DIFFERENCE_SAME || found.fields[0].cause == CAUSE_SPELLING ||
           (a->kind < DATUM_LIST && a->text.length > 0 && slice_equal(a->text, b->text));
}

/* More than half of the fields must agree, on the side that has more. */
static bool are_alike(const struct datum *a, const struct datum *b, struct arena *arena) {
    enum { MOST_ITEMS = 400 };
    if (a->kind == DATUM_LIST && b->kind == DATUM_LIST)
        return a->count > 0 && b->count > 0 && are_alike(&a->items[0], &b->items[0], arena);
    if (a->kind != DATUM_MAP || b->kind != DATUM_MAP)
        return say_the_same(a, b, arena);
    const size_t in_a = MIN(a->count, MOST_ITEMS), in_b = MIN(b->count, MOST_ITEMS);
    size_t agreeing = 0;
    for (size_t i = 0; i < in_a; i += 2)
        for (size_t j = 0; j < in_b; j += 2)
            agreeing += names_agree(a->items[i].text, b->items[j].text) &&
                        say_the_same(&a->items[i + 1], &b->items[j + 1], arena);
    return agreeing * 2 > MAX(in_a, in_b) / 2;
}

/* Whether a key of another name holds the planned row, in whatever format. */
static bool holds_same_row(const struct source *source, const struct cached_key *cached,
                           struct arena *arena) {
    const struct tier *tier = source->tier;
    const struct stored_value made = stored_value_of_item(tier, &cached->planned->item, arena);
    const struct recognition found = recognised(&cached->stored, arena);
    struct recognition plan, app;
    if (!tier_value_read(tier, &made, false, arena, &plan))
        return false;
    return judge_key(source, cached->stored, &cached->planned->item, EVERY_FIELD_COUNTS, arena)
                   .agreement == AGREES_EXACTLY ||
           (cached->stored.type == tier->value.type &&
            tier_value_read(tier, &cached->stored, true, arena, &app) &&
            are_alike(&app.datum, &plan.datum, arena)) ||
           are_alike(&found.datum, &plan.datum, arena);
}

/* A key of the form that holds most of the tier's rows, with that form's counts in `found`; or
 * NULL. */
static const struct cached_key *find_commonest(struct tier_sample *sample, struct cached_keys keys,
                                               struct comparison *found) {
    const struct source *source = sample->source;
    SCOPED(number_map) read = {0}, alike = {0};
    bool *holds_row = arena_allocate(&sample->arena, keys.count, sizeof *holds_row);
    for (size_t i = 0; i < keys.count; i++) {
        if (keys.at[i].state != CACHED_READ || !keys.at[i].planned->has_value)
            continue;
        ++*number_map_at(&read, keys.at[i].form);
        if ((holds_row[i] = holds_same_row(source, &keys.at[i], &sample->arena)))
            ++*number_map_at(&alike, keys.at[i].form);
    }
    const struct cached_key *shown = NULL;
    for (size_t i = 0; i < keys.count; i++) {
        const uint32_t agreeing = holds_row[i] ? number_map_get(&alike, keys.at[i].form) : 0,
                       total = number_map_get(&read, keys.at[i].form);
        /* One key is enough only where the tier has no more. */
        if (agreeing > found->keys[FINDING_MISNAMED] && agreeing * 2 >= total &&
            (agreeing > 1 || (source->is_counted && source->total == 1))) {
            shown = &keys.at[i];
            found->keys[FINDING_MISNAMED] = agreeing;
            found->keys[FINDING_UNKNOWN] = total - agreeing;
        }
    }
    return shown;
}

/* Keys that an unproved run left under another name say nothing of the application's names.
 * Returns whether the form has any such. */
static bool drop_keys_of_other_runs(struct tier_sample *sample, struct cached_keys keys,
                                    uint64_t form) {
    bool has_dropped = false;
    FOR_EACH (key, keys.at, keys.count) {
        if (key->form == form && key->state == CACHED_READ &&
            record_author(&sample->other_record, key, sample->source, 0, false, &sample->arena) ==
                AUTHOR_OTHER_RUN) {
            key->state = CACHED_ABSENT;
            has_dropped = true;
        }
    }
    return has_dropped;
}

bool judge_lookalikes(struct tier_sample *sample, struct cached_keys keys, struct comparison *found,
                      struct error *err) {
    struct comparison misnamed = {FINDING_MISNAMED, .proof = PROOF_CONTRADICTED};
    const struct cached_key *shown = find_commonest(sample, keys, &misnamed);
    const uint64_t database = sample->sampler->settings.url.database;
    if (shown == NULL)
        return true;
    if (sample->recorded != NULL && sample->purpose != FOR_DATABASE &&
        !record_read_sampled(&sample->other_record, shown->form, sample->sampler, err))
        return false;
    if (drop_keys_of_other_runs(sample, keys, shown->form))
        return judge_lookalikes(sample, keys, found, err);
    *found = misnamed;
    found->key = cached_key_name(shown, sample->kept);
    if (sample->purpose == FOR_DATABASE) {
        found->reason = arena_printf(
            sample->kept, "it is in database %" PRIu64 ", and the Redis URL names another",
            database);
        found->hint = arena_printf(sample->kept,
                                   "if the plan is for these keys, end the Redis URL with /%" PRIu64
                                   ". If it is for a new release, " NEW_RELEASE_HINT,
                                   database);
    } else {
        found->reason =
            arena_printf(sample->kept, "it holds the row that the plan would write to %s",
                         show_quoted(key_masked(shown->planned->item.key, &sample->arena)).text);
        found->hint = naming_hint(sample, shown);
    }
    return true;
}

bool lacks_time_keys(const struct tier_sample *sample) {
    const struct tier *tier = sample->source->tier;
    SCOPED(buffer) value_key = {0};
    struct comparison found = {
        FINDING_MISNAMED, PROOF_CONTRADICTED,
        .hint = "add the tier for those keys that preheat learn or docs/frameworks.md shows; or to "
                "go on all the same, set write: {compare: warn}"};
    uint64_t values = 0;
    for (size_t i = 0; i < sample->sampler->names.count; i++) {
        const struct slice name = page_item(&sample->sampler->names, i).key;
        values += match_tier(tier, name) == MATCH_ONE;
        const struct time_keys *rule = time_keys_of(name, &value_key);
        if (rule != NULL && match_tier(tier, buffer_slice(&value_key)) == MATCH_ONE &&
            !name_is_of_other_tier(sample->source, name) && found.keys[FINDING_MISNAMED]++ == 0) {
            found.key = key_masked(name, sample->kept);
            found.reason = arena_printf(
                sample->kept, "%s needs such a key beside each value, and no tier gives it",
                rule->call);
        }
    }
    /* A few may be of other keys that the template happens to take, such as product:featured. */
    const bool lacks = 2 * found.keys[FINDING_MISNAMED] > values;
    if (lacks)
        *sample->comparison = found;
    return lacks;
}
