#include "compare/key.h"

#include "store/envelope.h"
#include "value/digest.h"

/* One key while it is being judged. */
struct judging {
    const struct source *source;
    const struct value_rule *rule;
    struct arena *arena;
    struct names may_differ;
    struct stored_value held, made;
    struct recognition app, plan; /* those two, as the application would read each */
    struct key_verdict verdict;
};

/* Whether it is what `run` writes for the item, but for a stamp and the order within a hash or a
 * set. Nothing is decoded. */
static bool is_identical(const struct tier *tier, const struct stored_value *held,
                         const struct item *item) {
    if (!stored_is_bytes(held->type))
        return digest_words(held->type, held->words, held->word_count) ==
               digest_value(held->type, item->value, item->words);
    SCOPED(buffer) scratch = {0};
    const struct slice bare = envelope_unwrap(tier, held->bytes, &scratch);
    return bare.data != NULL && slice_equal(bare, item->value);
}

/* Those of write.may_differ, and the columns that are new on every read, as now() is. */
static struct names names_that_may_differ(const struct source *source, struct arena *arena) {
    const struct names *given = &source->tier->write.may_differ;
    const struct columns *columns = &source->statement.description.columns;
    struct names names = {0};
    FOR_EACH (name, given->at, given->count)
        names_add(&names, *name, arena);
    for (size_t i = 0; source->changing_cells != NULL && i < columns->count; i++)
        names_add(&names, source->changing_cells[i] ? columns->at[i].name : NULL, arena);
    return names;
}

/* Writers differ in the spacing and the order of a JSON object or array that a cell holds. */
static void parse_document(struct datum *cell, struct arena *arena) {
    struct datum document;
    if (cell->kind == DATUM_TEXT &&
        (slice_starts(cell->text, LITERAL("{")) || slice_starts(cell->text, LITERAL("["))) &&
        codec_read(&(struct value_rule){FORMAT_JSON}, cell->text, arena, &document))
        *cell = document;
}

static const struct datum *with_documents(struct recognition value, struct arena *arena) {
    struct datum *datum = arena_allocate(arena, 1, sizeof *datum);
    const bool is_hash = value.rule.format == FORMAT_HASH;
    *datum = value.datum;
    if (value.rule.format == FORMAT_COLUMN)
        parse_document(datum, arena);
    else if (is_hash || value.rule.format == FORMAT_LIST)
        for (size_t i = is_hash; i < datum->count; i += is_hash ? 2 : 1)
            parse_document(&datum->items[i], arena);
    return datum;
}

/* Leaves the verdict's `app` NULL unless Redis holds a value of the plan's format. */
static void compare_fields(struct judging *key) {
    if (!tier_value_read(key->source->tier, &key->held, true, key->arena, &key->app) ||
        key->app.rule.cache.framework != key->plan.rule.cache.framework ||
        key->app.rule.format != key->plan.rule.format)
        return;
    key->verdict.app = with_documents(key->app, key->arena);
    key->verdict.difference = difference_apart_from(
        key->verdict.app, with_documents(key->plan, key->arena), &key->may_differ, key->arena);
}

/* `name` is what write.may_differ would call it, and is NULL if it has no name. */
static void note_change(struct judging *key, const char *changed, const char *name) {
    struct names *noted = &key->verdict.changed;
    if (!names_have(noted, changed) &&
        (name == NULL || !difference_names_have(&key->may_differ, slice_of(name))))
        names_add(noted, changed, key->arena);
}

static uint64_t digest_members(const struct stored_value *stored, struct arena *arena) {
    const size_t width = stored->type == STORED_SET ? 1 : 2, count = stored->word_count / width;
    struct slice *members = arena_allocate(arena, count, sizeof *members);
    for (size_t i = 0; i < count; i++)
        members[i] = stored->words[i * width + (stored->type == STORED_ZSET)];
    return digest_words(STORED_SET, members, count);
}

/* For a set, a zset, or a hash whose names are data, that is not as the plan has it. */
static void note_other_members(struct judging *key) {
    const size_t width = key->held.type == STORED_SET ? 1 : 2;
    const char *paired = key->held.type == STORED_ZSET ? key->rule->score : key->rule->column;
    key->verdict.finding = FINDING_CHANGED;
    key->verdict.app_members = key->held.word_count / width;
    key->verdict.plan_members = key->made.word_count / width;
    if (paired != NULL &&
        digest_members(&key->held, key->arena) == digest_members(&key->made, key->arena))
        note_change(key, paired, paired);
    else
        note_change(key, MEMBERS, key->rule->member != NULL ? key->rule->member : key->rule->field);
}

/* A hash has no field for a NULL, and some applications leave NULLs out of any value. So a field
 * that only one side has may be a matter of the row, and not of its shape. */
static bool is_null_apart(const struct judging *key, const struct field_difference *field) {
    if (field->cause == CAUSE_ONLY_PLAN)
        return field->plan->kind == DATUM_NULL;
    if (field->cause != CAUSE_ONLY_APP || key->rule->type != STORED_HASH)
        return false;
    FOR_EACH (column, key->source->encoder.fields, key->source->encoder.field_count)
        if (slice_equal(column->name_in_value.text, slice_of(field->path)) ||
            strcmp(column->name, field->path) == 0)
            return true;
    return false;
}

