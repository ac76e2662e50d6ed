#include "infer/compare_key.h"

#include "infer/tier_value.h"
#include "store/envelope.h"
#include "value/digest.h"

#include <ctype.h>

static struct stored_value stored_of(const struct tier *tier, const struct excerpt_key *planned,
                                     struct arena *arena) {
    return stored_value_of_item(
        tier, &(struct item){.key = planned->key, .value = planned->value, .words = planned->words},
        arena);
}

/* ASP.NET's value is one field of its hash. */
static struct stored_value held_in(const struct tier *tier, const struct stored_value *stored) {
    if (tier->value.type != STORED_DATA_FIELD || stored->type != STORED_HASH ||
        stored_bytes(stored).data == NULL)
        return *stored;
    return (struct stored_value){stored->key, STORED_DATA_FIELD, .bytes = stored_bytes(stored)};
}

static bool is_identical(const struct tier *tier, const struct stored_value *held,
                         const struct excerpt_key *planned, struct arena *arena) {
    if (stored_is_bytes(held->type)) {
        struct buffer scratch = {0};
        const struct slice bare = envelope_unwrap(tier, held->bytes, &scratch);
        const bool is_equal = bare.data != NULL && slice_equal(bare, planned->value);
        buffer_free(&scratch);
        return is_equal;
    }
    struct slice *words = arena_allocate(arena, held->word_count, sizeof *words);
    for (size_t i = 0; i < held->word_count; i++) /* ZADD takes the score before the member */
        words[i] = held->words[held->type == STORED_ZSET ? i ^ 1 : i];
    return digest_words(held->type, words, held->word_count) ==
           digest_value(held->type, planned->value, planned->words);
}

static struct shown show_format(enum framework_id framework, enum value_format format) {
    const char *name = format == FORMAT_COLUMN ? "plain text" : format_names[format];
    return framework == FRAMEWORK_NONE ? show("%s", name)
                                       : show("%s for %s", name, framework_names[framework]);
}

static const char *other_format(const struct recognition *app, struct shown planned,
                                struct arena *arena) {
    return arena_printf(arena, "it is %s in Redis and %s in the plan",
                        app->is_opaque
                            ? "of no known format"
                            : show_format(app->rule.cache.framework, app->rule.format).text,
                        planned.text);
}

/* A hash has no field for a NULL, and some applications leave NULLs out of any value. So a field
 * that only one side has may be a matter of the row, and not of its shape. */
static bool is_null_apart(const struct tier *tier, const struct field_difference *field,
                          const struct encoder *encoder) {
    if (field->cause == CAUSE_ONLY_PLAN)
        return field->plan->kind == DATUM_NULL;
    if (field->cause != CAUSE_ONLY_APP || tier->value.type != STORED_HASH)
        return false;
    for (size_t i = 0; i < encoder->field_count; i++)
        if (slice_equal(encoder->fields[i].name_in_value.text, slice_of(field->path)) ||
            strcmp(encoder->fields[i].name, field->path) == 0)
            return true;
    return false;
}

static enum finding finding_of(const struct source *source, struct difference *difference) {
    enum difference_kind worst = MIN(difference->kind, DIFFERENCE_CHANGED);
    size_t kept = 0;
    for (size_t i = 0; i < difference->count; i++) {
        if (is_null_apart(source->tier, &difference->fields[i], &source->encoder))
            continue;
        worst = MAX(worst, difference->fields[i].kind);
        difference->fields[kept++] = difference->fields[i];
    }
    difference->count = kept;
    return (const enum finding[]){FINDING_SAME, FINDING_CHANGED, FINDING_WIDER,
                                  FINDING_INCOMPATIBLE}[worst];
}

static void compare_decoded(const struct source *source, const struct stored_value *held,
                            const struct recognition *found, const struct stored_value *made,
                            struct arena *arena, struct key_verdict *verdict) {
    const struct tier *tier = source->tier;
    struct tier_value *app = arena_allocate(arena, 2, sizeof *app), *plan = app + 1;
    if (!tier_value_read(tier, made, false, arena, plan)) {
        verdict->finding = FINDING_UNKNOWN;
        return;
    }
    bool is_readable = tier_value_read(tier, held, true, arena, app) &&
                       app->framework == plan->framework && app->format == plan->format;
    if (is_readable && tier->value.format == FORMAT_COLUMN && tier->value.command.count == 0) {
        struct recognition cell; /* any bytes read as a column, also a pickle */
        recognise(made, arena, &cell);
        is_readable = cell.rule.format == found->rule.format || cell.is_opaque;
    }
    if (!is_readable) {
        verdict->reason =
            tier->logical_expiry.enabled && found->rule.format == FORMAT_JSON
                ? "it lacks the envelope of logical_expiry"
                : other_format(found, show_format(plan->framework, plan->format), arena);
        return;
    }
    if (datum_is_null_marker(&app->datum) && !datum_is_null_marker(&plan->datum)) {
        verdict->finding = FINDING_NONE;
        return;
    }
    tier_value_parse_documents(app, arena);
    tier_value_parse_documents(plan, arena);
    verdict->app = &app->datum;
    verdict->difference = difference_between(&app->datum, &plan->datum, arena);
    verdict->finding = finding_of(source, &verdict->difference);
    if (tier->value.field != NULL) /* such a hash's names are data too */
        verdict->finding = MIN(verdict->finding, FINDING_CHANGED);
}

