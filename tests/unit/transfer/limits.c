#include "transfer/transfer.h"

#include "unit.h"

#define assert_fails(call, err, expected_kind, words)                                              \
    do {                                                                                           \
        assert_false(call);                                                                        \
        assert_int_equal((err).kind, expected_kind);                                               \
        assert_string_equal((err).message, words);                                                 \
    } while (0)

TEST(an_empty_tier_is_blocked_with_its_cause) {
    struct tier tier = {.name = "t"};
    struct source source = {.tier = &tier, .kind = &list_source};
    struct error err;
    assert_fails(source_judge_empty(&source, &err), err, ERROR_BLOCKED,
                 "tier \"t\": its list is empty");
    source.total = 5;
    assert_fails(source_judge_empty(&source, &err), err, ERROR_BLOCKED,
                 "tier \"t\": none of its entries has a row");
    source = (struct source){.tier = &tier, .kind = &query_source};
    assert_fails(source_judge_empty(&source, &err), err, ERROR_BLOCKED,
                 "tier \"t\": the query gave no row");
    tier.allow_empty = true;
    assert_true(source_judge_empty(&source, &err));
}

TEST(max_missing_itself_is_allowed) {
    struct tier tier = {.name = "t", .max_missing = {0.29, true}};
    struct error err;
    assert_true(judge_missing(&tier, 29, 100, &err)); /* 0.29 * 100 is just below 29 in a double */
    assert_fails(judge_missing(&tier, 30, 100, &err), err, ERROR_BLOCKED,
                 "tier \"t\": 30 of 100 entries have no row, which is over max_missing");
    tier.max_missing = (struct amount){2, false};
    assert_true(judge_missing(&tier, 2, 3, &err));
    assert_false(judge_missing(&tier, 3, 1000, &err));
}

TEST(the_bad_row_past_the_limit_is_named_by_key_or_number) {
    const struct tier tier = {.name = "t", .write.max_bad_rows = 30};
    struct tier_result result = {.tally.counts[COUNT_BAD] = 30};
    struct tier_progress progress = {.source = &(struct source){.tier = &tier}, .result = &result};
    struct item row = {ITEM_BAD, .row_number = 4, .key = LITERAL(""), .value = LITERAL("why")};
    struct error err;
    assert_true(limit_bad_rows(&progress, &row, &err));
    result.tally.counts[COUNT_BAD]++;
    assert_fails(limit_bad_rows(&progress, &row, &err), err, ERROR_FAILED,
                 "tier \"t\": bad row number 4: why");
    row.key = LITERAL("k");
    assert_fails(limit_bad_rows(&progress, &row, &err), err, ERROR_FAILED,
                 "tier \"t\": bad row for key \"k\": why");
}

RUN_TESTS(CASE(an_empty_tier_is_blocked_with_its_cause), CASE(max_missing_itself_is_allowed),
          CASE(the_bad_row_past_the_limit_is_named_by_key_or_number))
