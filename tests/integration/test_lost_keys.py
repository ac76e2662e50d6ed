"""No key is lost, overwritten or left stale in silence."""

import pytest
from support.harness import LOOKUP, Background, item_keys, make_items, tier


def test_an_entry_with_no_row_hides_no_other_key(preheat, db, redis):
    db("CREATE TABLE items AS SELECT unnest('{32345678, 5}'::bigint[]) AS id")
    report = preheat("run", preheat.plan(tier(key="product:{id}", hot_keys=[22345678, 32345678, 5])))
    assert redis.keys() == [b"product:32345678", b"product:5"]
    assert report.counts("written", "missing", "duplicate") == (2, 1, 0)


def test_purge_leaves_no_key_of_tiers_with_and_without_copies(preheat, db, redis):
    make_items(db, 2000)
    ids = preheat.ids(range(1, 2001))
    plan = preheat.plan(tier(name="a", key="a:{id}", hot_keys=ids), tier(name="b", key="b:{id}", hot_keys=ids, copies=3))
    preheat("run", plan)
    assert len(redis.keys()) == 8000
    preheat("purge", plan, "--yes", "--max-keys-per-second", 1000000)
    assert redis.keys() == []
