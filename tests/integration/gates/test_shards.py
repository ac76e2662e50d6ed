"""--shard I/N: several processes share one plan."""

import collections

import pytest
from support.harness import item_keys, make_items, reading, rows_read, tier
from support.servers import wait_for

SHARDS = 4


def run_shards(preheat, plan, *arguments, count=SHARDS, expect=0):
    jobs = [preheat.start("run", plan, "--shard", f"{index}/{count}", *arguments) for index in range(count)]
    return [job.finish(expect) for job in jobs]


def total(reports, name):
    return sum(report["totals"][name] for report in reports)


def test_together_they_write_each_key_once(preheat, db, redis):
    make_items(db, 1000)
    plan = preheat.plan(
        tier(name="hot", hot_keys=["007", "item:8", *range(1, 301), 2000, 2001], missing={"value": "none", "ttl": "1m"}),
        tier(name="rest"), tier(name="copied", key="copy:{id}", query="SELECT * FROM items WHERE id <= 10", copies=3),
        tier(name="sets", key="set:{bucket}", query="SELECT id % 10 AS bucket, id FROM items", value={"format": "set", "member": "id"}),
        rollout=[20, 100])
    alone = preheat("run", plan)
    keys = redis.keys()
    redis("FLUSHALL")
    redis.client.config_resetstat()
    reports = run_shards(preheat, plan)
    assert redis.keys() == keys and redis.calls("setex") + redis.calls("exec") == len(keys) == 1042
    for name in ("planned", "written", "missing", "duplicate", "markers", "redis_keys"):
        assert total(reports, name) == alone["totals"][name], name
    assert all(report["totals"]["written"] > 200 and "lock" not in report.stderr for report in reports)
    preheat("verify", plan)


def test_a_key_stays_in_its_shard_whatever_names_it(preheat, db, redis):
    make_items(db, 200)
    preheat("run", preheat.plan(), "--shard", "1/3", "--seed", 1)
    keys = redis.keys()
    redis("FLUSHALL")
    preheat("run", preheat.plan(tier(name="other", hot_keys=list(range(200, 0, -1)))), "--shard", "1/3", "--seed", 2)
    assert redis.keys() == keys and 40 < len(keys) < 100


def test_a_list_tiers_shard_reads_only_its_own_rows(preheat, db):
    make_items(db, 1000)
    db("CREATE EXTENSION pg_stat_statements")
    report = preheat("run", preheat.plan(tier(hot_keys=preheat.ids(range(1, 1001)))), "--shard", f"2/{SHARDS}")
    assert 200 < report["totals"]["written"] == rows_read(db) < 300


@pytest.mark.parametrize("fields", [{}, {"hot_keys": [5, 1]}])
def test_an_empty_shard_is_no_failure_but_an_empty_tier_is(preheat, db, redis, fields):
    make_items(db, 1)
    plan = preheat.plan(tier(**fields))
    assert sorted(report["totals"]["written"] for report in run_shards(preheat, plan)) == [0, 0, 0, 1]
    db("DELETE FROM items")
    assert all("row" in report["error"] for report in run_shards(preheat, plan, expect=3))


