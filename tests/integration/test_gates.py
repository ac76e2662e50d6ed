"""The two hit rates, checked between steps."""

import pytest
from support.harness import item_keys, make_items, reading, sessions, tier
from support.servers import wait_for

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
                        tier(name="hashes", key="hash:{id}", value={"format": "hash"}), write={"existing": "keep"})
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


@pytest.mark.parametrize("harm, coverage", [(("FLUSHALL",), 0), (("DEL", *item_keys(range(1, 6))), 0.5)])
def test_coverage_catches_lost_keys_tier_by_tier(preheat, db, redis, harm, coverage):
    plan = preheat.plan(tier(name="hot", hot_keys=list(range(1, 11))),
                        tier(key="cold:{id}", query="SELECT generate_series(1, 5000) AS id"),
                        rollout=[{"keys": 50, "pause": "1s"}, 100])
    job = preheat.start("run", plan)
    job.await_log("pausing")
    assert sessions(db, "xact_start IS NOT NULL") == []
    redis(*harm)
    report = job.finish(3)
    assert report["steps"][1]["gate"]["coverage"] == coverage and 'tier "hot"' in report["error"]


def test_keys_past_their_ttl_do_not_count_as_lost(preheat):
    report = preheat("run", preheat.plan(ttl={"base": "1s"}, rollout=[{"keys": 50, "pause": "1200ms"}, 100]))
    assert report["steps"][1]["gate"]["coverage"] is None
