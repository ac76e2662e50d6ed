"""Hashes, lists, sets and sorted sets; markers, copies and publish."""

import pytest
from support.harness import Background, make_items, sessions, tier
from support.servers import wait_for
from support.topologies import Cluster

ROWS = "SELECT g % 3 AS id, 'm' || g AS name, g / 4.0 AS rank FROM generate_series(1, 3000) g"
VALUES = {
    "fields": {"format": "hash", "field": "name", "column": "rank"}, "list": {"format": "list", "member": "name"},
    "set": {"format": "set", "member": "name"}, "zset": {"format": "zset", "member": "name", "score": "rank"},
}
SPOILERS = {"fields": ("HSET", "x", 1), "list": ("LSET", 0, "x"), "set": ("SREM", "m1"), "zset": ("ZINCRBY", 1, "m1")}


def collection(shape, listed=False, **fields):
    source = ({"query": "SELECT * FROM rows WHERE id = ANY($1) ORDER BY rank", "hot_keys": [0, 1, 2, 1]} if listed
              else {"query": "SELECT * FROM rows ORDER BY rank"})
    return tier(value=VALUES[shape], **{**source, **fields})


@pytest.fixture
def rows(db):
    db(f"CREATE TABLE rows AS {ROWS}")


def contents(redis, shape, key):
    return {"fields": lambda: {k.decode(): float(v) for k, v in redis.client.hgetall(key).items()},
            "list": lambda: [m.decode() for m in redis.client.lrange(key, 0, -1)],
            "set": lambda: {m.decode() for m in redis.client.smembers(key)},
            "zset": lambda: {m.decode(): s for m, s in redis.client.zrange(key, 0, -1, withscores=True)}}[shape]()


@pytest.mark.parametrize("existing", ["overwrite", "keep"])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("shape", VALUES)
def test_interleaved_rows_become_whole_collections(preheat, rows, redis, shape, listed, existing):
    redis("SET", "item:0", "another type")
    plan = preheat.plan(collection(shape, listed), write={"batch": 2, "existing": existing, "recheck": True, "compare": "off"},
                        rollout=[50, 100])
    assert preheat("preview", plan).counts("keys") == (3,)
    assert preheat("run", plan).counts("written", "invalidated") == (3 if existing == "overwrite" else 2, 0)
    if existing == "keep":
        assert preheat("verify", plan, expect=3).counts("wrong_type") == (1,)
        redis("DEL", "item:0")
    preheat("run", plan)
    expected = {f"m{g}": g / 4 for g in range(1, 3001, 3)}
    assert contents(redis, shape, "item:1") == {"list": list(expected), "set": set(expected)}.get(shape, expected)
    assert min(redis.each("TTL", redis.keys())) > 3500
    preheat("verify", plan)
    redis(SPOILERS[shape][0], "item:1", *SPOILERS[shape][1:])
    assert preheat("verify", plan, expect=3).counts("different") == (1,)
    redis("DEL", "item:1")
    assert preheat("refresh", plan).counts("written", "kept") == (1, 2)
    preheat("verify", plan)


def test_a_hash_leaves_out_nulls_and_leftovers(preheat, redis):
    redis("HSET", "item:1", "leftover", 1)
    preheat("run", preheat.plan(tier(query=r"SELECT 1 AS id, NULL AS gone, '' AS empty, '\x00ff'::bytea AS raw", value="hash"),
                                write={"existing": "overwrite", "compare": "off"}))
    assert redis.client.hgetall("item:1") == {b"id": b"1", b"empty": b"", b"raw": b"\x00\xff"}


def test_verify_knows_that_repeated_members_collapse(preheat):
    query = "SELECT * FROM (VALUES (1, 'a', 1e0), (1, 'a', 2), (1, 'b', 'Infinity'::float8)) v(id, name, rank)"
    plan = preheat.plan(*(tier(name=shape, key=shape + ":{id}", query=query, value=VALUES[shape]) for shape in VALUES))
    preheat("run", plan)
    preheat("verify", plan)


@pytest.mark.parametrize("change, write", [("name = NULL", {}), ("rank = 'NaN'", {}), ("name = repeat('x', 60000)", {"max_value_size": "64KiB"})])
def test_one_bad_row_keeps_its_whole_collection_out(preheat, db, rows, redis, change, write):
    db(f"UPDATE rows SET {change} WHERE name = 'm2998'")
    assert preheat("run", preheat.plan(collection("zset"), write={"max_bad_rows": 1, **write})).counts("written", "bad") == (2, 1)
    assert redis.keys() == [b"item:0", b"item:2"]


@pytest.mark.parametrize("listed", [False, True])
def test_a_failed_query_leaves_no_part(preheat, rows, redis, listed):
    query = "SELECT id, name || 1 / (rank - 700) AS name FROM rows" + (" WHERE id = ANY($1)" if listed else "")
    preheat("run", preheat.plan(collection("list", listed, query=query)), expect=2)
    assert redis.keys() == []


def test_a_reader_never_sees_half_a_collection(preheat, rows, redis):
    plan = preheat.plan(collection("list"))
    preheat("run", plan)
    seen = set()
    with Background(lambda: seen.add(tuple(redis.client.pipeline().llen("item:1").persist("none").ttl("item:1").execute()[::2]))):
        for _ in range(5):
            preheat("run", plan)
    assert {length for length, _ in seen} == {1000} and min(ttl for _, ttl in seen) > 0


