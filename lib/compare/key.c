#include "compare/key.h"

#include "store/envelope.h"
#include "value/digest.h"

static uint64_t digest_collection(const struct stored_value *stored, struct arena *arena) {
    struct slice *words = arena_allocate(arena, stored->word_count, sizeof *words);
    for (size_t i = 0; i < stored->word_count; i++) /* ZADD takes the score before the member */
        words[i] = stored->words[stored->type == STORED_ZSET ? i ^ 1 : i];
    return digest_words(stored->type, words, stored->word_count);
}

uint64_t stored_digest(const struct stored_value *stored, struct arena *arena) {
    const struct slice bytes = stored_bytes(stored);
    return bytes.data != NULL ? digest_value(STORED_STRING, bytes, 0)
                              : digest_collection(stored, arena);
}

/* Whether it is what `run` writes for the value, but for a stamp and the order within a hash or a
 * set. Nothing is decoded. */
static bool is_identical(const struct tier *tier, const struct stored_value *held,
                         struct slice value, uint32_t words, struct arena *arena) {
    if (!stored_is_bytes(held->type))
        return digest_collection(held, arena) == digest_value(held->type, value, words);
    SCOPED(buffer) scratch = {0};
    const struct slice bare = envelope_unwrap(tier, held->bytes, &scratch);
    return bare.data != NULL && slice_equal(bare, value);
}

/* So other bytes are another member, whatever they decode to. */
static bool is_found_by_bytes(enum stored_type type) {
    return type == STORED_SET || type == STORED_ZSET;
}

/* A key's two values, as the application would read each. */
struct both_values {
    struct tier_value app, plan;
    bool has_plan;      /* the plan's value can be read */
    bool is_one_format; /* and so can the one in Redis, in the same way */
};

static const struct both_values *read_both(const struct tier *tier, const struct stored_value *held,
                                           const struct stored_value *made, struct arena *arena) {
    struct both_values *both = arena_allocate(arena, 1, sizeof *both);
    both->has_plan = tier_value_read(tier, made, false, arena, &both->plan);
    both->is_one_format = both->has_plan && tier_value_read(tier, held, true, arena, &both->app) &&
                          both->app.framework == both->plan.framework &&
                          both->app.format == both->plan.format;
    tier_value_parse_documents(&both->app, arena);
    tier_value_parse_documents(&both->plan, arena);
    return both;
}

bool held_says_no_row(const struct tier *tier, struct slice key, const reply *answer,
                      struct arena *scratch) {
    const struct stored_value held = stored_value_of_reply(tier->value.type, key, answer, scratch);
    struct tier_value value;
    if (tier_value_read(tier, &held, true, scratch, &value) &&
        (datum_is_null_marker(&value.datum) ||
         (tier->value.rows == ROWS_MANY && datum_first_row(&value.datum) == NULL)))
        return true;
    return recognised(&held, scratch).is_null_marker; /* which need not be in the values' format */
}

enum agreement held_judge(const struct tier *tier, const struct item *item, const reply *answer,
                          struct arena *scratch, struct difference *found) {
    const struct stored_value held =
        stored_value_of_reply(tier->value.type, item->key, answer, scratch);
    found->count = 0;
    if (reply_is_error(answer))
        return DISAGREES;
    if (item->kind == ITEM_MISSING)
        return stored_is_marker(tier, &held)                        ? AGREES_EXACTLY
               : held_says_no_row(tier, item->key, answer, scratch) ? AGREES_WHEN_READ
                                                                    : DISAGREES;
    if (is_identical(tier, &held, item->value, item->words, scratch))
        return AGREES_EXACTLY;
    const struct stored_value made = stored_value_of_item(tier, item, scratch);
    const struct both_values *both = read_both(tier, &held, &made, scratch);
    if (is_found_by_bytes(held.type) || !both->is_one_format)
        return DISAGREES;
    *found = difference_between(&both->app.datum, &both->plan.datum, scratch);
    return found->kind == DIFFERENCE_SAME ? AGREES_WHEN_READ : DISAGREES;
}