struct key_verdict compare_key(const struct source *source, const struct specimen *specimen,
                               const struct excerpt_key *planned, struct arena *arena) {
    const struct tier *tier = source->tier;
    const char *type_name = stored_type_name(tier->value.type);
    struct key_verdict verdict = {specimen, .finding = FINDING_INCOMPATIBLE};
    const struct stored_value held = held_in(tier, &specimen->stored);
    const bool has_type = strcmp(stored_type_name(held.type), type_name) == 0;
    if (specimen->state == SPECIMEN_OTHER_TYPE) {
        verdict.reason = arena_printf(arena, "it is not a %s in Redis", type_name);
        return verdict;
    }
    if (specimen->state != SPECIMEN_READ && has_type)
        return (struct key_verdict){specimen, .finding = FINDING_UNKNOWN};
    if (held.type == tier->value.type && is_identical(tier, &held, planned, arena)) {
        struct tier_value *app = arena_allocate(arena, 1, sizeof *app);
        return (struct key_verdict){
            specimen, FINDING_SAME, .is_identical = true,
            .app = tier_value_read(tier, &held, true, arena, app) ? &app->datum : NULL};
    }
    struct recognition found = {0};
    if (specimen->state == SPECIMEN_READ)
        recognise(&held, arena, &found);
    if (found.is_null_marker || stored_is_marker(tier, &held)) {
        verdict.finding = FINDING_NONE;
    } else if (!has_type) {
        verdict.reason = arena_printf(arena, "it is a %s in Redis and a %s in the plan",
                                      stored_type_name(held.type), type_name);
    } else if (held.type != tier->value.type) {
        verdict.reason = "it is a plain hash in Redis, and ASP.NET's in the plan";
    } else if (held.type == STORED_SET || held.type == STORED_ZSET) {
        verdict.finding = FINDING_CHANGED;
    } else {
        const struct stored_value made = stored_of(tier, planned, arena);
        compare_decoded(source, &held, &found, &made, arena, &verdict);
    }
    return verdict;
}

bool has_planned_form(const struct source *source, const struct specimen *specimen,
                      struct arena *arena) {
    const struct tier *tier = source->tier;
    const struct value_rule *rule = &tier->value;
    const struct stored_value held = held_in(tier, &specimen->stored);
    struct tier_value app;
    if (specimen->state != SPECIMEN_READ)
        return specimen->state != SPECIMEN_OTHER_TYPE;
    if (stored_is_marker(tier, &held))
        return true;
    if (held.type != rule->type || !tier_value_read(tier, &held, true, arena, &app))
        return false;
    const struct datum *row =
        app.datum.kind == DATUM_LIST && app.datum.count > 0 ? app.datum.items : &app.datum;
    if (row->kind != DATUM_MAP || rule->column != NULL || rule->member != NULL ||
        rule->field != NULL || rule->command.count > 0)
        return true;
    size_t known = 0;
    for (size_t i = 0; i < source->encoder.field_count; i++)
        known += datum_get(row, source->encoder.fields[i].name_in_value.text) != NULL;
    return known == row->count / 2 &&
           (rule->type == STORED_HASH || known == source->encoder.field_count);
}

/* unit_price, unitPrice and UnitPrice are one name. */
static bool are_namesakes(struct slice a, struct slice b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        i += i < a.length && a.data[i] == '_';
        j += j < b.length && b.data[j] == '_';
        if (i >= a.length || j >= b.length)
            return i >= a.length && j >= b.length;
        if (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j]))
            return false;
    }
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
            agreeing += are_namesakes(a->items[i].text, b->items[j].text) &&
                        say_the_same(&a->items[i + 1], &b->items[j + 1], arena);
    return agreeing * 2 > MAX(in_a, in_b) / 2;
}

bool holds_same_row(const struct tier *tier, const struct specimen *specimen, struct arena *arena) {
    const struct stored_value made = stored_of(tier, specimen->planned, arena);
    struct tier_value plan, app;
    struct recognition found;
    if (!tier_value_read(tier, &made, false, arena, &plan))
        return false;
    if (specimen->stored.type == tier->value.type &&
        (is_identical(tier, &specimen->stored, specimen->planned, arena) ||
         (tier_value_read(tier, &specimen->stored, true, arena, &app) &&
          are_alike(&app.datum, &plan.datum, arena))))
        return true;
    recognise(&specimen->stored, arena, &found);
    return are_alike(&found.datum, &plan.datum, arena);
}
