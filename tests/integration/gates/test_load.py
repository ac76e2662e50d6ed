"""Rate limits, memory, and the health gates."""

import signal
import time

import pytest
from support.harness import Background, make_items, sessions, tier
from support.servers import Redis, wait_for

# It goes by CPU time, since newer servers stop the clock while a script runs.
SLOW_SCRIPT = ("local function cpu() local s, u = redis.call('INFO', 'cpu'):match('sys:(%S+).-user:(%S+)') return s + u end "
               "local started = cpu() repeat until cpu() - started > 0.04")


@pytest.mark.parametrize("limit", [{"redis": {"max_keys_per_second": 1000}}, {"postgres": {"max_rows_per_second": 1000}}])
@pytest.mark.parametrize("kind", ["query", "list"])
def test_a_rate_limit_is_never_outrun_and_holds_no_transaction(preheat, db, redis, limit, kind):
    """How close to the limit it gets is the benchmark's to say."""
    make_items(db, 1000)
    fields = {"hot_keys": preheat.ids(range(1, 1001))} if kind == "list" else {}
    started = time.monotonic()
    job = preheat.start("run", preheat.plan(tier(**fields), **limit))
    wait_for(lambda: len(redis.keys()) > 100)
    assert kind == "list" or sessions(db, "xact_start IS NOT NULL") == []
    while job.process.poll() is None:
        assert redis.calls("setex") <= (time.monotonic() - started) * 1000 + 30
    assert job.finish().counts("written") == (1000,)


