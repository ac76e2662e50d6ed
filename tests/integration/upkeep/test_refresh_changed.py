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
    redis("EXPIRE", "item:7", 2000)
    redis("EXPIRE", "item:8", 10)
    report = preheat("refresh", plan, "--changed", "--metrics", "m")
    assert report.counts("written", "changed", "removed", "kept", "missing") == (4, 2, 2, 43, 3)
    assert redis.keys() == item_keys(set(range(1, 51)) - {2, 4})
    assert json.loads(redis("GET", "item:1")) == {"id": 1, "name": "new"} and redis("TYPE", "item:7") == b"string"
    assert redis("GET", "item:5") == own and redis("TTL", "item:5") <= 2000 < redis("TTL", "item:8")
    assert 'outcome="changed"} 2' in (preheat.directory / "m").read_text()
    assert preheat("refresh", plan, "--changed").counts("written", "removed") == (0, 0)


@pytest.mark.parametrize("existing", ["overwrite", "keep"])
def test_every_stored_type_with_copies_markers_and_envelopes(preheat, db, redis, existing):
    big = "SELECT 1 AS id, g || name AS name FROM items, generate_series(1, 30000) g WHERE id = 1"
    shapes = {
        "hash": {"value": "hash"},
        "list": {"value": {"format": "list", "member": "name"}},
        "set": {"value": {"format": "set", "member": "name"}},
        "zset": {"value": {"format": "zset", "member": "name", "score": "id"}},
        "packed": {"value": {"format": "msgpack", "compress": "zlib"}},
        "copies": {"copies": 3},
        "marked": {"missing": {"value": "-"}},
        "stamped": {"logical_expiry": {"data": "d", "field": "at"}},
    }
    tiers = [tier(name=name, key=name + ":{id}", hot_keys=[1, 2, 3], **shape) for name, shape in shapes.items()]
    tiers += [tier(name="big", key="big:{id}", query=big, value={"format": "set", "member": "name"}),
              tier(name="long", key="long:{id}", query="SELECT id, repeat(name, 400000) FROM items WHERE id IN (1, 3)")]
    plan = preheat.plan(*tiers, write={"existing": existing, "max_value_size": "8MiB", "recheck": True})

    def contents():
        read = {b"hash": redis.client.hgetall, b"set": redis.client.smembers, b"list": lambda key: redis("LRANGE", key, 0, -1),
                b"zset": lambda key: redis.client.zrange(key, 0, -1, withscores=True), b"string": redis.client.get}
        held = {key: read[redis("TYPE", key)](key) for key in redis.keys()}
        return {key: json.loads(value)["d"] if key.startswith(b"stamped") else value for key, value in held.items()}

    preheat("run", plan)
    db("UPDATE items SET name = 'new' WHERE id = 1; DELETE FROM items WHERE id = 2")
    redis.client.setex("copies:3:2", 3000, "{}")
    report = preheat("refresh", plan, "--changed")
    counts = {t["name"]: (t["changed"], t["removed"], t["kept"]) for t in report["tiers"]}
    assert counts == {**dict.fromkeys(shapes, (1, 1, 1)), "copies": (2, 1, 0), "big": (1, 0, 0), "long": (1, 0, 1)}
    refreshed = contents()
    redis("FLUSHALL")
    preheat("run", plan)
    assert refreshed == contents() and refreshed[b"marked:2"] == b"-" and refreshed[b"list:1"] == [b"new"]


def test_the_wrong_database_costs_no_key(preheat, db, redis):
    plan = preheat.plan(HOT)
    preheat("run", plan)
    db("TRUNCATE items")
    assert preheat("refresh", plan, "--changed", expect=3).counts("removed") == (0,) and len(redis.keys()) == 50
    sole = tier(name="sole", key="newest", query="SELECT * FROM items", allow_empty=True)
    redis.client.setex("newest", 3000, '{"id":1,"name":"item 1"}')
    assert preheat("refresh", preheat.plan({**HOT, "allow_empty": True}, sole), "--changed").counts("removed") == (51,)
    assert redis.keys() == []


def test_shards_repeat_their_passes_and_share_the_work(preheat, db, redis):
    plan = preheat.plan(HOT)
    jobs = [preheat.start("refresh", plan, "--changed", "--every", "50ms", "--shard", f"{i}/2", "--metrics", f"m{i}") for i in (0, 1)]
    wait_for(lambda: len(redis.keys()) == 50)
    db("UPDATE items SET name = 'new' WHERE id <= 20; DELETE FROM items WHERE id > 40")
    wait_for(lambda: redis.keys() == item_keys(range(1, 41)) and all(b"new" in v for v in redis.client.mget(item_keys(range(1, 21)))))
    for job in jobs:
        job.process.terminate()
    reports = [job.finish(expect=None) for job in jobs]
    assert [sum(r[f"{count}_in_all_passes"] for r in reports) for count in ("changed", "removed")] == [20, 10]


def test_its_own_reads_are_no_traffic(preheat, db, redis):
    plan = preheat.plan(tier(hot_keys=list(range(1, 61)), copies=2), gate={"window": "100ms"})
    preheat("run", plan)
    redis("DEL", "item:1:1")
    assert preheat("refresh", plan, "--changed")["final_gate"]["lookups"] == 0


@pytest.mark.parametrize("hot_keys", [{}, {"hot_keys": [1, 2, 3]}])
def test_the_key_of_a_row_that_has_turned_bad_is_removed(preheat, db, redis, hot_keys):
    plan = preheat.plan(tier(value={"format": "column", "column": "name"}, **hot_keys),
                        write={"max_bad_rows": 5, "max_value_size": 100})
    preheat("run", plan)
    db("UPDATE items SET name = CASE id WHEN 3 THEN repeat('x', 200) END WHERE id IN (2, 3)")
    assert "bad rows" in preheat("verify", plan)["not_checked"][0]
    assert preheat("refresh", plan, "--changed").counts("bad", "invalidated") == (2, 2)
    assert redis("MGET", "item:1", "item:2", "item:3") == [b"item 1", None, None]


def test_keys_that_were_found_right_are_read_again_if_redis_comes_back_with_old_ones(preheat, db, redis):
    preheat("run", preheat.plan(HOT))
    redis("SAVE")
    db("UPDATE items SET name = 'new' WHERE id <= 2")
    preheat("run", preheat.plan(HOT))
    redis("CONFIG", "RESETSTAT")
    job = preheat.start("refresh", preheat.plan(HOT, write={"batch": 1, "compare": "off"}, postgres={"max_rows_per_second": 50}), "--changed")
    wait_for(lambda: redis.calls("get") >= 5)
    redis.stop()
    redis.start()
    assert job.finish().counts("changed") == (2,) and all(b"new" in value for value in redis.client.mget("item:1", "item:2"))
