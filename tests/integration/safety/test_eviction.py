"""With no safety setting, no command makes Redis evict, and none is refused for keys that it only replaces."""

import json
import re

import pytest
from support.harness import Background, make_items, tier
from support.servers import Postgres, wait_for

SESSIONS = 20000
SESSION_SCRIPT = "for i = ARGV[1], ARGV[2] do redis.call('SETEX', 'session:' .. redis.sha1hex(i), 900, string.rep('s', 300)) end"


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture(autouse=True)
def shop(db, redis):
    make_items(db, 4000, 1900)  # 8.6 MB in Redis
    db("CREATE PUBLICATION preheat FOR ALL TABLES")
    redis("EVAL", SESSION_SCRIPT, 0, 1, SESSIONS)
    redis("CONFIG", "SET", "maxmemory-policy", "volatile-lru")


def leave_free(redis, kib):
    redis("CONFIG", "SET", "maxmemory", redis.client.info()["used_memory"] + kib * 1024)


def evicted(redis):
    return redis.client.info()["evicted_keys"]


def items(redis):
    redis("CONFIG", "SET", "maxmemory", 0)  # the reply could make it evict
    return redis.client.keys("item:*")


@pytest.mark.parametrize("policy", ["volatile-lru", "allkeys-random", "noeviction"])
@pytest.mark.parametrize("command", [["run"], ["refresh"], ["follow"], ["preview"], ["drill", "--duration", "100ms"]], ids=lambda c: c[0])
def test_a_plan_that_does_not_fit_in_free_memory_adds_nothing(preheat, redis, command, policy):
    redis("CONFIG", "SET", "maxmemory-policy", policy)
    leave_free(redis, 3000)
    report = preheat(*command, preheat.plan(tier(hot_keys=preheat.ids(range(1, 4001)))), expect=3)
    assert re.search(r'cannot fit.* "session:\*" \(about (19,9|20,0).. keys, 8.. MiB', report["error"])
    assert ("evict: allow" in report["hint"]) == (policy != "noeviction")
    assert evicted(redis) == 0 and items(redis) == [] and report.get("evicted", 0) == 0


def test_evictions_that_the_plan_allows_are_reported(preheat, redis):
    leave_free(redis, 3000)
    redis("CONFIG", "SET", "maxmemory-policy", "volatile-ttl", "maxmemory-samples", 64)
    report = preheat("run", preheat.plan(write={"evict": "allow"}))
    assert 1000 < evicted(redis) - 50 < report["evicted"] <= evicted(redis) and f"evicted {report['evicted']:,} keys" in report["warnings"][0]


@pytest.mark.parametrize("command", ["preview", "run", "refresh", "follow"])
def test_memory_that_cannot_be_read_needs_leave_to_evict(preheat, redis, command):
    redis("ACL", "SETUSER", "blind", "on", "nopass", "~*", "+@all", "-info")
    url = redis.url.replace("//", "//blind:x@")
    assert "evict: allow" in preheat(command, preheat.plan(), "--redis", url, expect=3)["hint"] and items(redis) == []
    assert preheat("run", preheat.plan(write={"evict": "allow"}), "--redis", url)["evicted"] is None


def test_evict_is_no_setting_of_a_tier(offline):
    assert "top of the plan" in offline("check", offline.plan(tier(write={"evict": "allow"})), expect=2)["error"]


@pytest.mark.parametrize("gate, words", [({"max_memory": "70%"}, "gate.max_memory"), ({"max_evictions_per_second": 0}, "evictions")])
def test_the_gates_limits_on_memory_hold_inside_a_step(preheat, redis, gate, words):
    leave_free(redis, 6000)
    limit = redis.client.info()["maxmemory"] * (0.7 if "max_memory" in gate else 1.01)
    report = preheat("run", preheat.plan(write={"evict": "allow"}, gate={**gate, "window": "50ms"}, redis={"max_keys_per_second": 8000}), expect=3)
    assert words in report["error"] and 0 < report["totals"]["written"] < 3600 and redis.client.info()["used_memory"] < limit


@pytest.mark.parametrize("fields", [{}, {"hot_keys": list(range(1, 4001))}, {"value": "hash"}], ids=["query", "list", "hash"])
def test_a_rerun_replaces_its_keys_in_a_nearly_full_redis(preheat, db, redis, fields):
    plan = preheat.plan(tier(**fields))
    preheat("run", plan)
    db("UPDATE items SET name = translate(name, 'x', 'y')")
    leave_free(redis, 300)  # less than the reserve
    assert preheat("run", plan).counts("written") == (4000,) and evicted(redis) == 0
    assert b"y" in (redis("HGET", "item:4000", "name") if "value" in fields else redis("GET", "item:4000"))


