"""ASP.NET's IDistributedCache, whose entries are hashes. Debian has no .NET, so Redis is the judge."""

import json
import sys

from support.harness import LOOKUP, make_items, sessions, tier
from support.recipes import recipe
from support.servers import wait_for
from support.topologies import Cluster
from support.wide_rows import WIDE_ROWS


def entry(redis, key):
    """What RedisCache.Get asks for."""
    absolute, sliding, data = redis.client.hmget(key, "absexp", "sldexp", "data")
    assert (absolute, sliding) == (b"-1", b"-1") and redis.client.ttl(key) > 0
    return data


def test_the_recipe(preheat, db, redis):
    db("CREATE TABLE products AS SELECT 7::bigint AS id, 'tea' AS name, 4.50 AS unit_price")
    preheat("run", preheat.write("plan.yaml", recipe("ASP.NET")))
    assert entry(redis, "shop:product:7") == b'{"Id":7,"Name":"tea","UnitPrice":4.50}'


def test_types_are_spelled_as_system_text_json_spells_them(preheat, db, redis):
    db(WIDE_ROWS)
    report = preheat("run", preheat.plan(tier(query="SELECT * FROM wide"), cache="aspnet", write={"max_bad_rows": 1}))
    assert report.counts("written", "bad") == (2, 1) and "column unit_price: a .NET decimal" in report.stdout
    row = json.loads(entry(redis, "item:1"), parse_float=str)
    assert row.items() >= {
        "big_count": 2**63 - 1, "unit_price": "4.50", "light_weight": "0.1", "raw_bytes": "AP8NCg==",
        "born_on": "2026-03-01", "opens_at": "09:30:01.2500000", "local_stamp": "2026-03-01T01:02:03.456789",
        "updated_at": "2026-06-30T23:02:03.456789Z", "lead_time": "2.03:00:00.5000000", "old_prices": ["1.10", -2],
        "details": db.value("SELECT details::text FROM wide WHERE id = 1")}.items()


def test_markers_copies_keep_refresh_verify_and_purge(preheat, db, redis):
    make_items(db, 2)
    items = tier(hot_keys=[1, 2, 3], missing={"value": None}, copies=2, max_missing="100%")
    plan = preheat.plan(items, cache="aspnet", write={"existing": "keep", "compare": "off"})
    row = b'{"id":%d,"name":"item %d"}'
    assert preheat("run", plan).counts("written", "markers") == (2, 1)
    assert [entry(redis, f"item:{i}:2") for i in (1, 2, 3)] == [row % (1, 1), row % (2, 2), b"null"]
    redis.client.hset("item:1:1", "absexp", 639000000000000000)  # as the application would
    preheat("verify", plan)

    redis.client.hset("item:2:1", "data", "the application's")
    db("INSERT INTO items VALUES (3, 'item 3')")
    preheat("run", plan)
    assert (entry(redis, "item:2:1"), entry(redis, "item:3:1")) == (b"the application's", row % (3, 3))
    assert preheat("verify", plan, expect=3).counts("different") == (1,)

    redis.client.expire("item:1:1", 5)
    preheat("refresh", preheat.plan(items, cache="aspnet", write={"compare": "off"}))
    assert entry(redis, "item:1:1") == row % (1, 1) and redis.client.ttl("item:1:1") > 1000
    preheat("purge", plan, "--yes")
    assert redis.keys() == []


def test_one_column_replaces_a_key_of_another_type(preheat, db, redis):
    make_items(db, 1)
    redis("SET", "item:1", "a string")
    plan = preheat.plan(tier(hot_keys=[1, 2], value={"format": "column", "column": "name"}, missing={"value": "-"}),
                        cache="aspnet", write={"compare": "off", "existing": "overwrite"})
    assert "is not a hash" in preheat("verify", plan, expect=3).stdout
    preheat("run", plan)
    assert (entry(redis, "item:1"), entry(redis, "item:2")) == (b"item 1", b"-")


def test_recheck_deletes_an_entry_whose_row_changed(preheat, db, redis):
    make_items(db, 2)
    db("SELECT pg_advisory_lock(1)")
    waiting = tier(hot_keys=[1, 2], query=LOOKUP + " AND pg_advisory_xact_lock_shared(1) IS NOT NULL")
    job = preheat.start("run", preheat.plan(waiting, cache="aspnet", write={"recheck": True}))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    db("UPDATE items SET name = 'changed' WHERE id = 2")
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("invalidated") == (1,) and redis.keys() == [b"item:1"]


def test_a_command_makes_the_data_field(preheat, db, redis):
    make_items(db, 1)
    encoder = "import sys\nfor _ in sys.stdin: print('{\"value_base64\": \"AP8=\"}', flush=True)"
    items = tier(hot_keys=[1, 2], value={"command": [sys.executable, "-Sc", encoder]}, missing={"value": None})
    plan = preheat.plan(items, cache="aspnet")
    preheat("run", plan)
    assert (entry(redis, "item:1"), entry(redis, "item:2")) == (b"\0\xff", b"null")
    preheat("verify", plan)


def test_on_a_cluster(preheat, db, own):
    make_items(db, 30)
    cluster = own(Cluster(3, 0))
    preheat.env["PREHEAT_REDIS_URL"] = cluster.url
    for existing in ("overwrite", "keep"):
        plan = preheat.plan(cache="aspnet", write={"existing": existing, "recheck": True})
        assert preheat("run", plan).counts("written") == (30,)
        assert {key: entry(node, key) for node in cluster.primaries for key in node.keys()} == {
            b"item:%d" % i: b'{"id":%d,"name":"item %d"}' % (i, i) for i in range(1, 31)}
        preheat("verify", plan)
        preheat("purge", plan, "--yes")
        assert cluster.keys() == []
