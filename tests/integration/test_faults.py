"""Outages one by one, and then at random.

PREHEAT_TEST_FAULT_SEEDS=200 tests/run -k random_faults runs more seeds.
"""

import os
import random
import signal
import time

import pytest
from support.harness import make_items, sessions, tier
from support.servers import Postgres, Redis, wait_for

PACED = {"max_keys_per_second": 1000, "timeout": "1s"}
DESTRUCTIVE = {"flush", "restart redis", "restart redis from a snapshot"}


def writing(preheat, db, redis, **fields):
    make_items(db, 1000)
    job = preheat.start("run", preheat.plan(**{"redis": PACED, **fields}))
    wait_for(lambda: redis.calls("setex") > 10)
    return job


def completes(preheat, job, *arguments):
    report = job.finish()
    assert report["totals"]["written"] == report["totals"]["planned"]
    preheat("verify", "plan.yaml", *arguments)
    return report


def test_a_cut_redis_connection_is_retried(preheat, db, redis):
    job = writing(preheat, db, redis)
    assert redis("CLIENT", "KILL", "TYPE", "normal") >= 1
    completes(preheat, job)


def test_a_restart_while_loading_writes_again_what_was_lost(preheat, db, own):
    redis = own(Redis("--key-load-delay", 2000, "--loading-process-events-interval-bytes", 1024))
    preheat.env["PREHEAT_REDIS_URL"] = redis.url
    redis.client.mset({f"old:{i}": os.urandom(200) for i in range(300)})
    redis("SAVE")
    job = writing(preheat, db, redis)
    redis.stop()
    redis.start()
    assert "writing them again" in completes(preheat, job).stderr


def test_busy_is_retried(preheat, db, redis):
    redis.client.config_set("lua-time-limit", 10)
    job = writing(preheat, db, redis)
    script = redis.client.connection_pool.make_connection()
    script.send_command("EVAL", "while true do end", 0)
    job.await_log("BUSY")
    redis("SCRIPT", "KILL")
    completes(preheat, job)


@pytest.mark.parametrize("harm, message", [(lambda r: r.stop(), "refused"), (lambda r: r.signal(signal.SIGSTOP), "timed out")])
def test_an_outage_past_retry_timeout_exits_4(preheat, db, redis, harm, message):
    job = writing(preheat, db, redis, retry={"timeout": "300ms"})
    harm(redis)
    report = job.finish(4)
    assert message in report["error"] and 0 < report["totals"]["written"] < 1000


def test_a_server_that_connects_but_never_works_exits_4(preheat, db, redis):
    job = writing(preheat, db, redis, retry={"timeout": "300ms"})
    redis.client.config_set("min-replicas-to-write", 1)
    report = job.finish(4)
    assert "NOREPLICAS" in report["error"] and report.stderr.count("retrying") == 1


def test_an_early_flush_is_noticed_however_little_it_took(preheat, db, redis):
    job = writing(preheat, db, redis, gate={"min_coverage": "10%"})
    redis("FLUSHALL")
    assert "coverage" in job.finish(3)["error"]


@pytest.mark.parametrize("fields", [{}, {"hot_keys": list(range(1, 3001))}])
@pytest.mark.parametrize("fault", ["PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9)", "RAISE serialization_failure"])
def test_a_query_that_breaks_off_is_run_again(preheat, db, fields, fault):
    make_items(db, 3000, 300)
    db("CREATE FUNCTION fragile(id bigint) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN "
       f"IF id = 2500 AND NOT pg_try_advisory_xact_lock_shared(1) THEN {fault}; END IF; RETURN true; END $$")
    db("SELECT pg_advisory_lock(1)")
    query = "SELECT * FROM items WHERE fragile(id)" + (" AND id = ANY($1)" if fields else "")
    job = preheat.start("run", preheat.plan(tier(**fields, query=query)))
    job.await_log("retrying")
    db("SELECT pg_advisory_unlock(1)")
    assert completes(preheat, job).counts("planned", "duplicate", "missing") == (3000, 0, 0)


