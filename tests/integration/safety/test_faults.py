"""Outages one by one, and then at random.

PREHEAT_TEST_FAULT_SEEDS=200 tests/run -k random_faults runs more seeds.
"""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from support import oracle
from support.harness import make_items, sessions, tier
from support.servers import Postgres, Redis, wait_for

PACED = {"max_keys_per_second": 1000, "timeout": "1s"}

# The exits other than 0 that each fault allows. A fault may come too late to matter, so each allows 0, and
# Redis must then hold the whole plan. Only an outage that outlasts retry.timeout allows 4.
EXITS = {
    "cut redis": set(),
    "cut postgres": set(),
    "restart redis": set(),
    "restart redis from a snapshot": set(),
    "restart postgres": set(),
    "freeze redis": set(),
    "flush": {3},
    "SIGINT": {130},
    "SIGTERM": {143},
    "SIGKILL": {-signal.SIGKILL},
    "redis stays down": {4},
    "redis stays frozen": {4},
    "postgres stays down": {4},
}
LASTING = [name for name, exits in EXITS.items() if 4 in exits]
# A signal ends the job before other faults can show, so signals are drawn less often.
PASSING = [name for name in EXITS if name not in LASTING for _ in range(1 if name.startswith("SIG") else 3)]
DESTRUCTIVE = {"flush", "restart redis", "restart redis from a snapshot", "redis stays down"}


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


def test_writes_that_were_given_up_do_not_linger_in_the_kernel(preheat, db, redis):
    """They would arrive when the link heals, perhaps after the recheck."""
    make_items(db, 1000)
    db("UPDATE items SET name = repeat('x', 50000)")
    job = preheat.start("run", preheat.plan(redis={"max_keys_per_second": 500, "timeout": "1s"}))
    wait_for(lambda: redis.calls("setex"))
    redis.signal(signal.SIGSTOP)
    job.await_log("no answer for")
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    redis.signal(signal.SIGCONT)
    fin_wait = "04"
    assert [s for s in sockets if s[2].endswith(f":{redis.port:04X}") and s[3] == fin_wait and int(s[4][:8], 16) > 1] == []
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
        make_items(server.admin, 2000, 200)
        yield server


def restart(server):
    server.stop()
    server.start()


def freeze(redis, seconds):
    redis.signal(signal.SIGSTOP)
    time.sleep(seconds)  # the fault itself, not a wait for something
    redis.signal(signal.SIGCONT)


def random_plan(chance, preheat, retry_timeout):
    slowly = "SELECT * FROM items WHERE (id % 100 > 0 OR pg_sleep(0.005) IS NOT NULL)"
    return {
        "ttl": {"base": "1h"},
        "tiers": [tier(name="hot", hot_keys=preheat.ids(chance.sample(range(1, 2100), 700)), query=slowly + " AND id = ANY($1)"),
                  tier(name="rest", query=slowly, value={"format": chance.choice(["json", "hash"])})],
        "rollout": [*chance.choice([[], [10, 50]]), {"keys": 100, "pause": "300ms"}],
        "retry": {"timeout": retry_timeout},
        "redis": {"timeout": "400ms", **chance.choice([{}, {"max_keys_per_second": 8000}])},
        "write": {"batch": 100, "recheck": chance.random() < 0.3, "existing": chance.choice(["overwrite", "overwrite", "keep"])}}


@pytest.mark.parametrize("seed", range(int(os.environ.get("PREHEAT_TEST_FAULT_SEEDS", 8))))
def test_random_faults(preheat, redis, fragile_postgres, seed):
    chance, postgres = random.Random(seed), fragile_postgres
    preheat.env["PREHEAT_POSTGRES_URL"] = postgres.admin.url
    is_lasting = seed % 6 == 5
    names = [chance.choice(LASTING)] if is_lasting else chance.choices(PASSING, k=chance.randint(1, 3))
    plan = random_plan(chance, preheat, "200ms" if is_lasting else "60s")
    model, since = oracle.Model(plan, postgres.admin, preheat.directory), time.time()
    faults = {
        "cut redis": lambda: redis("CLIENT", "KILL", "TYPE", "normal"),
        "cut postgres": lambda: postgres.admin("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'preheat'"),
        "restart redis": lambda: restart(redis),
        "restart redis from a snapshot": lambda: restart(redis),
        "restart postgres": lambda: restart(postgres),
        "freeze redis": lambda: freeze(redis, chance.uniform(0.1, 0.6)),
        "flush": lambda: redis("FLUSHALL"),
        "SIGINT": lambda: job.process.send_signal(signal.SIGINT),
        "SIGTERM": lambda: job.process.send_signal(signal.SIGTERM),
        "SIGKILL": lambda: job.process.kill(),
        "redis stays down": redis.stop,
        "redis stays frozen": lambda: redis.signal(signal.SIGSTOP),
        "postgres stays down": postgres.stop,
    }
    job = preheat.start("run", preheat.plan(**plan))
    # A server that is down at the start is not waited for, so the faults begin once both have answered.
    wait_for(lambda: job.process.poll() is not None or (redis.calls("eval") and sessions(postgres.admin, "query <> ''")))
    injected = []
    for name in names:
        if name == "restart redis from a snapshot":
            redis("SAVE")
        time.sleep(chance.uniform(0, 0.12))
        # No job can know of a loss that comes after its last check, so those come only before its last step ends.
        if name not in DESTRUCTIVE or (job.process.poll() is None and "reach 100%" not in job.log):
            injected.append(name)
            faults[name]()
    report = job.finish(expect=None)
    print(f"seed {seed}: {injected}: exit {report.code}")
    for server in (redis, postgres):
        if server.process is None:
            server.start()
    redis.signal(signal.SIGCONT)

    assert report.code in {0}.union(*(EXITS[name] for name in injected)), report.stderr
    held = wait_for(lambda: [oracle.read(redis)])[0]
    oracle.assert_holds(model.keys, held, since, may_lack=model.keys if report.code else ())
    assert -1 not in redis.each("TTL", list(redis.client.scan_iter("preheat:*", 10000)))
    if report.code == 0:
        assert sum(report.counts("written", "kept")) == len(model.keys)
    elif report.code != -signal.SIGKILL:
        written, removed = report.counts("written", "invalidated")  # a stop removes what it has not rechecked
        assert plan["write"]["recheck"] or removed == 0
        assert set(injected) & DESTRUCTIVE or written - removed <= len(held)
        assert len(held) <= sum(report.counts("written", "kept", "pending")) or "writing them again" in report.stderr
