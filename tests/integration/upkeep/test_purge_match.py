"""purge --match: Redis's own keys, TTLs and counters are the witnesses."""

import time

from redis.cluster import RedisCluster
from support.harness import make_items
from support.servers import wait_for
from support.topologies import Cluster

OWN = b"preheat:lock:0123456789abcdef"


def fill(client, count=60):
    for i in range(count):
        for name in (f"old:{i}", f"old:{i}:reviews", f"kept:{i}"):
            client.set(name, i)
    client.set(OWN, 1)


def test_it_counts_by_pattern_and_then_removes_only_what_matches(preheat, redis):
    fill(redis.client)
    redis.client.set(b"old:\xff\r\n \x00", 1)
    redis.client.sadd("old:set", *range(20000))
    del preheat.env["PREHEAT_POSTGRES_URL"]
    before = set(redis.client.keys())
    report = preheat("purge", "--match", "old:*")
    assert (report["applied"], report["matched"], report["removed"]) == (False, 122, 0)
    assert {"pattern": "old:*:reviews", "keys": 60} in report["patterns"]
    text = preheat("purge", "--match", "old:*", text=True).stdout
    assert "old:*:reviews" in text and "Add --yes" in text
    assert set(redis.client.keys()) == before

    assert preheat("purge", "--match", "old:*", "--yes")["removed"] == 122
    assert set(redis.client.keys()) == {key for key in before if not key.startswith(b"old:")}
    wait_for(lambda: redis.client.info("memory")["lazyfreed_objects"] == 1)
    assert "No key matches" in preheat("purge", "--match", "old:*", text=True).stdout
    assert preheat("purge", "--match", "*", "--yes")["removed"] == 60
    assert redis.client.keys() == [OWN]


def test_over_spreads_expiries_and_unlinks_what_would_block(preheat, redis):
    fill(redis.client, 100)
    redis.client.expire("old:1", 50)
    redis.client.rpush("old:big", *range(10001))
    redis.client.rpush("old:small", 1)
    report = preheat("purge", "--match", "old:*", "--yes", "--over", "1000h")
    assert (report["removed"], report["removed_at_once"]) == (202, 1)
    assert not redis.client.exists("old:big") and redis.client.ttl("old:small") > 0
    assert redis.client.ttl("old:1") <= 50 and redis.client.ttl("kept:1") == -1
    quarters = [redis.client.ttl(key) // (250 * 3600) for key in redis.client.keys("old:*")]
    assert all(45 <= quarters.count(quarter) <= 55 for quarter in range(4))


def test_again_removes_what_a_reader_refilled(preheat, redis):
    redis.client.set("old:1", 1)
    job = preheat.start("purge", "--match", "old:*", "--yes", "--again", "1500ms")
    wait_for(lambda: not redis.client.exists("old:1"))
    redis.client.set("old:1", "stale")
    assert job.finish()["removed_again"] == 1 and redis.client.keys() == []


def test_a_plan_gives_only_the_way_to_redis_and_the_rate_is_limited(preheat, db, redis):
    make_items(db, 5)
    plan = preheat.plan(redis={"url": preheat.env.pop("PREHEAT_REDIS_URL")})
    preheat("run", plan)
    fill(redis.client, 20)
    began = time.monotonic()
    assert preheat("purge", plan, "--match", "old:*", "--yes", "--max-keys-per-second", 100)["removed"] == 40
    assert time.monotonic() - began > 0.3
    assert len(redis.client.keys("item:*")) == 5


def test_a_call_that_could_remove_too_much_is_refused(preheat, redis):
    fill(redis.client, 1)
    for call, said in [(["--match", ""], "--match: is empty"), ([], "purge takes one plan, or --match"),
                       (["--match", "*", "--tier", "items"], "--tier"), (["--match", "*", "--shard", "0/2"], "--shard"),
                       (["--match", "old:*", "--match", "kept:*"], "one --match"),
                       (["--match", "*", "--over", "1m", "--again", "1s"], "--again")]:
        assert said in preheat("purge", "--yes", *call, expect=2)["error"]
    assert redis.client.dbsize() == 4


def test_every_primary_of_a_cluster_is_purged(preheat, own):
    cluster = own(Cluster())
    with RedisCluster.from_url(cluster.url) as client:
        fill(client)
    assert all(node.client.keys("old:*") for node in cluster.primaries)
    assert preheat("purge", "--match", "old:*", "--yes", "--redis", cluster.url)["removed"] == 120
    assert preheat("purge", "--match", "kept:*", "--yes", "--over", "1000h", "--redis", cluster.url)["removed"] == 60
    left = {key: node.client.ttl(key) for node in cluster.primaries for key in node.client.keys()}
    assert left.pop(OWN) == -1 and len(left) == 60 and min(left.values()) >= 0


def test_the_headline_says_what_was_done(preheat, redis):
    fill(redis.client, 2)
    assert "ok, removed 4 keys in" in preheat("purge", "--match", "old:*", "--yes", text=True).stdout
    assert "ok, removed or set to expire 2 keys in" in preheat("purge", "--match", "kept:*", "--yes", "--over", "1m", text=True).stdout
