"""The lease, signals, the deadline and --resume."""

import signal

import pytest
from support.harness import make_items, rows_read, sessions, tier
from support.servers import Postgres, wait_for

PAUSED = {"rollout": [{"keys": 50, "pause": "10m"}, 100]}
SLEEPING = tier(query="SELECT 1 AS id FROM pg_sleep(600)")


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 100)


def leases(redis):
    return list(redis.client.scan_iter("preheat:lock:*", 10000))


def paused_run(preheat):
    job = preheat.start("run", preheat.plan(**PAUSED, name="same", file="paused.yaml"))
    job.await_log("pausing")
    return job


def test_a_second_run_waits_out_one_lease_and_exits_5(preheat, redis):
    paused_run(preheat)
    preheat("run", preheat.plan(name="other"))
    assert "holds the lock" in preheat("run", preheat.plan(name="same"), expect=5)["error"]
    assert 0 < redis("TTL", *leases(redis)) <= 15


def test_a_dead_runs_lease_is_taken_when_it_lapses(preheat, redis):
    paused_run(preheat).process.kill()
    job = preheat.start("run", preheat.plan(name="same"))
    job.await_log("waiting")
    redis("PEXPIRE", *leases(redis), 1)
    job.finish()
    assert leases(redis) == []


def test_an_evicted_lease_is_retaken_and_a_stolen_one_is_left(preheat, redis):
    job = paused_run(preheat)
    (lease,) = leases(redis)
    redis("DEL", lease)
    wait_for(lambda: leases(redis))
    redis("SET", lease, "thief")
    job.finish(5)
    assert redis("GET", lease) == b"thief"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_cancels_a_slow_query(preheat, db, redis, number):
    job = preheat.start("run", preheat.plan(tier(name="first"), SLEEPING))
    wait_for(lambda: sessions(db, "wait_event = 'PgSleep'") and len(redis.keys()) == 100)
    job.process.send_signal(number)
    report = job.finish(128 + number)
    assert report["status"] == "interrupted" and report.counts("planned", "written") == (None, 100)
    assert leases(redis) == []
    wait_for(lambda: not sessions(db))


def test_a_signal_ends_a_gates_wait(preheat, redis):
    job = preheat.start("run", preheat.plan(gate={"window": "10m", "min_hit_rate": 0.5}))
    job.await_log("measuring")
    job.process.terminate()
    assert job.finish(143)["steps"][0]["gate"] is None and leases(redis) == []


def test_a_signal_ends_the_job_when_both_servers_are_frozen(preheat, redis, own):
    server = own(Postgres())
    job = preheat.start("run", preheat.plan(SLEEPING, redis={"timeout": "10m"}), "--postgres", server.admin.url)
    wait_for(lambda: sessions(server.admin, "wait_event = 'PgSleep'"))
    server.signal(signal.SIGSTOP)
    redis.signal(signal.SIGSTOP)
    job.process.terminate()
    assert job.finish(143)["status"] == "interrupted"


def test_a_report_at_full_speed_counts_exactly_what_redis_holds(preheat, redis):
    job = preheat.start("run", preheat.plan(tier(query="SELECT generate_series(1, 1e9::int) AS id"), write={"recheck": False}))
    wait_for(lambda: redis.client.dbsize() > 20000)
    job.process.terminate()
    assert job.finish(143).counts("written") == (len(redis.keys()),)


def test_the_deadline_exits_4(preheat, db, redis):
    assert "deadline" in preheat("run", preheat.plan(SLEEPING), "--deadline", "1s", expect=4)["error"]
    assert leases(redis) == []
    wait_for(lambda: not sessions(db))


@pytest.mark.parametrize("fields", [{}, {"hot_keys": list(range(1, 101))}])
def test_resume_writes_only_what_is_due(preheat, db, redis, fields):
    job = paused_run(preheat)
    job.process.terminate()
    job.finish(143)
    redis("EXPIRE", "item:1", 60)
    db("CREATE EXTENSION pg_stat_statements")
    before = rows_read(db)
    plan = preheat.plan(tier(**fields), write={"compare": "off", "recheck": False})  # which would read rows too
    assert preheat("run", plan, "--resume").counts("written", "kept") == (51, 49)
    assert rows_read(db) - before == (51 if fields else 100)
    preheat("verify", plan)
    assert preheat("run", plan, "--resume").counts("written", "kept") == (0, 100)
    assert preheat("run", preheat.plan(tier(**fields), write={"recheck": True}), "--resume").counts("kept") == (100,)
