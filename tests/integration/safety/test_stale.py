"""With no safety setting, a job leaves no stale value: not when it is stopped, and not from an earlier plan."""

import json
import random
import signal

import pytest
from support.harness import LOOKUP, Background, make_items, reading, tier
from support.servers import wait_for

JOINED = "SELECT items.*, 1 AS one FROM items JOIN (VALUES (1)) v ON true"
KINDS = {"plain": {}, "joined": {"query": JOINED}, "split": {"query": JOINED, "split_by": "id"},
         "list": {"query": JOINED + " WHERE id = ANY($1)", "hot_keys": {"query": "SELECT id FROM items"}}}


def stale(db, redis):
    names = dict(db("SELECT id, name FROM items"))
    return [row["id"] for row in map(json.loads, redis.client.mget(redis.keys() or ["none"])) if names.get(row["id"]) != row["name"]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stop", ["signal", "deadline"])
def test_a_stop_leaves_no_stale_key_and_most_of_what_was_written(preheat, db, redis, kind, stop):
    make_items(db, 40000)
    chance = random.Random(1)

    def application():
        ids = chance.sample(range(1, 40001), 100)
        db("UPDATE items SET name = name || '+' WHERE id = ANY(%s)", ids)
        redis.client.delete(*(f"item:{i}" for i in ids))

    plan = preheat.plan(tier(**KINDS[kind]), redis={"max_keys_per_second": 4000})
    with Background(application, 0.05):
        job = preheat.start("run", plan, *(["--deadline", "3s"] if stop == "deadline" else []))
        if stop == "signal":
            wait_for(lambda: redis.client.dbsize() > 8000)
            job.process.send_signal(signal.SIGTERM)
        report = job.finish(4 if stop == "deadline" else 143)
    assert stale(db, redis) == [] and report.counts("unchecked") == (0,)
    assert len(redis.keys()) > report["totals"]["written"] * 0.8 - 4000


def test_a_step_that_a_bad_row_ends_is_rechecked_and_stays(preheat, db, redis):
    make_items(db, 50)
    db("UPDATE items SET name = repeat('x', 500) WHERE id = 41")
    assert preheat("run", preheat.plan(write={"max_value_size": 100}), expect=1).counts("written", "unchecked") == (40, 0)
    assert len(redis.keys()) == 40


@pytest.mark.parametrize("fields", [{}, {"hot_keys": list(range(1, 21))}, {"value": {"rows": "many"}}, {"value": "hash"}])
def test_a_column_with_the_time_or_chance_does_not_hide_a_change(preheat, db, redis, fields):
    make_items(db, 20)
    db("CREATE FUNCTION held() RETURNS bool RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL; SELECT pg_advisory_lock(1)")
    query = "SELECT *, now() AS at, extract(epoch FROM now())::int AS second, floor(random() * 3) AS lot FROM items WHERE (SELECT held())"
    job = preheat.start("run", preheat.plan(tier(**fields, query=query + " AND id = ANY($1)" * ("hot_keys" in fields))))
    wait_for(lambda: db("SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'"))
    db("UPDATE items SET name = 'new' WHERE id = 7")
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("written", "invalidated") == (20, 1) and len(redis.keys()) == 19 and not redis("EXISTS", "item:7")


@pytest.mark.parametrize("value", ["json", "hash"])
@pytest.mark.parametrize("command", ["run", "refresh"])
def test_keep_gives_more_time_only_to_a_value_that_equals_its_row(preheat, db, redis, command, value):
    make_items(db, 20)
    plan = preheat.plan(tier(value=value), write={"existing": "keep"})
    preheat("run", plan)
    redis.client.expire("item:1", 20), redis.client.expire("item:2", 20)
    db("UPDATE items SET name = 'new' WHERE id = 2")
    assert preheat(command, plan).counts("kept") == (20,)
    assert redis("TTL", "item:1") > 3000 and 0 < redis("TTL", "item:2") <= 20


def test_under_keep_a_recheck_leaves_what_the_job_did_not_write(preheat, db, redis):
    make_items(db, 20)
    db("CREATE FUNCTION held() RETURNS bool RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL; SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(tier(hot_keys=[1, 2], query=LOOKUP + " AND (SELECT held())"), write={"existing": "keep"}))
    wait_for(lambda: db("SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'"))
    db("UPDATE items SET name = 'new'")
    redis("SETEX", "item:1", 100, "the application's")
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("written", "kept", "invalidated") == (1, 1, 1) and redis.keys() == [b"item:1"]


def test_a_run_removes_a_listed_key_whose_row_is_gone(preheat, db, redis):
    make_items(db, 20)
    plan = preheat.plan(tier(hot_keys=list(range(1, 21))))
    preheat("run", plan)
    db("DELETE FROM items WHERE id <= 3")
    redis("SETEX", "item:2", 60, "null")
    assert preheat("run", plan).counts("missing", "removed") == (3, 2)
    assert redis.client.mget("item:1", "item:2", "item:3") == [None, b"null", None]


@pytest.mark.parametrize("fields", [{"query": "SELECT * FROM items ORDER BY name"}, {"hot_keys": [1, 2, 3]}], ids=["query", "list"])
def test_two_rows_that_give_one_key_different_values_are_a_bad_row(preheat, db, redis, fields):
    db("CREATE TABLE items (id int, name text); INSERT INTO items VALUES (1, 'a'), (1, 'a'), (2, 'acme'), (2, 'zenith'), (3, 'c')")
    report = preheat("run", preheat.plan(tier(**fields)), expect=1)
    assert '"item:2": another row gives the same key' in report["error"] and not redis("EXISTS", "item:2")
    plan = preheat.plan(tier(**fields), write={"max_bad_rows": 1})
    assert preheat("run", plan).counts("bad", "duplicate") == (1, 1) and redis.keys() == [b"item:1", b"item:3"]
    redis("SETEX", "item:2", 100, '{"id":2,"name":"acme"}')
    assert any("two rows" in finding for finding in preheat("verify", plan, expect=3)["findings"])


def test_rows_that_a_policy_hides_stop_every_command(preheat, postgres, db, redis):
    make_items(db, 100)
    plan = preheat.plan(tier(hot_keys=list(range(1, 101)), missing={"value": "null"}))
    preheat("run", plan)
    role = f"tenant_{db.value('SELECT current_database()')}"
    db(f"""CREATE ROLE {role} LOGIN; GRANT SELECT ON items TO {role};
           ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON items USING (id <= 10)""")
    url, before = db.url.replace("postgres@", f"{role}@"), redis.client.mget(redis.keys())
    filtered = preheat.plan(tiers=[], blooms=[{"key": "ids", "query": "SELECT id FROM items"}], file="filter.yaml")
    for arguments in (["run", plan], ["refresh", plan, "--changed"], ["run", filtered]):
        assert "row_security: on" in preheat(*arguments, "--postgres", url, expect=3)["hint"]
    assert redis.client.mget(redis.keys()) == before
    relying = preheat.plan(tier(key="own:{id}"), postgres={"row_security": "on"})
    assert preheat("run", relying, "--postgres", url).counts("written") == (10,)


@pytest.mark.parametrize("fields", [{}, {"hot_keys": list(range(1, 101))}, {"copies": 2}], ids=["query", "list", "copies"])
def test_a_wrong_run_is_named_and_undone(preheat, db, redis, fields):
    make_items(db, 100)
    preheat("run", preheat.plan(tier(**fields)))
    condition = " AND id = ANY($1)" * ("hot_keys" in fields)
    plan = preheat.plan(tier(**fields, query="SELECT * FROM items WHERE id <= 70" + condition))
    report = preheat("run", plan)
    if "hot_keys" in fields:  # it can name them, so the run itself removes them
        assert report.counts("removed") == (30,) and report["warnings"] == []
        plan = preheat.plan(tier(hot_keys=list(range(1, 41))))
        report = preheat("run", plan)
    assert "still has 30 keys" in report["warnings"][0] and "purge plan.yaml --outside --yes" in report["warnings"][0]
    assert preheat("run", plan)["warnings"] == []

    copies, others = fields.get("copies", 1), {"item:7:reviews": "x", "item:500" + ":1" * ("copies" in fields): "a guest's"}
    redis.client.mset(others)
    before = redis.keys()
    assert preheat("purge", plan, "--outside").counts("present") == (30 * copies,) and redis.keys() == before
    assert preheat("purge", plan, "--outside", "--yes").counts("removed") == (30 * copies,)
    kept = 40 if "hot_keys" in fields else 70
    assert {int(key.split(b":")[1]) for key in redis.keys() if key.decode() not in others} == set(range(1, kept + 1))
    assert redis.client.exists(*others) == 2


def test_outside_trusts_neither_an_empty_tier_nor_a_part_of_the_plan(preheat, db, redis):
    make_items(db, 10)
    preheat("run", preheat.plan())
    assert "whole plan" in preheat("purge", "plan.yaml", "--outside", "--yes", "--shard", "0/2", expect=2)["error"]
    db("TRUNCATE items")
    assert "no row" in preheat("purge", "plan.yaml", "--outside", "--yes", expect=3)["error"] and len(redis.keys()) == 10


def test_verify_allows_a_busy_cache_its_deletes_but_no_wrong_value(preheat, db, redis):
    make_items(db, 1000)
    preheat("run", preheat.plan())
    redis("DEL", "item:1")
    preheat("verify", "plan.yaml", expect=3)  # nobody uses this Redis
    with reading(redis, ["item:2"]):
        report = preheat("verify", "plan.yaml", "--sample", 1000)
        assert report.counts("absent") == (1,) and report["findings"] == []
        db("UPDATE items SET name = 'new' WHERE id = 3")
        assert preheat("verify", "plan.yaml", expect=3).counts("different") == (1,)
        redis.client.delete(*(f"item:{i}" for i in range(3, 100)))
        assert preheat("verify", "plan.yaml", expect=3).counts("absent") == (98,)


def test_verify_looks_again_at_a_row_that_changed_under_it(preheat, db, redis):
    make_items(db, 100)
    db("CREATE FUNCTION held() RETURNS bool RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL")
    preheat("run", preheat.plan(tier(query="SELECT * FROM items WHERE (SELECT held())")))
    db("SELECT pg_advisory_lock(1)")
    with reading(redis, ["item:2"]):
        job = preheat.start("verify", "plan.yaml")
        wait_for(lambda: db("SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'"))
        db("UPDATE items SET name = 'new' WHERE id = 3")
        redis("SETEX", "item:3", 100, '{"id":3,"name":"new"}')
        db("SELECT pg_advisory_unlock(1)")
        assert job.finish().counts("checked", "different") == (100, 0)


def test_a_gate_that_rose_but_not_enough_names_the_cold_patterns(preheat, db, redis):
    make_items(db, 20)
    with reading(redis, [f"item:{i}" for i in range(1, 21)] + [f"review:{i}" for i in range(10)]):
        report = preheat("run", preheat.plan(gate={"min_hit_rate": "80%", "window": "200ms", "min_lookups": 30}), expect=3)
    assert 'still misses "review:*";' in report["hint"] and "does the application read" not in report["hint"]


@pytest.mark.parametrize("fields", [
    {"query": "SELECT *, now() AS at FROM items WHERE id < 9 UNION ALL SELECT *, now() FROM items WHERE id >= 9"},
    {"query": "SELECT *, id * random() AS lot FROM items", "write": {"may_differ": ["lot"]}}])
def test_other_columns_that_never_repeat_keep_their_keys(preheat, db, redis, fields):
    make_items(db, 20)
    assert preheat("run", preheat.plan(tier(**fields))).counts("written", "invalidated") == (20, 0)


def test_a_recheck_that_deletes_most_keys_says_so(preheat, db):
    make_items(db, 5000)
    assert "most of its rows" in preheat("run", preheat.plan(tier(query="SELECT * FROM items ORDER BY random() LIMIT 500")))["warnings"][0]


@pytest.mark.parametrize("options", [[], ["--over", "1m"]])
def test_purge_leaves_a_key_with_no_ttl_unless_the_plan_may_overwrite(preheat, db, redis, options):
    make_items(db, 3)
    preheat("run", preheat.plan())
    redis("PERSIST", "item:1")
    assert "Any that have no TTL will stay" in preheat("purge", "plan.yaml", *options, text=True).stdout
    report = preheat("purge", "plan.yaml", "--yes", *options)
    assert report.counts("removed") == (2,) and redis("TTL", "item:1") == -1 and '"item:1"' in report["warnings"][0]
    preheat("purge", preheat.plan(write={"existing": "overwrite"}), "--yes", *options)
    assert redis("TTL", "item:1") != -1


def test_outside_leaves_a_lock_and_a_queue_that_fit_a_text_id(preheat, db, redis):
    db("CREATE TABLE teas AS SELECT unnest('{green,hidden}'::text[]) AS slug, 1 AS price")
    preheat("run", preheat.plan(tier(key="p:{slug}", query="SELECT * FROM teas")))
    redis("SETEX", "p:lock", 30, "token")
    redis.client.pipeline().rpush("p:queue", "job").expire("p:queue", 3000).execute()
    preheat("purge", preheat.plan(tier(key="p:{slug}", query="SELECT * FROM teas WHERE slug = 'green'")), "--outside", "--yes")
    assert redis.keys() == [b"p:green", b"p:lock", b"p:queue"]
