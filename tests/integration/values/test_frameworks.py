"""The rest of the product under `cache: django`, judged with Python's own pickle."""

import pickle

import pytest
from support.harness import LOOKUP, make_items, sessions, tier
from support.servers import wait_for

DJANGO = {"framework": "django", "prefix": "{shop}", "version": 2}
PREFIX = "{shop}:2:"


@pytest.fixture
def items(db):
    make_items(db, 3)


def row(id):
    return {"id": id, "name": f"item {id}"}


def cached(redis):
    """What the application finds, under the keys as it spells them."""
    keys = [key.decode() for key in redis.keys()]
    assert all(key.startswith(PREFIX) for key in keys), keys
    return {key.removeprefix(PREFIX): pickle.loads(redis("GET", key)) for key in keys}


def test_markers_and_copies_from_run_to_purge(preheat, redis, items):
    entries = [1, "item:2", PREFIX + "item:3", "item:3:2", 9]
    plan = preheat.plan(tier(hot_keys=entries, missing={"value": None}, copies=2), cache=DJANGO)
    assert PREFIX + "item:1" in preheat("preview", plan, text=True).stdout
    assert preheat("run", plan).counts("written", "missing", "duplicate") == (3, 1, 1)
    warm = {f"item:{id}:{copy}": row(id) if id < 9 else None for id in (1, 2, 3, 9) for copy in (1, 2)}
    assert cached(redis) == warm
    preheat("verify", plan)

    redis("SET", PREFIX + "item:2:1", pickle.dumps(row(1)), "EX", 10)
    report = preheat("verify", plan, expect=3, text=True)
    assert PREFIX + "item:2" in report.stdout + report.stderr
    assert preheat("refresh", plan).counts("written", "kept") == (1, 2)
    assert cached(redis) == warm

    redis("SET", "item:1:1", "not Django's")
    preheat("purge", plan, "--yes")
    assert redis.keys() == [b"item:1:1"]


def test_keep_leaves_the_applications_value_and_replaces_a_marker(preheat, db, redis, items):
    plan = preheat.plan(tier(hot_keys=[1, 2, 4], missing={"value": "none"}), cache=DJANGO,
                        write={"existing": "keep", "compare": "off"})
    redis("SET", PREFIX + "item:1", pickle.dumps("its own"), "EX", 10)
    preheat("run", plan)
    assert cached(redis) == {"item:1": "its own", "item:2": row(2), "item:4": "none"}
    assert redis("TTL", PREFIX + "item:1") <= 10  # as it differs from its row
    db("INSERT INTO items VALUES (4, 'item 4')")
    preheat("run", plan)
    assert cached(redis)["item:4"] == row(4)


def test_recheck_deletes_a_row_that_changed_during_the_read(preheat, db, redis, items):
    query = LOOKUP + " AND pg_advisory_xact_lock_shared(1) IS NOT NULL"
    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(tier(hot_keys=[1, 2, 3], query=query), cache=DJANGO, write={"recheck": True}))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    db("UPDATE items SET name = 'changed' WHERE id = 2")
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("invalidated") == (1,)
    assert cached(redis) == {"item:1": row(1), "item:3": row(3)}


def test_the_applications_mutex_has_the_prefix_too(preheat, redis, items):
    redis("SET", PREFIX + "lock:2", pickle.dumps(True), "EX", 100)
    preheat("run", preheat.plan(tier(hot_keys=[1, 2]), cache=DJANGO, write={"rebuild_lock": {"key": "lock:{id}"}}))
    assert cached(redis) == {"item:1": row(1), "lock:2": True}


def test_a_plan_reads_the_whole_keys_that_discover_prints(preheat, redis, items):
    for id in (1, 3):
        redis("SETEX", f"{PREFIX}item:{id}", 60, pickle.dumps({**row(id), "name": "stale"}))
    listed = preheat.write("hot.txt", preheat("discover", "--quiet", text=True).stdout)
    preheat("run", preheat.plan(tier(hot_keys={"file": listed}), cache=DJANGO))
    assert cached(redis) == {"item:1": row(1), "item:3": row(3)}


def test_a_plan_with_another_prefix_has_another_lock(preheat, db, redis, items):
    def plan(file, version, **fields):
        return preheat.plan(tier(hot_keys=[1], **fields), file=file, name="same", cache={**DJANGO, "version": version})

    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", plan("held.yaml", 2, query=LOOKUP + " AND pg_advisory_xact_lock_shared(1) IS NOT NULL"))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    (lock,) = redis.client.keys("preheat:lock:*")
    preheat("run", plan("other.yaml", 3))
    assert redis.keys() == [b"{shop}:3:item:1"] and redis.client.keys("preheat:lock:*") == [lock]
    db("SELECT pg_advisory_unlock(1)")
    job.finish()


def test_drill_stays_out_of_the_applications_keys(preheat, redis, items):
    redis("SET", PREFIX + "item:1", pickle.dumps("its own"))
    plan = preheat.plan(tier(hot_keys=[1, "item:2"], missing={"value": None}), cache=DJANGO)
    (scenario,) = preheat("drill", plan, "--scenario", "cold-start", "--duration", "200ms", "--clients", 2)["scenarios"]
    assert scenario["protected"]["db_queries"] == 0 < scenario["unprotected"]["db_queries"]
    assert cached(redis) == {"item:1": "its own"}


STAMPED = {"logical_expiry": {"grace": "1m"}}
REFUSED = [
    ("django", STAMPED, "logical_expiry needs value.format json"),
    ("django", {**STAMPED, "value": {"format": "json", "compress": "zlib"}}, "logical_expiry cannot wrap a compressed"),
    ("none", {**STAMPED, "value": {"format": "json", "compress": "gzip"}}, "logical_expiry cannot wrap a compressed"),
    ({"framework": "spring", "prefix": "items"}, {**STAMPED, "value": {"format": "json"}}, "spring cannot read a value that logical_expiry wraps"),
    ("django", {"value": {"format": "hash"}}, "django cannot read format hash"),
    ("rails", {"value": {"format": "set", "member": "id"}}, "rails cannot read format set"),
    ("django", {"value": {"format": "column", "column": "name"}}, "django cannot read format column"),
    ({"framework": "flask", "prefix": "preheat:"}, {}, "are the job's own"),
    ({"framework": "flask", "version": 2}, {}, "flask has no version"),
]


def test_check_refuses_what_the_framework_could_not_read(offline):
    plans = [offline.plan(tier(**fields), file=f"{i}.yaml", cache=cache) for i, (cache, fields, _) in enumerate(REFUSED)]
    lines = offline("check", *plans, expect=2, text=True).stderr.splitlines()
    for plan, (_, _, message) in zip(plans, REFUSED):
        assert any(line.startswith(plan) and message in line for line in lines), (plan, lines)


def test_the_size_limit_is_on_the_value_and_not_on_the_rows_text(preheat, db, redis):
    query = """SELECT id, ('[1,' || repeat(' ', spaces) || '2]')::json AS doc
               FROM (VALUES (1, 600000), (2, 5000000)) AS docs (id, spaces)"""
    report = preheat("run", preheat.plan(tier(query=query), cache="django",
                                         write={"max_value_size": "1KiB", "max_bad_rows": 1}))
    assert pickle.loads(redis("GET", ":1:item:1")) == {"id": 1, "doc": [1, 2]}
    assert report.counts("written", "bad") == (1, 1) and "the row's text has" in report.stdout
