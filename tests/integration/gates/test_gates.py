"""The two hit rates, checked between steps."""

import pytest
from support.harness import item_keys, make_items, reading, sessions, tier
from support.servers import Redis, wait_for

GATE = {"window": "200ms", "min_lookups": 20}


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 100)


def verdicts(report):
    gates = [step["gate"] for step in report["steps"]] + [report["final_gate"]]
    return [gate and gate["verdict"] for gate in gates]


def test_a_cold_cache_passes_while_the_warming_helps(preheat, redis):
    with reading(redis, item_keys(range(1, 101))):
        report = preheat("run", preheat.plan(rollout=[10, 50, 100], gate={**GATE, "min_hit_rate": "80%"}))
    assert [step["gate"]["hit_rate"] for step in report["steps"]] == [0, 0.1, 0.5]
    assert [step["gate"]["coverage"] for step in report["steps"]] == [None, 1, 1]
    assert report["final_gate"]["hit_rate"] == 1 and verdicts(report) == ["pass"] * 4


def test_coverage_does_not_make_redis_measure_the_keys(preheat, own):
    node = own(Redis())
    node.client.config_set("slowlog-log-slower-than", 0)
    node.client.config_set("slowlog-max-len", 10000)
    report = preheat("run", preheat.plan(), "--redis", node.url)
    asked = {entry["command"] for entry in node.client.slowlog_get(10000)}
    assert report["final_gate"]["coverage"] == 1
    assert {f"MEMORY USAGE item:{i} SAMPLES 1".encode() for i in range(1, 101)} <= asked


def test_a_gate_on_an_idle_cache_says_why_it_waits_and_why_it_passes(preheat):
    log = preheat("run", preheat.plan(gate={**GATE, "min_hit_rate": "80%"})).stderr
    assert log.count("measuring the live hit rate for 200ms (gate.window)") == 2
    assert log.count("too little traffic to judge the hit rate (0 lookups, and min_lookups is 20)") == 2
    assert "gate:" not in preheat("run", preheat.plan()).stderr


def test_keys_that_nobody_reads_block_the_second_step(preheat, redis):
    with reading(redis, [f"item::{i}" for i in range(100)]):
        report = preheat("run", preheat.plan(rollout=[10, 50, 100], gate={**GATE, "min_hit_rate": 0.8}), expect=3)
    assert verdicts(report) == ["pass", "fail", None]
    assert "blocked before step 2: live hit rate 0%" in report["error"] and '"item:1"' in report["hint"]
    assert report.counts("written", "pending") == (10, 90) and len(redis.keys()) == 10


@pytest.mark.parametrize("rollout, floor, written", [([100], {"min_hit_rate": "60%"}, 100),
                                                     ([{"keys": 50, "min_hit_rate": "30%"}, 100], {}, 50)])
def test_floors_that_are_strict(preheat, redis, rollout, floor, written):
    with reading(redis, item_keys(range(1, 201))):
        assert preheat("run", preheat.plan(rollout=rollout, gate={**GATE, **floor}), expect=3).counts("written") == (written,)


def test_a_drop_from_the_baseline_blocks(preheat, redis):
    redis("SET", "other", 1)
    with reading(redis, ["other"] * 50):
        job = preheat.start("run", preheat.plan(rollout=[{"keys": 50, "pause": "1s"}, 100], gate={**GATE, "max_hit_rate_drop": "5%"}))
        job.await_log("pausing")
        redis("DEL", "other")
        assert "was 100% before" in job.finish(3)["error"]


def test_wait_keeps_measuring(preheat, redis):
    with reading(redis, ["late"] * 50):
        job = preheat.start("run", preheat.plan(gate={**GATE, "min_hit_rate": 0.9, "wait": "1m"}))
        job.await_log("waiting")
        redis("SET", "late", 1)
        assert job.finish()["final_gate"]["hit_rate"] >= 0.9


