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


PAIRS = "SELECT * FROM (VALUES ('x:y', 'z', 1), ('x', 'y:z', 2), ('x', 'y', 3), ('x', 'y', 3)) AS pairs(a, b, n)"


@pytest.mark.parametrize("fields", [
    {"query": PAIRS}, {"query": PAIRS, "value": {"format": "set", "member": "n"}},
    {"query": PAIRS + " JOIN unnest($1::text[], $2::text[]) AS hot(a, b) USING (a, b)",
     "hot_keys": [{"a": "x:y", "b": "z"}, {"a": "x", "b": "y:z"}, {"a": "x", "b": "y"}]}])
def test_different_cells_that_give_one_name_are_reported(preheat, redis, fields):
    pairs = tier(key="c:{a}:{b}", **fields)
    error = preheat("run", preheat.plan(pairs), expect=1)["error"]
    assert '"c:x:y:z"' in error and 'a = "x:y", b = "z"' in error and 'a = "x", b = "y:z"' in error
    assert preheat("run", preheat.plan(pairs, write={"max_bad_rows": 1})).counts("written", "bad") == (2, 1)
    assert redis("SMEMBERS", "c:x:y:z") == {b"1"} if "value" in fields else b'"n":1' in redis("GET", "c:x:y:z")


def test_a_copy_that_has_the_name_of_another_tiers_key_is_reported(preheat, db):
    make_items(db, 5)
    pages = tier(name="pages", key="p:{id}:{page}", query="SELECT id, 3 AS page FROM items")
    preheat("run", preheat.plan(tier(key="p:{id}", copies=2), pages))
    error = preheat("run", preheat.plan(tier(key="p:{id}", copies=3), pages), expect=1)["error"]
    assert 'copy 3 of p:{id} with id = "1"' in error and 'id = "1", page = "3"' in error


def test_two_templates_that_may_mean_one_row_get_a_warning(preheat, db):
    make_items(db, 5)
    everyone = tier(name="all", key="cart:{tenant}:{id}", query="SELECT 'acme' AS tenant, * FROM items")
    report = preheat("run", preheat.plan(tier(key="cart:acme:{id}", hot_keys=[1]), everyone))
    assert report.counts("written", "duplicate") == (5, 1) and '"cart:acme:1"' in report["warnings"][0]


def test_a_kept_key_does_not_vouch_for_an_emptied_database(preheat, db, redis):
    make_items(db, 5)
    plan = preheat.plan(tier(hot_keys=[1, 2, 3, 4, 5], missing={"value": "none"}))
    preheat("run", plan)
    for key in item_keys(range(2, 6)):
        redis("EXPIRE", key, 100)
    before = redis.client.mget(redis.keys())
    db("TRUNCATE items")
    assert "none of its entries has a row" in preheat("refresh", plan, expect=3)["error"]
    assert redis.client.mget(redis.keys()) == before


@pytest.mark.parametrize("fields", [
    {"hot_keys": [1, 2]}, {"hot_keys": [1, 2], "copies": 1},
    {"hot_keys": [1, 2], "value": {"format": "set", "member": "name"}},
    {"key": "item:2", "query": "SELECT name FROM items WHERE id = 2", "value": {"format": "set", "member": "name"},
     "allow_empty": True}])
def test_verify_reports_the_key_of_a_deleted_row(preheat, db, redis, fields):
    make_items(db, 2)
    plan, key = preheat.plan(tier(**fields)), "item:2:1" if "copies" in fields else "item:2"
    preheat("run", plan)
    db("DELETE FROM items WHERE id = 2")
    assert preheat("verify", plan, expect=3)["findings"] == [f'"{key}" holds a value, but has no row']
    redis("SETEX", key, 60, "null")
    preheat("verify", plan)


def test_verify_knows_that_a_later_tier_has_the_row(preheat, db):
    make_items(db, 3)
    plan = preheat.plan(tier(name="hot", hot_keys=[1, 2], query=LOOKUP + " AND id = 1"), tier())
    preheat("run", plan)
    preheat("verify", plan)
    preheat("verify", plan, "--tier", "hot")


@pytest.mark.parametrize("fields, code", [
    ({"key": "board", "query": "SELECT * FROM items WHERE now() > '2001-01-01' AND (SELECT pg_sleep(0.2)) IS NOT NULL",
      "value": {"format": "zset", "member": "id", "score": "score"}}, 0),
    ({"query": "SELECT * FROM stamped"}, 2), ({"query": "SELECT * FROM stamped WHERE id = ANY($1)", "hot_keys": [1]}, 2)])
def test_recheck_blames_the_clock_only_where_it_is_the_cause(preheat, db, redis, fields, code):
    db("CREATE TABLE items AS SELECT generate_series(1, 5) AS id, 0 AS score")
    db("CREATE VIEW stamped AS SELECT id, now() + make_interval(id) AS at FROM items")
    with Background(lambda: db("UPDATE items SET score = score + 1 WHERE id = 3"), 0.001):
        report = preheat("run", preheat.plan(tier(**fields), write={"recheck": True}), expect=code)
    assert redis.keys() == [] and report["totals"]["invalidated"] == report["totals"]["written"]
    assert ("now()" in report.stderr) == (code == 2)
    assert code == 2 or "change faster" in report["warnings"][0]
