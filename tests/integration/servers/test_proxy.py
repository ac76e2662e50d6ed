"""Through twemproxy, which ends the connection at any command that it does not know."""

import pytest
from support.harness import item_keys, make_items, tier
from support.servers import wait_for
from support.topologies import Twemproxy
from support.tour import tour

PROXY, MAY_EVICT = {"proxy": True}, {"evict": "allow"}


@pytest.fixture
def proxy(preheat, own):
    started = own(Twemproxy())
    preheat.env["PREHEAT_REDIS_URL"] = started.url
    return started


def test_every_command(preheat, db, proxy):
    report = tour(preheat, db, proxy, redis=PROXY, write=MAY_EVICT)
    assert all(node.calls("setex") > 0 for node in proxy.nodes) and "retrying" not in report.stderr
    for check in ("live hit rate", "fits in memory", "restarts"):
        assert any(check in line for line in report["not_checked"])


def test_patterns_that_need_more_than_setex(preheat, db, proxy):
    make_items(db, 20)
    plan = preheat.plan(
        tier(name="locked", hot_keys=list(range(1, 21)), write={"rebuild_lock": {"key": "lock:{id}", "ttl": "1m"}}),
        tier(name="copied", key="copy:{id}", copies=2, ttl={"max_expiries_per_second": 5}),
        tier(name="stamped", key="stamp:{id}", logical_expiry={"grace": "forever"}, write={"existing": "keep"}),
        redis=PROXY, write=MAY_EVICT, gate={"max_latency": "5s"})
    assert preheat("run", plan).counts("redis_keys") == (80,) and len(proxy.keys()) == 80
    assert preheat("run", plan, "--resume").counts("kept") == (60,)
    preheat("verify", plan)


@pytest.mark.parametrize("fields, path, named", [
    ({"gate": {"min_hit_rate": 0.5}}, "", "hit rate"), ({"gate": {"max_memory": 0.5}}, "", "max_memory"),
    ({"write": {"publish": "news"}}, "", "publish"), ({}, "/1", "database"),
    ({"blooms": [{"key": "filter", "query": "SELECT id FROM items", "backend": "module"}]}, "", "module"),
])
def test_what_a_proxy_cannot_do_is_refused(preheat, db, proxy, fields, path, named):
    make_items(db, 10)
    report = preheat("run", preheat.plan(redis=PROXY, retry={"timeout": "1s"}, **fields), "--redis", proxy.url + path, expect=2)
    assert named in report.stderr and "proxy" in report.stderr and proxy.keys() == []


def test_a_plan_without_the_setting_gets_a_hint(preheat, proxy):
    assert "redis.proxy: true" in preheat("run", preheat.plan(), expect=4)["hint"]


def test_a_server_that_restarts_behind_it_never_passes_unnoticed(preheat, db, proxy):
    make_items(db, 1000)
    job = preheat.start("run", preheat.plan(redis={**PROXY, "max_keys_per_second": 1000}, write=MAY_EVICT))
    wait_for(lambda: proxy.nodes[0].calls("setex") > 10)
    proxy.nodes[0].stop()
    job.await_log("retrying")
    proxy.nodes[0].start()
    assert "writing them again" in job.finish().stderr and proxy.keys() == item_keys(range(1, 1001))


def test_a_copy_of_collections_can_be_run_again_and_verified(preheat, proxy, redis):
    redis("HSET", "v:hash", "a", 1)
    redis("RPUSH", "v:list", 1, 2)
    redis("SADD", "v:set", 1)
    redis("ZADD", "v:zset", 1, "a")
    plan = preheat.plan({"name": "copied", "copy": {"from": redis.url}}, redis=PROXY, write=MAY_EVICT, retry={"timeout": "1s"})
    for command in ("run", "run", "verify"):
        assert preheat(command, plan)["totals"]["planned"] == 4
    assert [member for node in proxy.nodes for member in node("LRANGE", "v:list", 0, -1)] == [b"1", b"2"]
