"""Keyv's expiry stamp, and what check refuses with it. clients/test_node.py has the real library."""

import json

import pytest

from support.harness import make_items, tier


def test_each_copy_and_marker_is_stamped_with_its_own_expiry(preheat, redis, db):
    make_items(db, 2)
    plan = preheat.plan(tier(hot_keys=preheat.ids([1, 2, 3]), copies=2, missing={"value": None}),
                        cache="keyv", write={"recheck": True})
    preheat("run", plan)
    assert len(redis.keys()) == 6
    for key in redis.keys():
        entry = json.loads(redis("GET", key))
        row = int(key.split(b":")[1])
        assert entry["value"] == ({"id": str(row), "name": f"item {row}"} if row < 3 else None)
        seconds, _ = redis.client.time()
        assert abs(entry["expires"] - seconds * 1000 - redis("PTTL", key)) < 10000
    preheat("verify", plan)
    redis("SET", "item:3:1", '{"value":{"id":"3","expires":null}}', "EX", 60)
    assert "has no row" in preheat("verify", plan, expect=3).stdout


def test_verify_and_refresh_go_by_the_stamp(preheat, redis, db):
    make_items(db, 3)
    plan = preheat.plan(tier(hot_keys=preheat.ids([1, 2, 3])), cache="keyv")
    preheat("run", plan)
    assert preheat("refresh", plan).counts("written", "kept") == (0, 3)
    redis("SET", "item:2", '{"value":{"id":"2","name":"item 2"},"expires":1000}', "EX", 3600)
    assert "1 absent" in preheat("verify", plan, expect=3)["error"]
    assert preheat("refresh", plan).counts("written", "kept") == (1, 2)
    preheat("verify", plan)
    assert "own expiry" in preheat("respread", plan, "--match", "item:*", "--spread", "up", "--yes", expect=3)["error"]


@pytest.mark.parametrize("fields, words", [
    ({"write": {"existing": "keep"}}, "keep cannot extend"),
    ({"logical_expiry": {"grace": "1m"}}, "remove logical_expiry"),
    ({"value": {"compress": "gzip"}}, "cannot read compress"),
    ({"value": {"format": "hash"}}, "cannot read format hash"),
    ({"cache": {"framework": "keyv", "version": 3}}, "4, 5 or 6"),
    ({"cache": {"framework": "keyv", "version": 5, "prefix": "item"}}, "for its namespace"),
])
def test_check_refuses_what_keyv_would_not_serve(offline, fields, words):
    assert words in offline("check", offline.plan(tier(**fields), cache="keyv"), expect=2).stdout


@pytest.mark.parametrize("cell", ["'NaN'::float8", "'infinity'::timestamptz", "'[1e999]'::json", "'0001-01-01 BC'::date"])
def test_a_cell_that_json_would_change_is_a_bad_row(preheat, redis, db, cell):
    outcome = preheat("run", preheat.plan(tier(query=f"SELECT 1 AS id, {cell} AS odd"), cache="keyv"), expect=None)
    assert outcome.code != 0 and "column odd" in outcome.stdout and redis.keys() == []