static void note_other_fields(struct judging *key) {
    struct key_verdict *verdict = &key->verdict;
    verdict->faults =
        arena_allocate(key->arena, verdict->difference.count, sizeof *verdict->faults);
    FOR_EACH (field, verdict->difference.fields, verdict->difference.count)
        if (!is_null_apart(key, field))
            verdict->faults[verdict->fault_count++] = *field;
    if (verdict->fault_count > 0 && verdict->faults[0].kind > DIFFERENCE_CHANGED) {
        verdict->finding =
            verdict->faults[0].kind == DIFFERENCE_WIDER ? FINDING_WIDER : FINDING_INCOMPATIBLE;
        return;
    }
    const struct datum *plan = with_documents(key->plan, key->arena);
    const char *column = key->rule->column != NULL ? key->rule->column : key->rule->member;
    const bool are_lists = verdict->app->kind == DATUM_LIST && plan->kind == DATUM_LIST;
    const char *whole = are_lists ? MEMBERS : column != NULL ? column : "the value";
    verdict->finding = FINDING_CHANGED;
    verdict->app_members = are_lists ? verdict->app->count : 0;
    verdict->plan_members = are_lists ? plan->count : 0;
    if (verdict->app_members != verdict->plan_members)
        note_change(key, MEMBERS, column);
    else
        FOR_EACH (fault, verdict->faults, verdict->fault_count)
            note_change(key, fault->field[0] != '\0' ? fault->field : whole, column);
}

static struct shown show_format(const struct recognition *value) {
    const struct value_rule *rule = &value->rule;
    const char *name = rule->format == FORMAT_COLUMN ? "plain text" : format_names[rule->format];
    return rule->cache.framework == NO_FRAMEWORK
               ? show("%s", name)
               : show("%s for %s", name, framework_names[rule->cache.framework]);
}

/* Any bytes read as a column, also a pickle. */
static bool is_other_cell(const struct judging *key, const struct recognition *found) {
    if (key->rule->format != FORMAT_COLUMN || key->rule->command.count > 0)
        return false;
    const struct recognition cell = recognised(&key->made, key->arena);
    return cell.rule.format != found->rule.format && !cell.is_opaque;
}

/* A set's or a zset's member is found by its bytes, so other bytes are another member. */
static bool is_found_by_bytes(enum stored_type type) {
    return type == STORED_SET || type == STORED_ZSET;
}

static void explain_disagreement(struct judging *key, bool has_plan) {
    const struct tier *tier = key->source->tier;
    struct key_verdict *verdict = &key->verdict;
    const struct recognition found = recognised(&key->held, key->arena);
    const char *held_type = stored_type_name(key->held.type),
               *type = stored_type_name(key->rule->type);

    if (key->held.type != key->rule->type)
        verdict->reason =
            strcmp(held_type, type) == 0
                ? arena_printf(key->arena, "it is a plain hash in Redis, and one of %s in the plan",
                               framework_names[key->rule->cache.framework])
                : arena_printf(key->arena, "it is a %s in Redis and a %s in the plan", held_type,
                               type);
    else if (is_found_by_bytes(key->held.type) ||
             (key->rule->field != NULL && verdict->app != NULL))
        note_other_members(key);
    else if (!has_plan)
        verdict->finding = FINDING_UNKNOWN;
    else if (verdict->app != NULL && !is_other_cell(key, &found))
        note_other_fields(key);
    else if (tier->logical_expiry.enabled && found.rule.format == FORMAT_JSON)
        verdict->reason = "it lacks the envelope of logical_expiry";
    else
        verdict->reason =
            arena_printf(key->arena, "it is %s in Redis and %s in the plan",
                         found.is_opaque ? "of no known format" : show_format(&found).text,
                         show_format(&key->plan).text);
    if (found.is_null_marker || stored_is_marker(tier, &key->held) ||
        (verdict->app != NULL && verdict->reason == NULL && datum_is_null_marker(verdict->app) &&
         !datum_is_null_marker(&key->plan.datum)))
        verdict->finding = FINDING_NONE;
    /* A value with no fields is `changed` even if its one column may differ. */
    if (verdict->finding == FINDING_CHANGED && verdict->changed.count == 0 &&
        key->may_differ.count > 0 && (key->rule->column != NULL || key->rule->member != NULL))
        verdict->agreement = AGREES_WHEN_READ;
}

struct key_verdict judge_key(const struct source *source, struct stored_value held,
                             const struct item *item, enum strictness strictness,
                             struct arena *arena) {
    const struct tier *tier = source->tier;
    if (item->kind == ITEM_MISSING)
        return (struct key_verdict){.agreement = stored_is_marker(tier, &held) ? AGREES_EXACTLY
                                                 : stored_says_no_row(tier, &held, arena)
                                                     ? AGREES_WHEN_READ
                                                     : DISAGREES};
    /* ASP.NET's value is one field of its hash. */
    if (tier->value.type == STORED_DATA_FIELD && held.type == STORED_HASH &&
        stored_bytes(&held).data != NULL)
        held = (struct stored_value){held.key, STORED_DATA_FIELD, .bytes = stored_bytes(&held)};
    if (held.type == tier->value.type && is_identical(tier, &held, item))
        return (struct key_verdict){AGREES_EXACTLY, .finding = FINDING_SAME};

    struct judging key = {source,
                          &tier->value,
                          arena,
                          .held = held,
                          .made = stored_value_of_item(tier, item, arena),
                          .verdict.finding = FINDING_INCOMPATIBLE};
    if (strictness == SOME_MAY_DIFFER)
        key.may_differ = names_that_may_differ(source, arena);
    const bool has_plan = tier_value_read(tier, &key.made, false, arena, &key.plan);
    if (has_plan && held.type == tier->value.type && !is_found_by_bytes(held.type))
        compare_fields(&key);
    if (key.verdict.app != NULL && key.verdict.difference.kind == DIFFERENCE_SAME)
        return (struct key_verdict){AGREES_WHEN_READ, FINDING_SAME, .app = key.verdict.app};
    explain_disagreement(&key, has_plan);
    return key.verdict;
}
