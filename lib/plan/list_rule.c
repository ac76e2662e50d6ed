/* The parts of hot_keys that have a syntax of their own: `pattern` and `each`. */
#include "plan/validate.h"

enum { MOST_COMBINATIONS = 1000 };

static bool take_kind(const char **name, enum capture_kind *kind, const struct template *key,
                      struct arena *arena, struct error *err) {
    const char *colon = strrchr(*name, ':');
    *kind = CAPTURE_WORD;
    if (colon == NULL || template_has_name(key, *name)) /* a column's name may hold a colon */
        return true;
    const struct slice word = slice_trim(slice_of(colon + 1));
    if (!slice_is_among(word, "digits rest"))
        return failure(err, ERROR_PLAN, "{%s} has an unknown kind; the kinds are digits and rest",
                       *name);
    *kind = slice_equal_any_case(word, "rest") ? CAPTURE_REST : CAPTURE_DIGITS;
    *name = arena_slice(arena, slice_trim((struct slice){*name, (size_t)(colon - *name)})).data;
    return true;
}

bool pattern_shape_parse(struct template *shape, enum capture_kind *kinds, const char *text,
                         const struct tier *tier, struct arena *arena, struct error *err) {
    const struct template *key = &tier->key;
    if (!template_parse(shape, text, arena, err))
        return false;
    if (shape->has_filters)
        return failure(err, ERROR_PLAN, "a placeholder takes no filter here");
    for (size_t i = 0; i < shape->name_count; i++)
        if (!take_kind(&shape->names[i], &kinds[i], key, arena, err))
            return false;
    for (size_t i = 0; i < shape->use_count; i++) {
        if (template_find_name(shape, slice_of(shape->names[shape->uses[i]])) != i)
            return failure(err, ERROR_PLAN, "a placeholder stands twice");
        if (i > 0 && shape->literals[i].length == 0)
            return failure(err, ERROR_PLAN, "two placeholders need some text between them");
    }
    for (size_t i = 0; i < key->name_count; i++)
        if (node_get(tier->hot_keys.each, key->names[i]) == NULL &&
            !template_has_name(shape, key->names[i]))
            return failure(err, ERROR_PLAN, "it lacks {%s}, which the key %s needs", key->names[i],
                           key->text);
    return true;
}

static bool read_values(const struct plan_node *list, struct names *values, struct arena *arena,
                        struct error *err) {
    if (list->kind != NODE_LIST || list->count == 0)
        return failure(err, ERROR_PLAN, "expected a list of one or more values, as in [en, de]");

    for (size_t i = 0; i < MIN(list->count, MOST_COMBINATIONS + 1); i++) {
        const char *text = list->children[i]->kind == NODE_SCALAR ? list->children[i]->text : "";
        const char *unset;
        if (!expand_variables(&text, &unset, arena, err))
            return false;
        if (text[0] == '\0')
            return failure(err, ERROR_PLAN, "item %zu is empty, or is no single value", i + 1);
        if (names_have(values, text))
            return failure(err, ERROR_PLAN, "%s stands twice", in_quotes(text).text);
        names_add(values, text, arena);
    }
    return true;
}

void check_each(const struct reader *reader, struct tier *tier) {
    struct hot_keys *rule = &tier->hot_keys;
    struct arena *arena = &reader->plan->arena;
    SCOPED(buffer) text = {0};
    for (size_t i = 0; i < rule->each->count; i += 2) {
        const struct plan_node *name = rule->each->children[i];
        const size_t index = template_find_name(&tier->key, slice_of(name->text));
        struct error err;
        if (index == tier->key.name_count) {
            complain(reader, name, "hot_keys.each: %s is no placeholder of %s",
                     in_quotes(name->text).text, tier->key.text);
            return;
        }
        struct names *values = &rule->each_values[index];
        if (!read_values(rule->each->children[i + 1], values, arena, &err)) {
            complain_of(reader, name, show("hot_keys.each.%s", name->text).text, &err);
            return;
        }
        if (each_combinations(tier) > MOST_COMBINATIONS) {
            complain(reader, name, "hot_keys.each gives more than %s combinations",
                     show_count(MOST_COMBINATIONS).text);
            return;
        }
        buffer_add(&text, slice_of(name->text));
        for (size_t j = 0; j < values->count; j++)
            text_add_quoted(&text, slice_of(values->at[j]));
    }
    rule->each_text = arena_printf(arena, "%s", buffer_text(&text));
    if (listed_names(tier, (size_t[TEMPLATE_MAX_NAMES]){0}) == 0)
        complain(reader, rule->each,
                 "hot_keys.each leaves no placeholder for the list; write its values as the list");
}
