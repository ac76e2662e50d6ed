#include "follow/stray_name.h"

#include "source/keyed_lookup.h"

struct reading {
    struct stray_name *name;
    const struct source *source;
    bool ids_have_colons;
};

static bool is_text_with_colon(const struct source *source, size_t name, struct slice text) {
    return source_key_column(source, name)->type == TYPE_TEXT && text.length > 0 &&
           memchr(text.data, ':', text.length) != NULL;
}

static bool accept_reading(void *context, const struct slice *pieces) {
    const struct reading *reading = context;
    struct stray_name *name = reading->name;
    const struct template *tpl = &reading->source->tier->key;
    const enum recovery recovery = key_recover_cells(tpl, pieces, name->cells, &name->recovered);
    if (recovery == RECOVERY_MISSPELT)
        return false;
    for (size_t i = 0; recovery == RECOVERED && i < tpl->name_count; i++)
        if (!is_spelled_as_a_row(source_key_column(reading->source, i)->type, name->cells[i],
                                 &name->spelled))
            return false;
    bool is_doubtful = false;
    for (size_t i = 0; !reading->ids_have_colons && i < tpl->placeholder_count; i++)
        is_doubtful |= is_text_with_colon(reading->source, tpl->placeholders[i].name, pieces[i]);
    if (recovery == RECOVERY_HASHED && is_doubtful)
        return false;
    name->fit = recovery == RECOVERY_HASHED ? FIT_OPAQUE : is_doubtful ? FIT_DOUBTFUL : FIT_EXACT;
    return true;
}

enum stray_fit stray_name_read(struct stray_name *name, const struct source *source,
                               struct slice key, bool ids_have_colons) {
    const struct template *tpl = &source->tier->key;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    name->key = key;
    name->fit = FIT_NONE;
    if (template_find(tpl, key, accept_reading, &(struct reading){name, source, ids_have_colons}) &&
        name->fit == FIT_EXACT && (tpl->lowers || template_match(tpl, key, pieces) != MATCH_ONE))
        name->fit = FIT_LOOSE;
    return name->fit;
}

void stray_name_free(struct stray_name *name) {
    buffer_free(&name->recovered);
    buffer_free(&name->spelled);
}

bool stray_row_has_colon(const struct source *source, const struct slice *cells) {
    for (size_t i = 0; i < source->tier->key.name_count; i++)
        if (is_text_with_colon(source, i, cells[source->key_cells[i]]))
            return true;
    return false;
}

bool stray_name_is_reserved(const struct plan *plan, struct slice name) {
    struct slice pieces[TEMPLATE_MAX_NAMES];
    for (size_t i = 0; i < plan->tiers.count; i++) {
        const struct template *lock = &plan->tiers.at[i].write.rebuild_lock.key;
        if (lock->text != NULL && template_match(lock, name, pieces) != MATCH_NONE)
            return true;
    }
    for (size_t i = 0; i < plan->blooms.count; i++)
        if (slice_equal(name, slice_of(plan->blooms.at[i].key)))
            return true;
    return false;
}