def test_values_that_have_grown_need_room_too(preheat, db, redis):
    preheat("run", preheat.plan())
    db("UPDATE items SET name = name || name")
    leave_free(redis, 2000)
    report = preheat("run", "plan.yaml", expect=3)
    assert "before Redis is full" in report["error"] and '"session:*"' in report["error"] and evicted(redis) == 0
    assert len(items(redis)) == 4000


def test_the_doubling_of_redis_tables_is_allowed_for(preheat, db, redis):
    redis("EVAL", "for i = 1, 131072 - 20000 - 2200 do redis.call('SETEX', i, 900, '') end", 0)
    db("UPDATE items SET name = left(name, 1000)")
    leave_free(redis, 7200)  # the keys take 4.6 MB, and the tables 4 MB more
    assert "before Redis is full" in preheat("run", preheat.plan(), expect=3)["error"] and evicted(redis) == 0


def test_a_refresh_that_does_not_fit_still_replaces_the_keys_that_exist(preheat, redis):
    preheat("run", preheat.plan(tier(query="SELECT * FROM items WHERE id > 3000")))
    redis("EVAL", "for i = 3001, 4000 do redis.call('EXPIRE', 'item:' .. i, 60) end", 0)
    leave_free(redis, 2000)
    assert preheat("refresh", preheat.plan(), expect=3).counts("written", "pending") == (1000, 3000)
    assert evicted(redis) == 0 and min(redis.each("TTL", items(redis))) > 3000


def test_reading_values_does_not_make_redis_evict(preheat, db, redis):
    db("DELETE FROM items WHERE id > 400; UPDATE items SET name = repeat(name, 10)")
    preheat("run", preheat.plan())
    leave_free(redis, 500)
    for command in (["verify"], ["refresh", "--changed"], ["preview"]):
        preheat(*command, "plan.yaml")
        assert evicted(redis) == 0, command


def test_one_large_field_among_many_does_not_hide_a_hash_s_size(preheat, db, redis):
    small = ", ".join(f"{n} AS field_{n}" for n in range(60))
    plan = preheat.plan(tier(value="hash", query=f"SELECT id, repeat(name, 20) AS name, {small} FROM items WHERE id <= 400"))
    preheat("run", plan)
    leave_free(redis, 900)
    preheat("preview", plan)
    assert evicted(redis) == 0


def test_a_running_follow_removes_a_key_that_it_has_no_room_for(preheat, db, redis):
    leave_free(redis, 12000)
    ready = preheat.directory / "ready"
    job = preheat.start("follow", preheat.plan(), "--ready-file", ready)
    wait_for(ready.exists)
    db("UPDATE items SET name = repeat('z', 200000) WHERE id <= 40")
    db("UPDATE items SET name = 'short' WHERE id = 41")
    wait_for(lambda: redis("STRLEN", "item:41") < 100)
    sizes = redis.each("STRLEN", [f"item:{i}" for i in range(1, 41)])
    assert {size // 100000 for size in sizes} == {0, 2} and min(sizes) == 0 and evicted(redis) == 0

    db("INSERT INTO items SELECT g, repeat('n', 2000) FROM generate_series(4001, 9000) g")
    db("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")  # a gap, and so a repair
    job.await_log("compared the whole plan", 2)
    wait_for(ready.exists)
    assert evicted(redis) == 0 and "do not fit" in job.log


def test_a_busy_cache_with_room_is_no_alarm(preheat, db, redis):
    leave_free(redis, 12000)

    def application():  # it changes one row in 40, so however long the jobs take, verify's 5% is not reached
        (changed,), = db("UPDATE items SET name = name || '+' WHERE id = (SELECT 40 * (1 + (random() * 99)::int)) RETURNING id")
        redis("DEL", f"item:{changed}")

    with Background(application, 0.002):
        for _ in range(2):
            assert preheat("run", preheat.plan()).counts("written") == (4000,)
            preheat("verify", "plan.yaml", "--sample", 1000)
    names = dict(db("SELECT id, name FROM items"))
    assert all(row["name"] == names[row["id"]] for row in map(json.loads, redis.client.mget(items(redis))))
