"""No stale value, when rows change between the job's read and its write."""

import json
import random

import pytest
from support.harness import LOOKUP, make_items, rows_read, sessions, tier
from support.servers import wait_for

ROWS = 60
KINDS = {"query": {"query": "SELECT * FROM items WHERE (SELECT held())"},
         "list": {"query": LOOKUP + " AND (SELECT held())", "hot_keys": list(range(1, ROWS + 1))}}


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, ROWS)
    db("CREATE FUNCTION held() RETURNS bool RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL")


def race(preheat, db, redis, plan, seed):
    """Runs the plan while an application changes rows and deletes their keys during its read."""
    chosen = random.Random(seed).sample(range(1, ROWS + 1), 8)
    redis("FLUSHALL")
    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", plan)
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    db("UPDATE items SET name = %s WHERE id = ANY(%s)", f"seed {seed}", chosen[1:])
    db("DELETE FROM items WHERE id = %s", chosen[0])
    redis.client.delete(*(f"item:{i}" for i in chosen))
    db("SELECT pg_advisory_unlock(1)")
    report = job.finish()
    rows = dict(db("SELECT id, name FROM items"))
    cached = [json.loads(value) for value in redis.client.mget(redis.keys())]
    db("INSERT INTO items VALUES (%s, 'back')", chosen[0])
    return report, sum(rows.get(value["id"]) != value["name"] for value in cached)


@pytest.mark.parametrize("kind", KINDS)
def test_recheck_closes_the_race(preheat, db, redis, kind):
    for seed in range(12):
        assert race(preheat, db, redis, preheat.plan(tier(**KINDS[kind]), write={"recheck": False}), seed)[1] == 8
        report, stale = race(preheat, db, redis, preheat.plan(tier(**KINDS[kind])), -seed - 1)
        assert stale == 0 and report.counts("written", "invalidated") == (ROWS, 8)
        assert len(redis.keys()) == ROWS - 8 and report["final_gate"]["coverage"] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_that_a_newer_one_outranks_is_stale(preheat, db, redis, kind):
    db("ALTER TABLE items DROP CONSTRAINT items_pkey")
    latest = {**KINDS[kind], "query": KINDS[kind]["query"].replace("*", "DISTINCT ON (id) *", 1) + " ORDER BY id, name DESC"}
    db("INSERT INTO items VALUES (8, 'an older version'); SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(tier(**latest), write={"recheck": True}))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    db("INSERT INTO items VALUES (7, 'version 2')")
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("written", "invalidated") == (ROWS, 1)
    assert redis("GET", "item:7") is None and b"item 8" in redis("GET", "item:8")


@pytest.mark.parametrize("kind, steps, reads", [("list", [30, 100], 2), ("query", [100], 2), ("query", [30, 100], 3)])
def test_recheck_adds_one_read_or_one_for_each_step(preheat, db, kind, steps, reads):
    db("CREATE EXTENSION pg_stat_statements")
    preheat("run", preheat.plan(tier(**KINDS[kind]), rollout=steps))
    assert rows_read(db) == reads * ROWS


@pytest.mark.parametrize("fields", [{"query": "SELECT id, concat(name, now()) FROM items"},
                                    {"query": "SELECT id, id * random() AS lot FROM items WHERE id = ANY($1)", "hot_keys": [1, 2]}])
def test_a_value_that_never_repeats_is_reported_as_that(preheat, redis, fields):
    assert "differ on every read" in preheat("run", preheat.plan(tier(**fields)), expect=2)["error"]
    assert redis.keys() == []


def test_one_busy_row_is_not_blamed_on_the_query(preheat, redis):
    busy = tier(hot_keys=list(range(1, ROWS + 1)),
                query="SELECT id, CASE id WHEN 1 THEN random() END AS stock FROM items WHERE id = ANY($1)")
    plan = preheat.plan(busy, write={"recheck": True}, rollout=[1, 100])
    assert preheat("run", plan).counts("written", "invalidated") == (ROWS, 1)
    report = preheat("refresh", plan)
    assert report.counts("written", "kept", "invalidated") == (1, ROWS - 1, 1)
    assert "differ on every read" in report["warnings"][0] and len(redis.keys()) == ROWS - 1


def test_a_step_is_rechecked_before_its_pause(preheat, redis):
    plan = preheat.plan(write={"recheck": True}, rollout=[{"keys": 50, "pause": "1m"}, 100])
    job = preheat.start("run", plan)
    job.await_log("pausing")
    job.process.terminate()
    assert job.finish(143).counts("written", "unchecked", "invalidated") == (30, 0, 0) and len(redis.keys()) == 30