static struct stored_value stored_of(const struct tier *tier, const struct excerpt_key *planned,
                                     struct arena *arena) {
    return stored_value_of_item(
        tier, &(struct item){.key = planned->key, .value = planned->value, .words = planned->words},
        arena);
}

static struct shown show_format(enum framework_id framework, enum value_format format) {
    const char *name = format == FORMAT_COLUMN ? "plain text" : format_names[format];
    return framework == NO_FRAMEWORK ? show("%s", name)
                                     : show("%s for %s", name, framework_names[framework]);
}

static const char *other_format(const struct recognition *app, const struct tier_value *plan,
                                struct arena *arena) {
    return arena_printf(arena, "it is %s in Redis and %s in the plan",
                        app->is_opaque
                            ? "of no known format"
                            : show_format(app->rule.cache.framework, app->rule.format).text,
                        show_format(plan->framework, plan->format).text);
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
    FOR_EACH (field, difference->fields, difference->count) {
        if (is_null_apart(source->tier, field, &source->encoder))
            continue;
        worst = MAX(worst, field->kind);
        difference->fields[kept++] = *field;
    }
    difference->count = kept;
    return (const enum finding[]){FINDING_SAME, FINDING_CHANGED, FINDING_WIDER,
                                  FINDING_INCOMPATIBLE}[worst];
}

/* Those of write.may_differ, and the columns that are new on every read, as now() is. */
static struct names names_that_may_differ(const struct source *source, struct arena *arena) {
    const struct names *given = &source->tier->write.may_differ;
    const struct columns *columns = &source->statement.description.columns;
    if (source->changing_cells == NULL)
        return *given;
    struct names names = names_with_room(given->count + columns->count, arena);
    for (size_t i = 0; i < given->count; i++)
        names.at[names.count++] = given->at[i];
    for (size_t i = 0; i < columns->count; i++)
        if (source->changing_cells[i])
            names.at[names.count++] = columns->at[i].name;
    return names;
}

/* One key while compare_key judges it. */
struct judging {
    const struct source *source;
    struct arena *arena;
    struct names may_differ;
    struct stored_value held, made;
    struct recognition found; /* of `held` */
    struct key_verdict verdict;
};

/* `name` is what write.may_differ would call it, and is NULL if it has no name. */
static void note_change(struct judging *key, const char *changed, const char *name) {
    if (!verdict_has_changed(&key->verdict, changed) &&
        (name == NULL || !difference_names_have(&key->may_differ, slice_of(name))))
        key->verdict.changed[key->verdict.changed_count++] = changed;
}

static uint64_t digest_members(const struct stored_value *stored, struct arena *arena) {
    const size_t width = stored->type == STORED_SET ? 1 : 2, count = stored->word_count / width;
    struct slice *members = arena_allocate(arena, count, sizeof *members);
    for (size_t i = 0; i < count; i++)
        members[i] = stored->words[i * width];
    return digest_words(STORED_SET, members, count);
}

/* For a set, a zset, or a hash whose names are data, that is not as the plan has it. */
static void note_other_members(struct judging *key) {
    const struct value_rule *rule = &key->source->tier->value;
    const size_t width = key->held.type == STORED_SET ? 1 : 2;
    const char *paired = key->held.type == STORED_ZSET ? rule->score : rule->column;
    key->verdict.finding = FINDING_CHANGED;
    key->verdict.difference.count = 0;
    key->verdict.app_members = key->held.word_count / width;
    key->verdict.plan_members = key->made.word_count / width;
    if (paired != NULL &&
        digest_members(&key->held, key->arena) == digest_members(&key->made, key->arena))
        note_change(key, paired, paired);
    else
        note_change(key, MEMBERS, rule->member != NULL ? rule->member : rule->field);
}

