#include "follow/roster.h"

#include "unit.h"

static struct error err;

/* "a" is dropped, and comes back while "b" is judged. */
static bool keeps(void *context, struct slice key, bool *is_kept, struct error *fault) {
    struct roster *roster = context;
    static bool is_back;
    *is_kept = is_back;
    if (!slice_equal(key, LITERAL("b")))
        return true;
    is_back = true;
    return roster_add(roster, LITERAL("a"), fault);
}

TEST(a_key_that_comes_back_during_pruning_stays) {
    SCOPED(roster) roster = {0};
    assert_true(roster_add(&roster, LITERAL("a"), &err));
    assert_true(roster_add(&roster, LITERAL("b"), &err));
    assert_true(roster_prune(&roster, &(struct loop){0}, keeps, &roster, &err));
    assert_true(key_set_has(&roster.known, LITERAL("a"), 0));
    assert_false(key_set_has(&roster.known, LITERAL("b"), 0));
}

RUN_TESTS(CASE(a_key_that_comes_back_during_pruning_stays))
