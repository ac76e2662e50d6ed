"""A plan is refused only if it is sure not to fit, and a run never fills a Redis that may not evict."""

import pytest
from support.harness import make_items, tier
from support.servers import Redis, wait_for


def is_unharmed(server):
    """It has refused no write, and takes one more."""
    return "errorstat_OOM" not in server.client.info("errorstats") and server.client.set("application", "x" * 20000)


@pytest.mark.parametrize("maxmemory, code", [("16mb", 0), ("8mb", 3)])
def test_a_few_huge_values_give_one_verdict_whatever_the_seed(preheat, db, own, maxmemory, code):
    make_items(db, 40005, 20)
    db("UPDATE items SET name = repeat('x', 900000) WHERE id IN (7000, 14000, 21000, 28000, 35000)")
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 40006))))
    server = own(Redis("--maxmemory", maxmemory))
    estimates = set()
    for seed in range(3):
        server("FLUSHALL")
        report = preheat("run", plan, "--redis", server.url, "--seed", seed, expect=code)
        estimates.add(report["memory"]["estimated_bytes"])
        assert code != 0 or len(server.keys()) == 40005
        assert is_unharmed(server)
    assert len(estimates) == 1


def test_huge_values_that_are_there_already_need_no_new_room(preheat, db, redis):
    make_items(db, 20008)
    db("UPDATE items SET name = repeat('x', 900000) WHERE id > 20000")
    redis.client.config_set("maxmemory", "16mb")
    preheat("run", preheat.plan(tier(query="SELECT * FROM items WHERE id > 20000")))
    for seed in range(4):
        preheat("preview", preheat.plan(), "--seed", seed)
    assert preheat("run", "plan.yaml").counts("written") == (20008,)


@pytest.mark.parametrize("fields", [{}, {"value": {"format": "hash"}}])
def test_a_refresh_stops_before_redis_is_full(preheat, db, redis, fields):
    make_items(db, 2000, 2000)
    redis.client.config_set("maxmemory", "12mb")
    job = preheat.start("refresh", preheat.plan(tier(**fields), redis={"max_keys_per_second": 1500}))
    wait_for(redis.keys)
    redis("SETRANGE", "ballast", 7_000_000, "x")
    report = job.finish(3)
    assert "before Redis is full" in report["error"] and report["totals"]["written"] == len(redis.keys()) - 1 > 500
    assert is_unharmed(redis)


def test_a_run_stops_when_the_application_has_taken_the_room(preheat, db, redis):
    make_items(db, 2000, 2000)
    redis.client.config_set("maxmemory", "12mb")
    job = preheat.start("run", preheat.plan(redis={"max_keys_per_second": 1500}))
    wait_for(lambda: len(redis.keys()) > 10)
    redis("SETRANGE", "ballast", 7_000_000, "x")
    assert "before Redis is full" in job.finish(3)["error"] and is_unharmed(redis)


def test_an_evicting_redis_at_its_limit_is_warmed(preheat, db, redis):
    make_items(db, 500, 2000)
    redis.client.config_set("maxmemory", "8mb")
    redis.client.config_set("maxmemory-policy", "volatile-ttl")
    redis("CONFIG", "SET", "maxmemory-samples", 64)
    for key in range(1000):
        redis("SETEX", key, 10, "x" * 10000)
    assert redis.client.info()["evicted_keys"] > 0
    assert preheat("run", preheat.plan(write={"evict": "allow"})).counts("written") == (500,)


@pytest.mark.parametrize("kind", ["query", "list"])
def test_the_shards_must_fit_together_in_what_is_free(preheat, db, redis, kind):
    make_items(db, 4000, 1900)
    plan = preheat.plan(tier(**{"hot_keys": preheat.ids(range(1, 4001))} if kind == "list" else {}))
    redis.client.config_set("maxmemory", "12mb")
    redis("SETRANGE", "ballast", 5_000_000, "x")
    for command in ("preview", "run"):
        assert "cannot fit" in preheat(command, plan, "--shard", "1/4", expect=3)["error"]
    assert redis.keys() == [b"ballast"]

    redis("DEL", "ballast")
    for index in range(4):  # the last finds less free memory than the whole plan takes
        report = preheat("run", plan, "--shard", f"{index}/4")
        assert report["memory"]["estimated_bytes"] == pytest.approx(4000 * 2150 / 4, rel=0.2)
    assert len(redis.keys()) == 4000


def test_a_filter_is_counted_once_however_many_shards(preheat, db, redis):
    make_items(db, 100)
    redis.client.config_set("maxmemory", "8mb")
    plan = preheat.plan(blooms=[{"key": "ids", "query": "SELECT id FROM items", "capacity": 2_000_000, "error_rate": 0.01}])
    for index in range(4):
        preheat("run", plan, "--shard", f"{index}/4")
    assert len(redis.keys()) == 101 and 2_000_000 < redis("STRLEN", "ids") < 4_000_000

    redis("FLUSHALL")
    redis.client.config_set("maxmemory", "3mb")
    for index in range(4):
        assert "cannot fit" in preheat("run", plan, "--shard", f"{index}/4", expect=3)["error"]


def test_shards_that_write_at_once_stop_before_redis_is_full(preheat, db, redis):
    make_items(db, 8000, 2000)
    redis.client.config_set("maxmemory", "8mb")
    plan = preheat.plan()
    jobs = [preheat.start("refresh", plan, "--shard", f"{index}/4") for index in range(4)]
    codes = {job.finish(None).code for job in jobs}
    assert 3 in codes and codes <= {0, 3} and is_unharmed(redis)