def test_the_expiry_limit_holds_for_all_shards_together(preheat, db, redis):
    make_items(db, 2000)
    run_shards(preheat, preheat.plan(ttl={"base": "1h", "jitter": "10s", "max_expiries_per_second": 20}))
    seconds = collections.Counter(at // 1000 for at in redis.each("PEXPIRETIME", item_keys(range(1, 2001))))
    assert max(seconds.values()) <= 20


@pytest.mark.parametrize("limit", [{"redis": {"max_keys_per_second": 2000}}, {"postgres": {"max_rows_per_second": 2000}}])
def test_rate_limits_are_divided(preheat, db, limit):
    make_items(db, 2000)
    report = preheat("run", preheat.plan(tier(hot_keys=preheat.ids(range(1, 2001))), write={"batch": 10}, **limit), "--shard", "0/10")
    # A floor, which no load on the machine can break. Undivided, it would take a tenth as long.
    assert report["seconds"] > 0.5 * report["totals"]["written"] / (2000 / 10) > 0.3


def test_memory_is_judged_for_the_whole_plan(preheat, db, redis):
    make_items(db, 1000, 10000)
    redis.client.config_set("maxmemory", "8mb")
    assert "cannot fit" in preheat("run", preheat.plan(), "--shard", f"0/{SHARDS}", expect=3)["error"]


def test_probes_and_leases_do_not_move_the_hit_rate(preheat, db, redis):
    make_items(db, 1000)
    redis.client.config_set("maxmemory", "1gb")  # so that the estimate probes for keys too
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 1001)), write={"recheck": True}),
                        tier(name="hashes", key="hash:{id}", value={"format": "hash"}), rollout=[10, 50, 100])
    for index in range(SHARDS):  # each on an empty Redis, where it has nothing to compare
        assert preheat("run", plan, "--shard", f"{index}/{SHARDS}")["final_gate"]["coverage"] == 1
        redis("FLUSHALL")

    holder = preheat.start("run", preheat.plan(rollout=[{"keys": 50, "pause": "1m"}, 100]), "--shard", "0/2")
    holder.await_log("pausing")
    renewals = redis.calls("pexpire")
    preheat.start("run", "plan.yaml", "--shard", "0/2").await_log("another run holds the lock")
    wait_for(lambda: redis.calls("pexpire") > renewals)
    stats = redis.client.info("stats")
    assert (stats["keyspace_hits"], stats["keyspace_misses"]) == (0, 0)


@pytest.mark.parametrize("shard", ["4/4", "1/0", "1", "-1/2", "a/b"])
def test_a_shard_that_does_not_exist_is_refused(preheat, shard):
    assert "--shard" in preheat("run", preheat.plan(), f"--shard={shard}", expect=2)["error"]


def test_traffic_steps_are_refused(preheat):
    plan = preheat.plan(rollout=[100, {"traffic": 100}], hooks={"traffic": ["true"]})
    assert "traffic steps" in preheat("run", plan, "--shard", "0/2", expect=2)["error"]


FLOOR = {"window": "100ms", "min_lookups": 20, "min_hit_rate": "90%"}


@pytest.mark.parametrize("rollout", [[100], [2, {"keys": 50, "min_hit_rate": "40%"}, 100]])
def test_no_shard_fails_the_floor_for_those_that_have_yet_to_start(preheat, db, redis, rollout):
    make_items(db, 300)
    plan = preheat.plan(rollout=rollout, gate=FLOOR)
    with reading(redis, item_keys(range(1, 301))):
        reports = [preheat("run", plan, "--shard", f"{index}/3") for index in (2, 0, 1)]
    assert ["other shards" in str(report["not_checked"]) for report in reports] == [True, True, False]
    assert reports[-1]["final_gate"]["hit_rate"] == 1 and redis("KEYS", "preheat:done:*") == []


def test_the_last_shard_to_finish_judges_the_floor(preheat, db, redis):
    make_items(db, 300)
    plan = preheat.plan(gate=FLOOR)
    with reading(redis, item_keys(range(1, 601))):
        slow = preheat.start("run", plan, "--shard", "0/2", "--max-keys-per-second", 200)
        wait_for(redis.keys)
        preheat("run", plan, "--shard", "1/2")
        assert "live hit rate 50%" in slow.finish(3)["error"]
        assert "live hit rate 50%" in preheat("run", plan, "--shard", "0/2", expect=3)["error"]
    assert all(0 < redis("TTL", key) <= 3600 for key in redis("KEYS", "preheat:done:*"))


def test_shards_that_do_not_help_are_stopped_early(preheat, db, redis):
    make_items(db, 300)
    plan = preheat.plan(rollout=[{"keys": 10, "pause": "700ms"}, 100], gate={**FLOOR, "window": "300ms"})
    with reading(redis, ["other"] * 50):
        reports = run_shards(preheat, plan, count=2, expect=None)
    assert any("before step 2" in (report["error"] or "") for report in reports)