@pytest.mark.parametrize("lookups", [0, 2])
def test_few_lookups_are_no_traffic(preheat, redis, lookups):
    redis("SET", "hit", 1)
    job = preheat.start("run", preheat.plan(gate={"window": "700ms", "min_hit_rate": 0.9}, write={"existing": "keep"}))
    job.await_log("measuring")
    redis.each("GET", ["hit", "miss"][:lookups])
    report = job.finish()
    assert verdicts(report) == ["no_traffic"] * 2
    assert report["final_gate"]["hit_rate"] is None and report["final_gate"]["lookups"] == 0


def test_own_reads_are_left_out_when_there_is_no_window(preheat):
    assert preheat("run", preheat.plan(write={"existing": "keep"}))["final_gate"]["lookups"] == 0


def test_the_lookups_of_its_scripts_are_left_out_too(preheat, redis):
    redis("SETEX", "item:1", 60, "none")
    redis("SETEX", "item:2", 60, "newer")
    redis("HSET", "hash:1", "name", "newer")
    redis("EXPIRE", "hash:1", 60)
    plan = preheat.plan(tier(hot_keys=[1, 2, 3], missing={"value": "none", "ttl": "1m"}),
                        tier(name="hashes", key="hash:{id}", value={"format": "hash"}), write={"existing": "keep", "compare": "warn"})
    report = preheat("run", plan)
    assert report.counts("written", "kept") == (101, 2) and report["final_gate"]["lookups"] == 0


def test_no_traffic_can_be_a_failure(preheat, redis):
    assert "no traffic" in preheat("run", preheat.plan(gate={**GATE, "on_no_traffic": "fail"}), expect=3)["error"]
    assert redis.keys() == []


def test_a_counter_reset_voids_the_window(preheat, redis):
    redis.client.mget(["miss"] * 100000)
    redis("SET", "hit", 1)
    with reading(redis, ["hit"] * 10):
        job = preheat.start("run", preheat.plan(gate={"window": "1s", "min_hit_rate": 0.9}))
        job.await_log("measuring")
        reads = redis.calls("mget")
        wait_for(lambda: redis.calls("mget") > reads + 30)
        redis.client.config_resetstat()
        report = job.finish()
    assert "measuring again" in report.stderr and report["steps"][0]["gate"]["hit_rate"] == 1


@pytest.mark.parametrize("harm, gate, coverage", [(("FLUSHALL",), {}, 0), (("DEL", *item_keys(range(1, 7))), {}, 0.4),
                                                  (("DEL", *item_keys(range(1, 4))), {"min_coverage": "95%"}, 0.7)])
def test_coverage_catches_lost_keys_tier_by_tier(preheat, db, redis, harm, gate, coverage):
    plan = preheat.plan(tier(name="hot", hot_keys=list(range(1, 11))),
                        tier(key="cold:{id}", query="SELECT generate_series(1, 5000) AS id"),
                        rollout=[{"keys": 50, "pause": "1s"}, 100], gate=gate)
    job = preheat.start("run", plan)
    job.await_log("pausing")
    assert sessions(db, "xact_start IS NOT NULL") == []
    redis(*harm)
    report = job.finish(3)
    assert report["steps"][1]["gate"]["coverage"] == coverage and 'tier "hot"' in report["error"]


def test_keys_past_their_ttl_do_not_count_as_lost(preheat):
    report = preheat("run", preheat.plan(ttl={"base": "1s"}, rollout=[{"keys": 50, "pause": "1200ms"}, 100]))
    assert report["steps"][1]["gate"]["coverage"] is None


def paused_at_half(preheat, **fields):
    job = preheat.start("run", preheat.plan(rollout=[{"keys": 50, "pause": "700ms"}, 100], **fields))
    job.await_log("pausing")
    return job


def test_the_applications_deletes_are_a_warning(preheat, redis):
    job = paused_at_half(preheat)
    redis("DEL", *item_keys(range(1, 21)))
    report = job.finish()
    assert report["steps"][1]["gate"]["coverage"] == 0.6 and "the application has deleted" in report["warnings"][0]
    assert redis.keys() == item_keys(range(21, 101))