@pytest.mark.parametrize("connections, role_limit, seen", [(1, -1, 1), (3, -1, 3), (3, 1, 1)])
def test_connections(preheat, postgres, db, connections, role_limit, seen):
    make_items(db, 12)
    role = db.value("SELECT current_database()")
    db(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT {role_limit}; GRANT SELECT ON items TO {role}")
    slow = tier(hot_keys=list(range(1, 13)), query="SELECT items.* FROM items, pg_sleep(0.1) WHERE id = ANY($1)")
    counts = []
    with Background(lambda: counts.append(len(sessions(db, "wait_event = 'PgSleep'"))), 0.005):
        preheat("run", preheat.plan(slow, postgres={"connections": connections}, write={"batch": 2}),
                "--postgres", postgres.database(role, role).url)
    assert max(counts) == seen


@pytest.mark.parametrize("length", [0, 30, 200, 3000])
def test_the_memory_estimate_is_within_a_quarter(preheat, db, redis, length):
    make_items(db, 20000 if length < 1000 else 3000, length)
    redis.client.config_set("maxmemory", "1gb")
    before = redis.client.info()["used_memory"]
    fields = {"hot_keys": preheat.ids(range(1, 20001))} if length == 200 else {}
    estimate = preheat("run", preheat.plan(tier(**fields)))["memory"]["estimated_bytes"]
    assert estimate == pytest.approx(redis.client.info()["used_memory"] - before, rel=0.25)


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
@pytest.mark.parametrize("kind", ["query", "list"])
def test_a_plan_that_cannot_fit_writes_nothing(preheat, db, own, policy, kind):
    make_items(db, 10000, 2000)
    small = own(Redis("--maxmemory", "5mb", "--maxmemory-policy", policy))
    plan = preheat.plan(tier(**{"hot_keys": preheat.ids(range(1, 10001))} if kind == "list" else {}))
    for command in ("preview", "run"):
        assert "cannot fit" in preheat(command, plan, "--redis", small.url, expect=3)["error"]
    assert small.calls("setex") == 0


def test_keys_that_are_there_already_need_no_new_room(preheat, db, own):
    make_items(db, 5000, 2000)
    small = own(Redis("--maxmemory", "15mb"))
    for _ in range(2):
        assert preheat("run", preheat.plan(), "--redis", small.url).counts("written") == (5000,)


def test_evictions_inside_a_step_stop_it(preheat, db, own):
    make_items(db, 10000, 2000)
    small = own(Redis("--maxmemory", "40mb", "--maxmemory-policy", "volatile-lru"))
    small("SETRANGE", "ballast", 30_000_000, "x")
    report = preheat("run", preheat.plan(write={"evict": "allow"}), "--redis", small.url, expect=3)
    assert "in the middle of a step" in report["error"] and report["final_gate"]["coverage"] < 0.95
    assert report["totals"]["pending"] > 2000


@pytest.mark.parametrize("field, tight, loose", [
    ("memory", "0.1%", "50%"), ("clients", 1, 100), ("cpu", "1%", "100%"), ("latency", "5ms", "10s"),
    ("evictions_per_second", 0, 10**9), ("db_active", 0, 100), ("db_tps", 1, 10**9),
])
def test_each_health_gate(preheat, postgres, db, redis, field, tight, loose):
    make_items(db, 10)
    redis.client.config_set("maxmemory", "20mb")
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    other = postgres.database(db.value("SELECT current_database()"))
    numbers = iter(range(10**9))
    load = {
        "cpu": lambda: redis("EVAL", SLOW_SCRIPT, 0), "latency": lambda: redis("EVAL", SLOW_SCRIPT, 0),
        "evictions_per_second": lambda: redis("SETRANGE", next(numbers), 3_000_000, "x"),
        "db_active": lambda: other("SELECT pg_sleep(0.5)"), "db_tps": lambda: other("SELECT count(*), pg_stat_force_next_flush() FROM items"),
    }.get(field, lambda: redis("PING"))
    with Background(load, 0 if field in ("db_active", "latency") else 0.002):
        report = preheat("run", preheat.plan(gate={f"max_{field}": tight, "window": "300ms"}), expect=3)
        assert f"over max_{field}" in report["error"] and report["steps"][0]["gate"][field] > 0
    preheat("run", preheat.plan(gate={f"max_{field}": loose, "window": "100ms"}))
    other.close()


def test_a_limit_that_cannot_be_measured_is_an_error(preheat, postgres, db, redis):
    make_items(db, 10)
    assert "has no maxmemory" in preheat("run", preheat.plan(gate={"max_memory": 0.9}), expect=2)["error"]
    role = db.value("SELECT current_database()")
    db(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON items TO {role}")
    report = preheat("run", preheat.plan(gate={"max_db_active": 9}), "--postgres", postgres.database(role, role).url, expect=1)
    assert "pg_read_all_stats" in report["hint"]
    redis("ACL", "SETUSER", "default", "-info")
    assert "cannot be measured" in preheat("run", preheat.plan(gate={"min_hit_rate": 0.5}), expect=1)["error"]
    assert redis.keys() == []


def test_latency_slows_the_writes_and_then_stops_them(preheat, db, redis):
    make_items(db, 50000)
    job = preheat.start("run", preheat.plan(gate={"max_latency": "15ms", "wait": "1s"}, retry={"timeout": 0},
                                            redis={"max_keys_per_second": 5000}))
    wait_for(lambda: redis.calls("setex"))
    with Background(lambda: redis.client.pipeline().eval(SLOW_SCRIPT, 0).eval(SLOW_SCRIPT, 0).execute()):
        report = job.finish(3)
    assert "slowing down" in report.stderr and "over max_latency" in report["error"]


@pytest.mark.parametrize("has_synced", [True, False])
def test_a_slow_replica_slows_the_job_and_is_not_resynced(preheat, db, redis, own, has_synced):
    make_items(db, 15000, 2000)
    redis.client.config_set("client-output-buffer-limit", "replica 4mb 4mb 0")
    redis.client.config_set("rdb-key-save-delay", 1_000_000)  # leaves time to freeze it in mid-sync
    if not has_synced:
        redis("SET", "first", 1)
    replica = own(Redis("--replicaof", "127.0.0.1", redis.port))
    wait_for(lambda: redis("SET", "first", 1) and redis.client.info().get("slave0", {}).get("offset" if has_synced else "state"))
    replica.signal(signal.SIGSTOP)
    job = preheat.start("run", preheat.plan(gate={"max_replica_lag": "2MiB"}))
    job.await_log("slowing down")
    assert redis.calls("setex") < 1100
    replica.signal(signal.SIGCONT)
    job.finish()
    wait_for(lambda: len(replica.keys()) == 15001)
    assert redis.client.info()["sync_full"] == 1
