#include "source/split_names.h"

#include "source/keyed_lookup.h"
#include "source/split_rows.h"

static size_t count_colons(const struct template *key) {
    size_t count = 0;
    for (const char *at = key->text; *at != '\0'; at++)
        count += *at == ':';
    return count;
}

/* "cart:acme:{id}" overlaps "cart:{tenant}:{id}", but "item:{id}:reviews" leaves "item:{id}" alone.
 */
static bool overlap(const struct template *a, const struct template *b) {
    return count_colons(a) == count_colons(b) && (slice_starts(a->literals[0], b->literals[0]) ||
                                                  slice_starts(b->literals[0], a->literals[0]));
}

/* Two texts can trade a piece, as ("x:y", "z") and ("x", "y:z") do. */
static bool is_ambiguous(const struct source *source) {
    size_t texts = 0;
    for (size_t i = 0; i < source->tier->key.name_count; i++) {
        const enum column_type type = source_key_column(source, i)->type;
        texts += !type_is_integer(type) && type != TYPE_UUID && type != TYPE_DATE;
    }
    return texts > 1 || source->tier->key.lowers;
}

bool split_may_share_names(const struct source *source) {
    const struct plan *plan = source->session->plan;
    for (const struct tier *other = plan->tiers.at; other < plan->tiers.at + plan->tiers.count;
         other++)
        if (other != source->tier &&
            (other->copy.enabled || overlap(&other->key, &source->tier->key)))
            return true;
    return is_ambiguous(source);
}

bool split_keeps_names_apart(const struct source *source) {
    return tier_splits_by_key(source->tier) && !source->tier->key.lowers &&
           !source->form->may_clash && split_gives_whole_values(source);
}
