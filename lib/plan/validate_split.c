#include "plan/validate.h"

static bool lowers_split_column(const struct tier *tier) {
    const struct template *key = &tier->key;
    for (size_t i = 0; i < key->placeholder_count; i++)
        if (key->placeholders[i].filters.lowers &&
            strcmp(key->names[key->placeholders[i].name], tier->split_by) == 0)
            return true;
    return false;
}

void check_split(const struct reader *reader, struct tier *tier, const struct plan_node *node) {
    const struct plan_node *field = node_get(node, "split_by");
    if (tier->split_by == NULL)
        return;
    tier->split_place = reader_place(reader, field);
    if (tier_has_list(tier))
        complain(reader, field,
                 "a tier with hot_keys is read in batches of its list, so remove split_by");
    else if (tier->key.name_count == 0)
        complain(reader, field, "a constant key is read in one statement, so remove split_by");
    else if (value_takes_many_rows(&tier->value) &&
             (!tier_splits_by_key(tier) || lowers_split_column(tier)))
        complain(reader, field,
                 "the rows of one key must lie in one range, so split_by must be a column of the "
                 "key, without the filter lower");
}
