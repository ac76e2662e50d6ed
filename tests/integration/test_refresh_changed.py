"""`refresh --changed`."""

import json

import pytest
from support.harness import item_keys, make_items, tier
from support.servers import wait_for

HOT = tier(hot_keys=list(range(1, 51)))


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 50)


def test_changed_rows_are_rewritten_and_the_others_keep_their_bytes_and_ttls(preheat, db, redis):
    plan = preheat.plan(HOT)
    preheat("run", plan)
    db("UPDATE items SET name = 'new' WHERE id = 1; DELETE FROM items WHERE id IN (2, 3, 4)")
    redis.client.setex("item:3", 60, "null")
    redis("EXPIRE", "item:4", 60)
    own = b'{"name": "item 5", "id": 5}'
    redis.client.setex("item:5", 2000, own)
    redis("DEL", "item:6", "item:7")
    redis("RPUSH", "item:7", "x")
    redis("EXPIRE", "item:8", 10)
    report = preheat("refresh", plan, "--changed", "--metrics", "m")
    assert report.counts("written", "changed", "removed", "kept", "missing") == (4, 2, 2, 43, 3)
    assert redis.keys() == item_keys(set(range(1, 51)) - {2, 4})
    assert json.loads(redis("GET", "item:1")) == {"id": 1, "name": "new"} and redis("TYPE", "item:7") == b"string"
    assert redis("GET", "item:5") == own and redis("TTL", "item:5") <= 2000 < redis("TTL", "item:8")
    assert 'outcome="changed"} 2' in (preheat.directory / "m").read_text()
    assert preheat("refresh", plan, "--changed").counts("written", "removed") == (0, 0)
