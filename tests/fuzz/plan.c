/* The input is a plan. Its inline lists are read too, as `check` does even after a fault. */
#include "target.h"

#include "list/key_list.h"

static bool accept_entry(void *context, const struct slice *values, struct place place,
                         struct error *err) {
    (void)context;
    (void)err;
    assert(values[0].length > 0 && place.line > 0);
    return true;
}

void fuzz_one(struct slice input) {
    struct plan plan;
    struct problems problems = {0};
    const bool is_valid = plan_parse(&plan, "plans/fuzz.yaml", input, &problems);
    assert(is_valid == (problems.count == 0));
    for (size_t i = 0; i < plan.tiers.count; i++) {
        const struct tier *tier = &plan.tiers.at[i];
        assert(!is_valid || (tier->name != NULL && tier->key.text != NULL &&
                             tier->query.text != NULL && tier->ttl.base >= 1));
        if (tier->key.name_count > 0 && tier->hot_keys.entries != NULL)
            key_list_read(&(struct key_list){tier, accept_entry, NULL, .problems = &problems},
                          &(struct error){0});
    }
    problems_free(&problems);
    plan_free(&plan);
}
