#include "transfer/transfer.h"

#include "unit.h"

/* Two list tiers, and a sink that notes each key that it is given. */
struct fixture {
    struct options options;
    struct session session;
    struct tier tiers[2];
    struct source sources[2];
    struct tier_result results[2];
    struct transfer transfer;
    struct buffer taken;
};

static bool take(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    (void)err;
    buffer_printf(context, "%zu%.*s ", progress->index, (int)item->key.length, item->key.data);
    return true;
}

static struct tier_progress *begin(struct fixture *f, struct sink sink) {
    *f = (struct fixture){.options.shard = WHOLE_PLAN, .session.options = &f->options};
    for (size_t i = 0; i < 2; i++)
        f->sources[i] = (struct source){&f->session, &f->tiers[i], .kind = &list_source};
    sink.take = take;
    sink.context = &f->taken;
    transfer_open(&f->transfer, &f->session, &(struct sources){f->sources, .count = 2}, f->results,
                  sink);
    return f->transfer.tiers;
}

static void end(struct fixture *f, const char *taken) {
    assert_slice(buffer_slice(&f->taken), taken);
    transfer_close(&f->transfer);
    buffer_free(&f->taken);
}

static void deliver(struct tier_progress *progress, enum item_kind kind, const char *key) {
    struct error err;
    assert_true(counts_deliver(progress, &(struct item){kind, .key = slice_of(key)}, &err));
}

static bool admit(struct tier_progress *progress, enum item_kind kind, const char *key) {
    return counts_admit(progress, &(struct item){kind, .key = slice_of(key)});
}

#define assert_count(progress, kind, expected)                                                     \
    assert_int_equal((progress).result->tally.counts[kind], expected)

TEST(the_first_row_of_a_key_wins) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){0});
    deliver(&tiers[0], ITEM_VALUE, "a");
    deliver(&tiers[0], ITEM_VALUE, "a");
    assert_false(admit(&tiers[1], ITEM_ENTRY, "a"));
    assert_true(admit(&tiers[1], ITEM_ENTRY, "b"));
    deliver(&tiers[1], ITEM_VALUE, "b");
    assert_count(tiers[0], COUNT_DUPLICATE, 1);
    assert_count(tiers[1], COUNT_DUPLICATE, 1);
    end(&f, "0a 1b ");
}

TEST(a_missing_or_bad_row_leaves_its_key_to_a_later_tier) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){0});
    deliver(&tiers[0], ITEM_MISSING, "a");
    deliver(&tiers[0], ITEM_MISSING, "a");
    assert_false(tiers[0].has_rows);
    deliver(&tiers[0], ITEM_BAD, "b");
    assert_true(tiers[0].has_rows);
    deliver(&tiers[1], ITEM_VALUE, "a");
    deliver(&tiers[1], ITEM_VALUE, "b");
    assert_count(tiers[0], COUNT_MISSING, 1);
    assert_count(tiers[0], COUNT_DUPLICATE, 1);
    assert_count(tiers[0], COUNT_BAD, 1);
    end(&f, "1a 1b ");
}

TEST(a_marker_is_only_for_a_key_that_no_tier_wrote) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){0});
    deliver(&tiers[1], ITEM_VALUE, "a");
    tiers[0].is_marking = true;
    deliver(&tiers[0], ITEM_MISSING, "a");
    deliver(&tiers[0], ITEM_MISSING, "b");
    deliver(&tiers[0], ITEM_VALUE, "c");
    end(&f, "1a 0b ");
}

TEST(a_sink_of_keys_gets_those_of_bad_rows) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){.needs_only_keys = true});
    deliver(&tiers[0], ITEM_BAD, "a");
    deliver(&tiers[0], ITEM_BAD, "");
    assert_count(tiers[0], COUNT_BAD, 1);
    end(&f, "0a ");
}

TEST(a_restarted_query_repeats_no_key_and_counts_no_duplicate) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){0});
    f.sources[0].kind = &query_source;
    const char *const keys[] = {"a", "b", "c"};
    for (size_t rows = 2; rows <= 3; rows++) {
        counts_restart(tiers);
        for (size_t i = 0; i < rows; i++) {
            assert_true(admit(tiers, ITEM_VALUE, keys[i]));
            deliver(tiers, ITEM_VALUE, keys[i]);
        }
    }
    assert_int_equal(f.results[0].tally.planned, 3);
    assert_count(tiers[0], COUNT_DUPLICATE, 0);
    end(&f, "0a 0b 0c ");
}

TEST(the_shards_of_a_transfer_admit_each_key_once) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){0});
    for (int key = 0; key < 50; key++) {
        int owners = 0;
        for (uint64_t index = 0; index < 3; index++) {
            f.transfer.settings.shard = (struct shard){index, 3};
            owners += admit(tiers, ITEM_ENTRY, show("%d", key).text);
        }
        assert_int_equal(owners, 1);
    }
    end(&f, "");
}

TEST(a_sample_has_exactly_its_size) {
    struct fixture f;
    struct tier_progress *tiers = begin(&f, (struct sink){0});
    f.sources[0].total = 100;
    tiers[0].sample = 7;
    int admitted = 0;
    for (int key = 0; key < 100; key++)
        admitted += admit(tiers, ITEM_ENTRY, show("%d", key).text);
    assert_int_equal(admitted, 7);
    end(&f, "");
}

RUN_TESTS(CASE(the_first_row_of_a_key_wins),
          CASE(a_missing_or_bad_row_leaves_its_key_to_a_later_tier),
          CASE(a_marker_is_only_for_a_key_that_no_tier_wrote),
          CASE(a_sink_of_keys_gets_those_of_bad_rows),
          CASE(a_restarted_query_repeats_no_key_and_counts_no_duplicate),
          CASE(the_shards_of_a_transfer_admit_each_key_once), CASE(a_sample_has_exactly_its_size))