def test_no_hash_lacks_its_ttl_after_kill_9(preheat, redis):
    job = preheat.start("run", preheat.plan(tier(query="SELECT generate_series(1, 1e9::int) AS id, 'x' AS a", value="hash")))
    wait_for(lambda: redis.client.dbsize() > 5000)
    job.process.kill()
    space = wait_for(lambda: len(redis.client.client_list()) == 1 and redis.client.info("keyspace")["db0"])
    assert space["keys"] == space["expires"]


def test_collections_in_a_cluster(preheat, rows, own):
    cluster = own(Cluster())
    plan = preheat.plan(*(collection(shape, name=shape, key=shape + ":{id}", copies=2) for shape in VALUES))
    for command in ("run", "verify"):
        preheat(command, plan, "--redis", cluster.url)
    assert len(cluster.keys()) == 24


@pytest.mark.parametrize("shape, members", [("fields", 5), ("fields", 1000), ("list", 200), ("set", 200), ("zset", 20), ("zset", 500)])
def test_the_memory_estimate_of_collections(preheat, redis, shape, members):
    redis.client.config_set("maxmemory", "1gb")
    before = redis.client.info()["used_memory"]
    query = f"SELECT g / {members} AS id, md5(g::text) AS name, g AS rank FROM generate_series(1, 100000) g"
    estimate = preheat("run", preheat.plan(collection(shape, query=query)))["memory"]["estimated_bytes"]
    assert estimate == pytest.approx(redis.client.info()["used_memory"] - before, rel=0.25)


MARKED = {"hot_keys": [1, 2, 8, 9], "missing": {"value_base64": "AAE=", "ttl": "60s"}}


def test_markers_have_their_own_ttl_and_a_row_beats_them(preheat, db, redis):
    make_items(db, 2)
    plan = preheat.plan(tier(**MARKED), tier(name="later", query="SELECT 9 AS id"), ttl={"base": "1h", "hold_until": "2030-01-01T00:00:00Z"})
    assert preheat("run", plan).counts("written", "missing", "markers", "redis_keys") == (3, 2, 1, 4)
    assert redis.client.mget("item:8", "item:9") == [b"\x00\x01", b'{"id":9}'] and 50 < redis("TTL", "item:8") <= 66
    preheat("verify", plan)
    redis.client.setex("item:8", 100, "a deleted row")
    assert preheat("verify", plan, expect=3).counts("different") == (1,)


def test_keep_replaces_a_marker_whose_row_has_come_and_never_stretches_one(preheat, db, redis):
    make_items(db, 2)
    plan = preheat.plan(tier(**MARKED), write={"existing": "keep"})
    preheat("run", plan)
    db("INSERT INTO items VALUES (8, 'new')")
    assert preheat("refresh", plan).counts("written", "kept", "markers") == (1, 2, 1)
    assert b"new" in redis("GET", "item:8") and redis("TTL", "item:9") <= 66


def test_a_run_that_keeps_also_replaces_a_marker_that_is_not_due(preheat, db, redis):
    make_items(db, 2)
    plan = preheat.plan(tier(**MARKED), write={"existing": "keep"}, refresh={"ahead": "5s"})
    preheat("run", plan)
    db("INSERT INTO items VALUES (8, 'new')")
    redis("EXPIRE", "item:1", 60)
    assert preheat("run", plan).counts("written", "kept", "missing", "markers") == (1, 2, 1, 0)
    assert b"new" in redis("GET", "item:8") and redis("TTL", "item:1") <= 60
    preheat("verify", plan)


def test_a_failed_or_empty_lookup_writes_no_marker(preheat, db, redis):
    make_items(db, 2)
    preheat("run", preheat.plan(tier(**MARKED, query="SELECT id, 1 / (2 - id) AS x FROM items WHERE id = ANY($1)")), expect=2)
    preheat("run", preheat.plan(tier(**MARKED, query="SELECT * FROM items WHERE id = ANY($1) AND false")), expect=3)
    assert redis.keys() == []


def test_a_row_that_comes_during_the_run_gets_no_marker(preheat, db, redis):
    make_items(db, 2)
    held = tier(name="held", key="h:{id}", query="SELECT 1 AS id WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL")
    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(tier(**MARKED), held))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    db("INSERT INTO items VALUES (8, 'new')")  # on its own: an unlock does not wait for the commit
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("markers") == (1,) and redis("GET", "item:8") is None


def test_a_long_marker_ttl_gets_a_warning(offline):
    assert "5 minutes" in offline("check", offline.plan(tier(hot_keys=[1], missing={"value": "", "ttl": "6m"})))["warnings"][0]


def test_copies_and_publish(preheat, db, redis):
    make_items(db, 2)
    listener = redis.client.pubsub()
    listener.subscribe("drop")
    plan = preheat.plan(tier(copies=4), write={"publish": "drop"})
    assert preheat("run", plan).counts("written", "redis_keys") == (2, 8)
    names = [b"item:%d:%d" % (id, copy) for id in (1, 2) for copy in range(1, 5)]
    assert redis.keys() == names and len(set(redis.each("TTL", names))) == 8
    redis("DEL", "item:2:3")
    assert preheat("verify", plan, expect=3).counts("absent") == (1,)
    assert preheat("refresh", plan).counts("written", "kept") == (1, 1)
    preheat("purge", plan, "--yes")
    redis("PUBLISH", "drop", "end")
    heard = iter(lambda: listener.get_message(timeout=10)["data"], b"end")
    assert list(heard)[1:] == names + names[4:] + names