static void note_other_data(struct judging *key, const struct datum *app,
                            const struct datum *plan) {
    const struct value_rule *rule = &key->source->tier->value;
    const char *column = rule->column != NULL ? rule->column : rule->member;
    const bool are_lists = app->kind == DATUM_LIST && plan->kind == DATUM_LIST;
    const char *whole = are_lists ? MEMBERS : column != NULL ? column : "the value";
    key->verdict.app_members = are_lists ? app->count : 0;
    key->verdict.plan_members = are_lists ? plan->count : 0;
    if (are_lists && app->count != plan->count)
        note_change(key, MEMBERS, column);
    else
        FOR_EACH (it, key->verdict.difference.fields, key->verdict.difference.count)
            note_change(key, it->field[0] != '\0' ? it->field : whole, column);
}

/* Libraries leave a short value as it is, so only a longer one shows that they do not compress. */
static bool is_too_short_to_compress(struct slice bytes, enum compression kind) {
    enum { LONGEST_LEFT = 15, LONGEST_LEFT_BY_LZ4 = 100 };
    return bytes.length <= (kind == COMPRESS_LZ4 ? LONGEST_LEFT_BY_LZ4 : LONGEST_LEFT);
}

/* Two values that decode alike may still not be alike to the application. */
static void compare_wrapping(struct judging *key, const struct tier_value *plan) {
    struct key_verdict *verdict = &key->verdict;
    const enum compression in_redis = key->found.rule.compress,
                           in_plan = recognised(&key->made, key->arena).rule.compress;
    const bool says_nothing =
        in_redis == COMPRESS_NONE && is_too_short_to_compress(key->held.bytes, in_plan);
    const bool is_read_anyway = frameworks[plan->framework]->always_reads & ONE_OF(in_plan);
    verdict->has_planned_compression = in_redis == in_plan && !says_nothing;
    if (in_redis != in_plan && !says_nothing && !is_read_anyway)
        verdict->other_compression =
            arena_printf(key->arena, "its compression is %s in Redis and %s in the plan",
                         compression_names[in_redis], compression_names[in_plan]);
    const struct misreading misreading = value_misreading(
        plan->framework, plan->format, key->held.bytes, key->made.bytes, key->arena);
    verdict->reason = misreading.reason;
    verdict->hint = misreading.hint;
    if (verdict->reason != NULL)
        verdict->finding = FINDING_INCOMPATIBLE;
}

/* Any bytes read as a column, also a pickle. */
static bool is_other_cell(struct judging *key) {
    const struct value_rule *rule = &key->source->tier->value;
    if (rule->format != FORMAT_COLUMN || rule->command.count > 0)
        return false;
    const struct recognition cell = recognised(&key->made, key->arena);
    return cell.rule.format != key->found.rule.format && !cell.is_opaque;
}

static void compare_decoded(struct judging *key) {
    const struct tier *tier = key->source->tier;
    const struct both_values *both = read_both(tier, &key->held, &key->made, key->arena);
    const struct datum *app = &both->app.datum, *plan = &both->plan.datum;
    struct key_verdict *verdict = &key->verdict;
    if (!both->has_plan) {
        verdict->finding = FINDING_UNKNOWN;
    } else if (!both->is_one_format || is_other_cell(key)) {
        verdict->reason = tier->logical_expiry.enabled && key->found.rule.format == FORMAT_JSON
                              ? "it lacks the envelope of logical_expiry"
                              : other_format(&key->found, &both->plan, key->arena);
    } else if (datum_is_null_marker(app) && !datum_is_null_marker(plan)) {
        verdict->finding = FINDING_NONE;
    } else {
        verdict->app = app;
        verdict->difference = difference_apart_from(app, plan, &key->may_differ, key->arena);
        verdict->finding = finding_of(key->source, &verdict->difference);
        if (tier->value.field != NULL && verdict->finding != FINDING_SAME)
            note_other_members(key);
        else if (verdict->finding == FINDING_CHANGED)
            note_other_data(key, app, plan);
        if (stored_is_bytes(key->held.type))
            compare_wrapping(key, &both->plan);
    }
}

