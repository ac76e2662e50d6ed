"""`drill`: each protection helps, the counts are real, and nothing is left behind."""

from xml.etree import ElementTree

import pytest
from support.harness import LOOKUP, Background, make_items, sessions, tier
from support.servers import wait_for
from support.topologies import Cluster

SHORT = ("--duration", "1s", "--clients", 10, "--seed", 1)
# A query that takes a moment, so that callers who miss together overlap however fast the machine is.
SLOW = "SELECT items.* FROM items, pg_sleep(0.02) WHERE id = ANY($1)"


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 300)
    db("CREATE EXTENSION pg_stat_statements")


def full_plan(preheat, query=LOOKUP, ids=range(1, 201)):
    return preheat.plan(
        tier(hot_keys=list(ids), query=query, missing={"value": "-"}, copies=4, logical_expiry={"grace": "forever"}),
        tier(name="rest"), write={"publish": "drop", "rebuild_lock": {"key": "lock:{id}"}},
        blooms=[{"key": "other", "query": "SELECT name FROM items"}, {"key": "ids", "query": "SELECT id FROM items"}])


def play(preheat, plan, name, *arguments):
    (scenario,) = preheat("drill", plan, "--scenario", name, *SHORT, *arguments)["scenarios"]
    return scenario, scenario["unprotected"], scenario["protected"]


@pytest.mark.parametrize("name, figure, factor", [
    ("cold-start", "db_queries", 50), ("stampede", "db_queries", 3), ("penetration", "db_queries", 20),
    ("avalanche", "worst_second_db_queries", 1.3), ("hot-key", "busiest_key_reads", 4), ("outage", "db_queries", 1.3),
])
def test_each_protection_helps_and_the_counts_are_postgress_own(preheat, db, redis, name, figure, factor):
    redis("SET", "item:1", "the application's")
    query = SLOW if name == "stampede" else LOOKUP
    at_start = redis.calls("config|get")  # Valkey's script engine makes some
    # These two compare rates, which one stall of the machine would blur in a run of a second.
    longer = ("--duration", "3s") if name in ("avalanche", "outage") else ()
    report = preheat("drill", full_plan(preheat, query, range(1, 61)), "--scenario", name, *SHORT, *longer)
    (scenario,) = report["scenarios"]
    without, protected = scenario["unprotected"], scenario["protected"]
    assert without[figure] > 0 and protected[figure] * factor <= without[figure], scenario
    assert scenario["advice"] == [] and 0 <= protected["p50_ms"] <= protected["p99_ms"]
    calls = db.value("SELECT sum(calls) FROM pg_stat_statements WHERE query ~ '^SELECT [a-z.]*[*] FROM items.*ANY' "
                     "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")
    assert calls == without["db_queries"] + protected["db_queries"] + report["warm_up_queries"]
    assert redis.client.dbsize() == 1 and redis("GET", "item:1") == b"the application's"
    assert sum(stats["calls"] for c, stats in redis.client.info("commandstats").items() if "flush" in c or "config" in c) == at_start


def test_redis_reads_are_redis_own_count(preheat, redis):
    _, without, protected = play(preheat, full_plan(preheat), "hot-key")
    assert without["redis_reads"] + protected["redis_reads"] == redis.calls("get") and redis.calls("publish") == 1


@pytest.mark.parametrize("name, fields", [("stampede", ["logical_expiry", "write.rebuild_lock"]), ("penetration", ["blooms", "missing"]),
                                          ("hot-key", ["copies", "write.publish"]), ("avalanche", ["ttl.jitter"])])
def test_a_missing_protection_names_its_field(preheat, name, fields):
    plan = preheat.plan(tier(hot_keys=[1, 2, 3], value="hash", query=SLOW if name == "stampede" else LOOKUP), ttl={"base": "1h", "jitter": 0})
    scenario, without, protected = play(preheat, plan, name)
    assert [advice.split()[0].rstrip(",") for advice in scenario["advice"]] == fields
    assert name != "stampede" or protected["db_queries"] * 3 <= without["db_queries"], "the mutex alone helps"


def test_a_bare_plan_is_credited_with_no_protection(preheat):
    report = preheat("drill", preheat.plan(tier(hot_keys=[1, 2, 3])), "--duration", "100ms", "--clients", 2,
                     "--scenario", "stampede", "--scenario", "penetration", "--scenario", "outage")
    assert [scenario["protections"] for scenario in report["scenarios"]] == [[], [], []]
    assert [scenario["assumed"] for scenario in report["scenarios"]] == [
        ["a mutex with a second check"], ["an id check"], ["a cap on concurrent queries", "last known values"]]


def test_the_limit_on_queries_and_the_connections(preheat, db):
    counts = []
    with Background(lambda: counts.append(len(sessions(db, "wait_event = 'PgSleep'"))), 0.01):
        report = preheat("drill", full_plan(preheat, SLOW), *SHORT, "--scenario", "cold-start", "--scenario", "outage",
                         "--max-db-qps", 1, "--junit", "j.xml", expect=3)
    assert "outage, protected" in report["error"] and max(counts) == 2
    cases = {case.get("name"): case[0].tag for case in ElementTree.parse(preheat.directory / "j.xml").iter("testcase")}
    assert (cases["scenario cold-start"], cases["scenario outage"]) == ("system-out", "failure")


def test_a_signal_leaves_no_key(preheat, redis):
    job = preheat.start("drill", full_plan(preheat), "--scenario", "penetration", "--duration", "5m", "--clients", 10)
    wait_for(lambda: redis.calls("get") > 100)
    assert redis.keys() == [] and -1 not in redis.each("TTL", list(redis.client.scan_iter(count=10000)))
    job.process.terminate()
    job.finish(143)
    assert redis.client.dbsize() == 0


def test_in_a_cluster(preheat, own):
    cluster = own(Cluster())
    text = preheat("drill", full_plan(preheat), *SHORT, "--scenario", "hot-key", "--scenario", "penetration", "--redis", cluster.url, text=True).stdout
    assert "protected by the Bloom filter, markers\n  assumed of your application: an id check" in text and "Redis reads" in text
    assert [node.client.dbsize() for node in cluster.primaries] == [0, 0, 0]


def test_a_drill_that_cannot_be_played(offline):
    assert "needs a tier with hot_keys" in offline("drill", offline.plan(), expect=2)["error"]
    assert "cold-start" in offline("drill", "plan.yaml", "--scenario", "cold", expect=2)["hint"]


def test_the_stampede_is_on_the_hottest_key_that_has_a_row(preheat):
    _, without, protected = play(preheat, full_plan(preheat, SLOW, [9999, 1, 2]), "stampede")
    assert protected["db_queries"] * 3 <= without["db_queries"] and protected["hit_rate"] > 0.5
    assert "none of the plan's hottest entries" in preheat("drill", full_plan(preheat, ids=[9999]), expect=3)["error"]
