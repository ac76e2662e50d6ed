"""Bloom filters under `follow`, and after it."""

import os
from pathlib import Path

import pytest
from support.harness import make_items
from support.servers import Postgres, Redis, wait_for

SCRIPT = (Path(__file__).parents[3] / "plans/bloom.lua").read_text()
MODULE = os.environ.get("PREHEAT_TEST_BLOOM_MODULE")
BACKENDS = ["bitmap", pytest.param("module", marks=pytest.mark.skipif(not MODULE, reason="PREHEAT_TEST_BLOOM_MODULE is not set"))]


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture
def redis(own):
    return own(Redis(*(["--loadmodule", MODULE] if MODULE else [])))


@pytest.fixture(autouse=True)
def items(preheat, db):
    make_items(db, 500)
    db("CREATE PUBLICATION preheat FOR TABLE items")
    yield
    preheat.close()
    wait_for(lambda: not db("SELECT FROM pg_replication_slots"))


def follow(preheat, plan=(), **fields):
    rule = {"key": "bf", "query": "SELECT id FROM items", "error_rate": 0.0001, **fields}
    job = preheat.start("follow", preheat.plan(tiers=[], blooms=[rule], **dict(plan)))
    job.await_log("caught up")
    return job


def passes(redis, id, backend="bitmap"):
    return redis("BF.EXISTS", "bf", id) if backend == "module" else redis("EVAL", SCRIPT, 1, "bf", "check", id)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_filter_forgets_deleted_ids(preheat, db, redis, backend):
    follow(preheat, {"refresh": {"ahead": "200ms"}}, backend=backend, ttl="1h")
    db("DELETE FROM items WHERE id > 400")
    wait_for(lambda: not passes(redis, 500, backend))
    assert all(passes(redis, id, backend) for id in range(1, 401))
    db("TRUNCATE items")
    wait_for(lambda: not passes(redis, 1, backend))
    db("INSERT INTO items VALUES (1, 'back')")
    wait_for(lambda: passes(redis, 1, backend))


def test_a_bitmap_is_built_again_only_when_it_is_worn(preheat, db, redis):
    follow(preheat, {"refresh": {"ahead": "200ms"}}, ttl="1h")
    header = redis("GETRANGE", "bf", 0, 31)
    db("DELETE FROM items WHERE id > 490")
    looks = redis.calls("pttl")
    wait_for(lambda: redis.calls("pttl") >= looks + 3)
    assert redis("GETRANGE", "bf", 0, 31) == header
    db("INSERT INTO items SELECT generate_series(1001, 2000)")
    wait_for(lambda: int.from_bytes(redis("GETRANGE", "bf", 16, 23), "big") == 2 * 1490)


def test_a_bitmap_lasts_as_long_as_follow(preheat, redis):
    job = follow(preheat)
    assert 0 < redis("PTTL", "bf") <= 10000
    redis("DEL", "bf")
    wait_for(lambda: not passes(redis, 501))
    redis("PERSIST", "bf")
    wait_for(lambda: redis("PTTL", "bf") > 0)
    job.process.kill()
    job.process.wait()
    assert 0 < redis("PTTL", "bf") <= 10000


@pytest.mark.parametrize("backend", BACKENDS)
def test_refresh_builds_the_filter_that_follow_has_left(preheat, db, redis, backend):
    job = follow(preheat, backend=backend)
    job.process.terminate()
    job.finish()
    db("INSERT INTO items VALUES (501, 'late')")
    assert [preheat("refresh", "plan.yaml")["blooms"][0]["state"] for _ in range(2)] == ["built", "kept"]
    assert passes(redis, 501, backend) and redis("TTL", "bf") == -1