def test_a_stalled_redis_does_not_hold_the_transaction_open(preheat, db, redis):
    make_items(db, 30000, 1000)
    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(tier(query="SELECT * FROM items WHERE (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL")))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    redis.signal(signal.SIGSTOP)
    db("SELECT pg_advisory_unlock(1)")
    wait_for(lambda: not sessions(db, "xact_start IS NOT NULL"))
    redis.signal(signal.SIGCONT)
    completes(preheat, job)


@pytest.fixture(scope="module")
def fragile_postgres():
    with Postgres() as server:
        make_items(server.admin, 6000, 200)
        yield server


def restart(server):
    server.stop()
    server.start()


def freeze(redis, seconds):
    redis.signal(signal.SIGSTOP)
    time.sleep(seconds)  # the fault itself, not a wait for something
    redis.signal(signal.SIGCONT)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PREHEAT_TEST_FAULT_SEEDS", 8))))
def test_random_faults(preheat, redis, fragile_postgres, seed):
    chance, postgres = random.Random(seed), fragile_postgres
    preheat.env["PREHEAT_POSTGRES_URL"] = postgres.admin.url
    slowly = "SELECT * FROM items WHERE (id % 200 > 0 OR pg_sleep(0.02) IS NOT NULL)"
    plan = preheat.plan(
        tier(name="hot", hot_keys=preheat.ids(chance.sample(range(1, 6200), 2000)), query=slowly + " AND id = ANY($1)"),
        tier(name="rest", query=slowly, value={"format": chance.choice(["json", "hash"])}),
        rollout=[*chance.choice([[], [10, 50]]), {"keys": 100, "pause": "300ms"}],
        retry={"timeout": chance.choice(["20s", "20s", "100ms"])},
        redis={"timeout": "400ms", **chance.choice([{}, {"max_keys_per_second": 8000}])},
        write={"batch": 200, "recheck": chance.random() < 0.3, "existing": chance.choice(["overwrite", "overwrite", "keep"])})
    faults = {
        "cut redis": lambda: redis("CLIENT", "KILL", "TYPE", "normal"),
        "cut postgres": lambda: postgres.admin("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'preheat'"),
        "restart redis": lambda: restart(redis),
        "restart redis from a snapshot": lambda: (redis("SAVE"), time.sleep(0.02), restart(redis)),
        "restart postgres": lambda: restart(postgres),
        "freeze": lambda: freeze(redis, chance.uniform(0.1, 0.7)),
        "flush": lambda: redis("FLUSHALL"),
        "signal": lambda: job.process.send_signal(chance.choice([signal.SIGTERM, signal.SIGINT, signal.SIGKILL])),
    }
    job = preheat.start("run", plan)
    wait_for(lambda: redis.calls("eval"))
    injected = []
    for name in chance.choices(list(faults), k=chance.randint(1, 3)):
        time.sleep(chance.uniform(0, 0.25))
        # No job can know of a loss that comes after its last check, so those come only before its last step ends.
        if name not in DESTRUCTIVE or (job.process.poll() is None and "reach 100%" not in job.log):
            injected.append(name)
            faults[name]()
    report = job.finish(expect=None)
    print(f"seed {seed}: {injected}: exit {report.code}")

    keys = wait_for(lambda: [list(redis.client.scan_iter(count=10000))])[0]
    assert -1 not in redis.each("TTL", keys)
    held = sum(not key.startswith(b"preheat:") for key in keys)
    if report.code == 0:
        preheat("verify", preheat.write("calm.yaml", (preheat.directory / plan).read_text().replace("400ms", "10s")))
    elif report.code != -signal.SIGKILL:
        assert {3: "flush" in injected, 4: True, 130: "signal" in injected, 143: "signal" in injected}.get(report.code), report
        assert set(injected) & DESTRUCTIVE or report["totals"]["written"] <= held
        assert held <= sum(report.counts("written", "kept", "pending")) or "writing them again" in report.stderr
