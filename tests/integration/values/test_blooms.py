"""Bloom filters. PREHEAT_TEST_BLOOM_MODULE names RedisBloom's file, for the module backend."""

import hashlib
import itertools
import os
import re
import struct
from pathlib import Path

import pytest
from support.harness import Background, make_items, sessions
from support.relay import RedisRelay
from support.servers import Redis, wait_for
from support.topologies import Cluster

ROOT = Path(__file__).parents[3]
SCRIPT = (ROOT / "plans/bloom.lua").read_text()
MODULE = os.environ.get("PREHEAT_TEST_BLOOM_MODULE")
BACKENDS = ["bitmap", pytest.param("module", marks=pytest.mark.skipif(not MODULE, reason="PREHEAT_TEST_BLOOM_MODULE is not set"))]
OPTIONS = ["--loadmodule", MODULE] if MODULE else []


@pytest.fixture
def redis(own):
    return own(Redis(*OPTIONS))


def filter_plan(preheat, **fields):
    return preheat.plan(tiers=[], blooms=[{"key": "bf", "query": "SELECT id FROM items", **fields}])


def ask(redis, backend, ids, action="check"):
    if backend == "module":
        return redis("BF.MEXISTS", "bf", *ids) if action == "check" else redis("BF.INSERT", "bf", "NOCREATE", "ITEMS", *ids)
    loop = f"local function one(ARGV)\n{SCRIPT}\nend local out = {{}} for i = 2, #ARGV do out[i - 1] = one({{ARGV[1], ARGV[i]}}) end return out"
    return redis("EVAL", loop, 1, "bf", action, *ids)


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_false_negative_and_few_false_positives_at_capacity(preheat, db, redis, backend):
    make_items(db, 20000)
    plan = filter_plan(preheat, backend=backend, error_rate=0.01, capacity=20000)
    assert preheat("run", plan)["blooms"][0]["state"] == "built"
    assert all(ask(redis, backend, range(1, 20001))) and redis("TTL", "bf") == -1 and redis.client.dbsize() == 1
    assert sum(ask(redis, backend, range(100000, 160000))) <= 1.2 * 0.01 * 60000
    preheat("verify", plan)
    db("INSERT INTO items SELECT generate_series(30000, 30100)")
    assert "turns away" in preheat("verify", plan, expect=3)["error"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_sizing_ttl_and_refresh(preheat, db, redis, backend):
    make_items(db, 5000)
    plan = filter_plan(preheat, backend=backend, ttl="1h")
    assert preheat("preview", plan)["blooms"][0]["capacity"] == 10000 and redis.keys() == []
    assert [preheat("refresh", plan)["blooms"][0]["state"] for _ in range(2)] == ["built", "kept"]
    redis("EXPIRE", "bf", 60)
    assert preheat("refresh", plan)["blooms"][0]["state"] == "built" and 3500 < redis("TTL", "bf") <= 3600
    assert backend == "module" or preheat("refresh", plan)["final_gate"]["lookups"] == 0
    preheat("purge", plan, "--yes", "--over", "1m")
    assert (0 < redis("TTL", "bf") <= 60) == (backend == "bitmap")
    preheat("purge", plan, "--yes")
    assert redis.keys() == ([b"bf"] if backend == "module" else [])


@pytest.mark.parametrize("backend", BACKENDS)
def test_rows_that_are_inserted_during_a_build_are_not_hidden(preheat, postgres, db, redis, backend):
    make_items(db, 100)
    plan = filter_plan(preheat, backend=backend, query="SELECT id FROM items, pg_sleep(0.15)", capacity=100000)
    preheat("run", plan)
    application, numbers, inserted, hidden = postgres.database(db.value("SELECT current_database()")), itertools.count(1000), [], []

    def insert():
        inserted.append(application.value("INSERT INTO items VALUES (%s) RETURNING id", next(numbers)))
        ask(redis, backend, inserted[-1:], "add")
        hidden.append(ask(redis, backend, inserted[-100:]).count(0))

    with Background(insert, 0.002):
        for _ in range(3):
            preheat("run", plan)
    application.close()
    assert len(inserted) > 20 and all(ask(redis, backend, inserted))
    assert backend == "module" or sum(hidden) == 0, "a bitmap hides no row even for a moment"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("query, code", [("SELECT id + 0 / (50 - id) FROM items", 2), ("SELECT id FROM items WHERE false", 3),
                                         ("SELECT * FROM items", 2)])
def test_a_wrong_query_leaves_the_old_filter(preheat, db, redis, backend, query, code):
    make_items(db, 100)
    preheat("run", filter_plan(preheat, backend=backend))
    old = redis("DUMP", "bf")
    assert preheat("run", filter_plan(preheat, backend=backend, query=query), expect=code)["blooms"][0]["failed"]
    assert redis("DUMP", "bf") == old and redis.client.dbsize() == 1


@pytest.mark.skipif(not MODULE, reason="PREHEAT_TEST_BLOOM_MODULE is not set")
@pytest.mark.parametrize("is_swapped", [True, False])
def test_a_swap_that_is_sent_again_is_told_from_an_eviction(preheat, db, redis, own, is_swapped):
    def cut(data, server):
        db("INSERT INTO items VALUES (777)")
        if is_swapped:
            server.sendall(data)
            wait_for(lambda: redis.calls("rename") == 2)
        else:
            redis("DEL", *redis.client.scan_iter("preheat:building:*"))
        return False

    make_items(db, 100)
    plan = filter_plan(preheat, backend="module")
    preheat("run", plan)
    relay = own(RedisRelay(redis, b"RENAME", cut))
    preheat("run", plan, "--redis", relay.url, expect=0 if is_swapped else 3)
    assert relay.has_fired and ask(redis, "module", [1, 100, 777]) == [1, 1, is_swapped] and redis.client.dbsize() == 1


def test_a_filter_whose_second_pass_was_cut_off_answers_maybe(preheat, db, redis):
    make_items(db, 100)
    db("CREATE FUNCTION second_read_waits() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN "
       "IF current_setting('t.read', true) = 'y' THEN PERFORM pg_sleep(600); END IF; "
       "RETURN set_config('t.read', 'y', false) = 'y'; END $$")
    job = preheat.start("run", filter_plan(preheat, query="SELECT id FROM items WHERE (SELECT second_read_waits())"))
    wait_for(lambda: sessions(db, "wait_event = 'PgSleep'"))
    job.process.terminate()
    job.finish(143)
    assert all(ask(redis, "bitmap", range(1000, 1100)))
    assert "not a finished filter" in preheat("verify", filter_plan(preheat), expect=3)["error"]
    assert preheat("refresh", "plan.yaml")["blooms"][0]["state"] == "built" and not all(ask(redis, "bitmap", range(1000, 1100)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_shard_builds_it_in_a_cluster(preheat, db, own, backend):
    make_items(db, 100)
    cluster, plan = own(Cluster(3, 0, *OPTIONS)), filter_plan(preheat, backend=backend)
    assert sum(len(preheat("run", plan, "--redis", cluster.url, "--shard", f"{i}/3")["blooms"]) for i in range(3)) == 1
    preheat("verify", plan, "--redis", cluster.url)


def test_a_missing_module_is_found_before_any_write(preheat, db, own):
    make_items(db, 1)
    plain = own(Redis())
    plan = preheat.plan(blooms=[{"key": "bf", "query": "SELECT 1", "backend": "module"}])
    assert "no Bloom module" in preheat("run", plan, "--redis", plain.url, expect=1)["error"] and plain.keys() == []


@pytest.mark.parametrize("stored", [None, "text", b"PHBF\x02" + bytes(100)])
def test_the_script_says_maybe_to_what_it_cannot_read(redis, stored):
    if stored:
        redis("SET", "bf", stored)
    assert [redis("EVAL", SCRIPT, 1, "bf", action, 7) for action in ("check", "add")] == [1, 0]
    assert redis("GET", "bf") == (stored.encode() if isinstance(stored, str) else stored)


def test_the_documented_format_and_vectors(preheat, redis):
    """A filter as version 1 stores it. Every later release must read it."""
    vectors = re.findall(r"^\| `(.+)` \| `([0-9a-f]{24})` \| ([0-9, ]+) \|$", (ROOT / "docs/bloom.md").read_text(), re.M)
    assert len(vectors) == 3
    stored = bytearray(b"PHBF\x01\x80\x03\x00" + struct.pack(">QQQ", 8192, 1000, 0) + bytes(1024))
    for id, digest, offsets in vectors:
        assert hashlib.sha1(id.encode()).hexdigest()[:24] == digest
        for offset in map(int, offsets.split(",")):
            stored[offset // 8] |= 0x80 >> offset % 8
    ids = [id for id, _, _ in vectors]
    plan = filter_plan(preheat, query=f"SELECT unnest(ARRAY{ids})", error_rate=0.125, capacity=1000)
    redis("SET", "bf", bytes(stored))
    assert ask(redis, "bitmap", [*ids, "other"]) == [1, 1, 1, 0]
    preheat("verify", plan)
    preheat("run", plan)
    built = redis("GET", "bf")
    assert built[:24] + built[32:] == stored[:24] + stored[32:]