struct key_verdict compare_key(const struct source *source, const struct cached_key *cached,
                               const struct excerpt_key *planned, struct arena *arena) {
    const struct tier *tier = source->tier;
    const char *type_name = stored_type_name(tier->value.type);
    struct judging key = {source,
                          arena,
                          names_that_may_differ(source, arena),
                          cached->stored,
                          stored_of(tier, planned, arena),
                          .verdict = {cached, .finding = FINDING_INCOMPATIBLE}};
    struct stored_value *held = &key.held;
    /* ASP.NET's value is one field of its hash. */
    if (tier->value.type == STORED_DATA_FIELD && held->type == STORED_HASH &&
        stored_bytes(held).data != NULL)
        *held = (struct stored_value){held->key, STORED_DATA_FIELD, .bytes = stored_bytes(held)};
    const bool has_type = strcmp(stored_type_name(held->type), type_name) == 0;
    if (cached->state == CACHED_OTHER_TYPE)
        return (struct key_verdict){cached, FINDING_INCOMPATIBLE,
                                    .reason =
                                        arena_printf(arena, "it is not a %s in Redis", type_name)};
    if (cached->state != CACHED_READ && has_type)
        return (struct key_verdict){cached, .finding = FINDING_UNKNOWN};
    if (held->type == tier->value.type &&
        is_identical(tier, held, planned->value, planned->words, arena)) {
        struct tier_value *app = arena_allocate(arena, 1, sizeof *app);
        return (struct key_verdict){
            cached, FINDING_SAME, .is_identical = true,
            .app = tier_value_read(tier, held, true, arena, app) ? &app->datum : NULL};
    }
    if (cached->state == CACHED_READ)
        key.found = recognised(held, arena);
    if (key.found.is_null_marker || stored_is_marker(tier, held))
        key.verdict.finding = FINDING_NONE;
    else if (!has_type)
        key.verdict.reason = arena_printf(arena, "it is a %s in Redis and a %s in the plan",
                                          stored_type_name(held->type), type_name);
    else if (held->type != tier->value.type)
        key.verdict.reason = "it is a plain hash in Redis, and ASP.NET's in the plan";
    else
        (is_found_by_bytes(held->type) ? note_other_members : compare_decoded)(&key);
    return key.verdict;
}

bool differs_as_allowed(const struct source *source, const struct item *item, const reply *answer,
                        struct arena *arena) {
    const struct value_rule *rule = &source->tier->value;
    if (names_that_may_differ(source, arena).count == 0)
        return false;
    const struct cached_key held = {stored_value_of_reply(rule->type, item->key, answer, arena),
                                    .state = CACHED_READ};
    const struct excerpt_key planned = {item->key, .value = item->value, .words = item->words};
    const struct key_verdict verdict = compare_key(source, &held, &planned, arena);
    /* A value with no fields stays `changed`, but an allowed change is not named. */
    const bool has_fields = rule->column == NULL && rule->member == NULL;
    return verdict.finding == FINDING_SAME ||
           (!has_fields && verdict.finding == FINDING_CHANGED && verdict.changed_count == 0);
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
            agreeing += difference_is_same_name(a->items[i].text, b->items[j].text) &&
                        say_the_same(&a->items[i + 1], &b->items[j + 1], arena);
    return agreeing * 2 > MAX(in_a, in_b) / 2;
}

bool holds_same_row(const struct tier *tier, const struct cached_key *cached, struct arena *arena) {
    const struct stored_value made = stored_of(tier, cached->planned, arena);
    struct tier_value plan, app;
    if (!tier_value_read(tier, &made, false, arena, &plan))
        return false;
    if (cached->stored.type == tier->value.type &&
        (is_identical(tier, &cached->stored, cached->planned->value, cached->planned->words,
                      arena) ||
         (tier_value_read(tier, &cached->stored, true, arena, &app) &&
          are_alike(&app.datum, &plan.datum, arena))))
        return true;
    const struct recognition found = recognised(&cached->stored, arena);
    return are_alike(&found.datum, &plan.datum, arena);
}