def test_the_same_loss_fails_once_redis_has_evicted(preheat, redis):
    redis("SET", "ballast", "x" * 4_000_000, "EX", 10)
    job = paused_at_half(preheat)
    redis("DEL", *item_keys(range(1, 11)))
    redis("CONFIG", "SET", "maxmemory-policy", "volatile-ttl", "maxmemory", redis.client.info()["used_memory"] - 2_000_000)
    assert "below min_coverage, 95%" in job.finish(3)["error"] and redis.client.info()["evicted_keys"] > 0


@pytest.mark.parametrize("deleted", [[7], [1, 2, 30, 31, 32]])
def test_a_flush_of_another_database_passes(preheat, redis, deleted):
    job = paused_at_half(preheat)
    redis.client.pipeline().execute_command("SELECT", 1).flushdb().execute_command("SELECT", 0).delete(*item_keys(deleted)).execute()
    assert job.finish().counts("written") == (100,)


@pytest.mark.parametrize("refilled", [0, 45])
def test_a_flush_of_its_own_database_fails_even_if_the_application_refills_it(preheat, redis, refilled):
    job = paused_at_half(preheat)
    pipeline = redis.client.pipeline().flushdb()
    for key in item_keys(range(1, refilled + 1)):
        pipeline.setex(key, 600, "the application's")
    pipeline.execute()
    assert "coverage" in job.finish(3)["error"]


@pytest.mark.parametrize("flags", [(), ("--resume",)])
@pytest.mark.parametrize("fields", [{}, {"hot_keys": [n for i in range(1, 101) for n in (i, -i, -i - 100)]}])
def test_a_run_that_was_stopped_at_half_finishes(preheat, redis, flags, fields):
    gate = {**GATE, "min_hit_rate": "80%"}
    with reading(redis, item_keys(range(1, 101))):
        job = preheat.start("run", preheat.plan(tier(**fields), rollout=[{"keys": 50, "pause": "1m"}, 100], gate=gate))
        job.await_log("pausing")
        job.process.terminate()
        job.finish(143)
        report = preheat("run", preheat.plan(tier(**fields), rollout=[10, 50, 100], gate=gate), *flags)
    assert [step["gate"]["hit_rate"] for step in report["steps"]] == [0.5] * 3
    assert redis.keys() == item_keys(range(1, 101))


def test_a_plan_that_does_not_help_is_stopped_again_once_it_adds_keys(preheat, redis):
    plan = preheat.plan(rollout=[10, 50, 100], gate={**GATE, "min_hit_rate": 0.8})
    with reading(redis, ["other"] * 50):
        assert "before step 2" in preheat("run", plan, expect=3)["error"]
        assert "before step 3" in preheat("run", plan, expect=3)["error"]


@pytest.mark.parametrize("recheck", [True, False])
def test_rows_are_read_anew_after_a_restart(preheat, db, redis, recheck):
    plan = preheat.plan(rollout=[50, 100, {"traffic": 100, "pause": "1s"}], hooks={"traffic": ["true"]},
                        write={"recheck": recheck}, gate={"window": "50ms", "on_no_traffic": "pass"})
    job = preheat.start("run", plan)
    job.await_log("pausing")
    db("UPDATE items SET name = 'changed' WHERE id <= 10")
    db("DELETE FROM items WHERE id = 100")
    redis.stop()
    redis.start()
    report = job.finish()
    assert redis.keys() == item_keys(range(1, 100)) and report.counts("written", "invalidated") == (99, 0)
    assert all(b"changed" in value for value in redis.client.mget(item_keys(range(1, 11))))


def test_what_is_written_again_is_rechecked(preheat, db, redis):
    plan = preheat.plan(rollout=[50, {"keys": 100, "pause": "700ms"}], write={"recheck": True}, redis={"max_keys_per_second": 150})
    job = preheat.start("run", plan)
    job.await_log("pausing")
    redis.stop()
    redis.start()
    wait_for(lambda: redis.calls("setex") > 0)
    db("UPDATE items SET name = 'changed' WHERE id = 100")
    redis("DEL", "item:100")
    assert job.finish().counts("invalidated") == (1,) and redis.keys() == item_keys(range(1, 100))
