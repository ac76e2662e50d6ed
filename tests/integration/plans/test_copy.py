"""Tiers that take their keys from another Redis."""

import json
import os
import signal

import pytest

from support.harness import make_items, tier
from support.interceptor import Interceptor
from support.servers import Redis, wait_for
from support.topologies import Certificates, Cluster, TlsRedis

SECOND_SERVER = os.environ.get("PREHEAT_TEST_SECOND_REDIS_SERVER")


@pytest.fixture
def old(own):
    return own(Redis())


@pytest.fixture
def preheat(offline, redis):
    """It has no PostgreSQL."""
    offline.env["PREHEAT_REDIS_URL"] = redis.url
    return offline


def copying(preheat, url, fields=(), plan=(), **copy):
    return preheat.write("plan.yaml", json.dumps(
        {**dict(plan), "tiers": [{"name": "old", "copy": {"from": url, **copy}, **dict(fields)}]}))


def fill(server):
    """Every core type, small and large, with a TTL and without."""
    for suffix in ("ttl", "endless"):
        pipe = server.client.pipeline(transaction=False)
        pipe.set(f"empty:{suffix}", b"")
        for size in (3, 4100):
            name = f"{size}:{suffix}"
            members = [b"\xff\r\n%d" % n * 3 for n in range(size)]
            pipe.set(b"string\0\xff " + name.encode(), b"".join(members))
            pipe.hset(f"hash:{name}", mapping=dict(zip(members, reversed(members))))
            pipe.rpush(f"list:{name}", *members, members[0])
            pipe.sadd(f"set:{name}", *members)
            pipe.zadd(f"zset:{name}", {m: n / 7 or float("-inf") for n, m in enumerate(members)})
            for n in range(min(size, 450)):
                pipe.xadd(f"stream:{name}", {"n": n, "body": b"\xff" * 200}, id=f"{n + 1}-1")
            pipe.xdel(f"stream:{name}", f"{min(size, 450)}-1")
            pipe.xgroup_create(f"stream:{name}", "idle", "$").xgroup_create(f"stream:{name}", "mail", "0")
            pipe.xreadgroup("mail", "worker", {f"stream:{name}": ">"}, count=150)
        pipe.xgroup_create(f"stream:empty:{suffix}", "g", "0", mkstream=True)
        pipe.execute()
    for n, key in enumerate(k for k in server.keys() if k.endswith(b"ttl")):
        server("EXPIRE", key, 1000 + 100 * n)


def content(client, key):
    kind = client.type(key)
    if kind == b"stream":
        groups = [(g["name"], g["last-delivered-id"],
                   [(p["message_id"], p["consumer"], p["times_delivered"])
                    for p in client.xpending_range(key, g["name"], "-", "+", 1000)]) for g in client.xinfo_groups(key)]
        return client.xrange(key), client.xinfo_stream(key)["last-generated-id"], groups
    return {b"string": client.get, b"hash": client.hgetall, b"set": client.smembers,
            b"list": lambda k: client.lrange(k, 0, -1),
            b"zset": lambda k: client.zrange(k, 0, -1, withscores=True)}[kind](key)


def assert_copied(source, targets):
    held = {key: node for node in targets for key in node.client.scan_iter(count=1000)}
    assert sorted(key for key in held if not key.startswith(b"preheat:l")) == source.keys()
    for key in source.keys():
        assert content(held[key].client, key) == content(source.client, key), key
        original, copy = source("PTTL", key), held[key]("PTTL", key)
        assert copy == -1 if original == -1 else original - 40000 < copy <= original + 100, key


def test_every_type_goes_from_a_read_only_source_to_a_cluster_and_back(preheat, old, redis, own):
    fill(old)
    old("SET", "preheat:other", "its own")
    old("ACL", "SETUSER", "reader", "on", ">hunter2", "~*", "+@read", "+info")
    cluster = own(Cluster(2))
    plan = copying(preheat, old.url.replace("//", "//reader:hunter2@"), plan={"rollout": ["30%", "100%"]})
    changes = old.client.info()["rdb_changes_since_last_save"]
    preview = preheat("preview", plan, "--redis", cluster.url)
    assert preview.counts("planned") == (28,) and not any(node.keys() for node in cluster.nodes)
    report = preheat("run", plan, "--redis", cluster.url)
    assert report.counts("written") == (28,) and "hunter2" not in report.stdout + report.stderr
    assert_copied(old, cluster.nodes)
    assert sum(node.calls("restore") for node in cluster.nodes) > 10
    assert old.client.info()["rdb_changes_since_last_save"] == changes
    preheat("verify", plan, "--redis", cluster.url)
    plan = copying(preheat, cluster.url)
    assert sum(preheat("run", plan, "--shard", shard).counts("written")[0] for shard in ("0/2", "1/2")) == 28
    assert "the target itself" in preheat("run", plan, "--redis", cluster.nodes[1].url, expect=2).stderr


@pytest.mark.parametrize("denied", ["restore", "dump"])
def test_keys_go_by_type_where_dumps_are_refused(preheat, old, redis, denied):
    fill(old)
    (redis if denied == "restore" else old)("ACL", "SETUSER", "default", f"-{denied}")
    redis("SET", "stream:3:endless", "another type", "EX", 100)
    plan = copying(preheat, old.url, {"write": {"existing": "overwrite"}})
    assert preheat("run", plan).counts("written") == (28,)
    assert_copied(old, [redis])
    assert redis.calls("restore") == 0
    preheat("verify", plan)


@pytest.mark.skipif(not SECOND_SERVER, reason="needs PREHEAT_TEST_SECOND_REDIS_SERVER")
@pytest.mark.parametrize("is_source", [True, False])
def test_between_two_makes_of_server(preheat, redis, own, monkeypatch, is_source):
    monkeypatch.setattr("support.servers.REDIS_SERVER", SECOND_SERVER)
    source, target = (own(Redis()), redis)[::1 if is_source else -1]
    fill(source)
    plan = copying(preheat, source.url)
    preheat("run", plan, "--redis", target.url)
    assert_copied(source, [target])
    preheat("verify", plan, "--redis", target.url)
    if source.client.eval("return redis.pcall('HPTTL','no','FIELDS',1,'f').err", 0) is None:
        source("HEXPIRE", "hash:3:endless", 500, "FIELDS", 1, b"\xff\r\n0" * 3)
        target("ACL", "SETUSER", "default", "-restore")
        preheat("run", plan, "--redis", target.url)
        assert 0 < target("TTL", "hash:3:endless") <= 500


def test_verify_refresh_keep_and_purge(preheat, old, redis):
    for n in range(6):
        old("SET", f"a:{n}", n, "EX", 5000)
    old("SADD", "a:set", 1, 2, 3)
    old("SET", "b", "not matched")
    plan = copying(preheat, old.url, {"write": {"existing": "overwrite"}}, match="a:*")
    preheat("run", plan)
    redis("SADD", "a:set", "changes its encoding")
    redis("SREM", "a:set", "changes its encoding")
    preheat("verify", plan)
    redis("DEL", "a:0", "a:1")
    redis("RPUSH", "a:1", 1)
    redis("SET", "a:2", "other", "EX", 5000)
    redis("PERSIST", "a:3")
    assert preheat("verify", plan, expect=3).counts("absent", "wrong_type", "different", "no_ttl") == (1, 1, 1, 1)
    redis("EXPIRE", "a:4", 60)
    assert preheat("refresh", plan).counts("written", "kept") == (2, 5)
    assert redis("TTL", "a:4") > 4000
    preheat("refresh", plan, "--changed")
    assert redis("GET", "a:2") == b"2"
    redis("SET", "a:2", "other")
    redis("DEL", "a:set")
    redis("EXPIRE", "a:2", 60)
    plan = copying(preheat, old.url, {"write": {"existing": "keep"}}, match="a:*")
    assert preheat("run", plan).counts("written", "kept") == (1, 6)
    assert redis("GET", "a:2") == b"other" and redis("TTL", "a:2") <= 60 and redis("TTL", "a:set") == -1
    redis("SET", "a:own", 1)
    preheat("purge", plan, "--yes")
    assert redis.keys() == [b"a:own", b"a:set"] and len(old.keys()) == 8  # the set has no TTL


def test_top_takes_the_hottest_with_the_plans_ttl(preheat, own, redis):
    old = own(Redis("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0))
    old.client.mset({f"k{n}": n for n in range(50)})
    old.each("GET", ["k7", "k30"] * 20)
    preheat("run", copying(preheat, old.url, {"ttl": {"base": "1h"}}, top=2, ttl="plan"))
    assert redis.keys() == [b"k30", b"k7"] and 3500 < redis("TTL", "k7") <= 3960


def test_keys_that_go_on_the_way_are_no_error(preheat, old, redis):
    old.client.mset({f"k{n}": n for n in range(10)})
    # The hook runs at each gate, which is after the scan.
    hook = ["redis-cli", "-p", str(old.port), "EVAL", "redis.call('DEL','k1') redis.call('PEXPIRE','k2',1)", "0"]
    report = preheat("run", copying(preheat, old.url, plan={"hooks": {"check": hook}}))
    assert report["totals"]["missing"] >= 1 and report["totals"]["planned"] == 10
    wait_for(lambda: len(redis.keys()) == 8)


def test_a_source_that_loses_its_keys_stops_the_run_and_costs_the_target_none(preheat, old, redis):
    old.client.mset({f"k{n}": n for n in range(10)})
    flush = {"hooks": {"check": ["redis-cli", "-p", str(old.port), "FLUSHALL"]}}
    assert "copy.from: Redis was flushed" in preheat("run", copying(preheat, old.url, plan=flush), expect=3)["error"]

    old.client.mset({f"k{n}": n for n in range(100)})
    plan = copying(preheat, old.url, {"write": {"recheck": True}}, {"redis": {"max_keys_per_second": 20}})
    job = preheat.start("run", plan)
    wait_for(redis.keys)
    job.process.send_signal(signal.SIGSTOP)
    copied = redis.keys()
    old.stop()
    old.start()
    job.process.send_signal(signal.SIGCONT)
    assert "restarted or failed over" in job.finish(3)["error"]
    assert set(copied) <= set(redis.keys())


def test_recheck_copies_again_what_changed_in_the_source_and_deletes_what_has_gone(preheat, old, redis, own):
    old.client.mset({"changes": 1, "goes": 1, "stays": 1})
    link = own(Interceptor(redis, b"SET\r\n$4\r\ngoes", lambda _: old.client.pipeline().set("changes", 2).delete("goes").execute() and None))
    report = preheat("run", copying(preheat, old.url), "--redis", link.url)
    assert redis.client.mget("changes", "goes", "stays") == [b"2", None, b"1"]
    assert report.counts("written", "changed", "invalidated") == (3, 1, 1)


def test_a_key_over_the_limit_is_not_read_whole(preheat, old, redis):
    old("SETRANGE", "string", 20 << 20, "x")
    old("EVAL", "for i=1,20000 do redis.call('RPUSH','list',string.rep('x',1000)) end", 0)
    old("SET", "small", 1)
    report = preheat("run", copying(preheat, old.url, {"write": {"max_bad_rows": 2}}))
    assert report.counts("written", "bad") == (1, 2) and "write.max_value_size" in report.stderr
    assert old.client.info()["total_net_output_bytes"] < 2 << 20


def test_the_source_may_not_be_the_target(preheat, redis, own):
    redis("SET", "k", 1)
    replica = own(Redis("--replicaof", "127.0.0.1", redis.port))
    wait_for(replica.keys)
    elsewhere = f"redis://localhost:{redis.port}"
    for url in (redis.url, elsewhere, replica.url):
        assert "the target itself" in preheat("purge", copying(preheat, url), "--yes", expect=2).stderr
    preheat("run", copying(preheat, elsewhere), "--redis", redis.url + "/1")
    assert redis.client.eval("redis.call('SELECT',1) return redis.call('GET','k')", 0) == b"1"
    redis("ACL", "SETUSER", "default", "-info")
    assert "the target itself" in preheat("purge", copying(preheat, elsewhere), "--yes", expect=2).stderr
    assert redis.keys() == [b"k"]


def test_senseless_settings_and_an_empty_source_are_refused(preheat, old):
    senseless = {"key": "k", "query": "SELECT 1", "hot_keys": [1], "value": "json", "copies": 2, "ttl": {"base": "1h"},
                 "missing": {"value": ""}, "logical_expiry": {}, "cache": "django", "write": {"compare": "block"}}
    errors = preheat("check", copying(preheat, "http://user:hunter2@host", senseless), expect=2).stderr
    assert all(f"remove {name}" in errors for name in senseless if name != "write") and "write.compare" in errors
    assert "copy.from" in errors and "hunter2" not in errors
    assert "copy.from has no key" in preheat("run", copying(preheat, old.url), expect=3).stderr


def test_a_source_with_tls_of_its_own(preheat, redis, own):
    certificates = own(Certificates())
    old = own(TlsRedis(certificates, "--tls-auth-clients", "no"))
    old("SET", "k", 1)
    url = f"rediss://localhost:{old.tls_port}"
    error = preheat("run", copying(preheat, url), expect=1)["error"]
    assert "copy.from" in error and "certificate" in error
    preheat("run", copying(preheat, url, tls={"ca_file": certificates.ca}))
    assert redis("GET", "k") == b"1"


def test_a_failing_source_ends_the_run_and_frees_the_lock(preheat, old, redis):
    old("RPUSH", "list", 1)
    old("ACL", "SETUSER", "default", "-dump", "-lrange")
    error = preheat("run", copying(preheat, old.url), expect=1)["error"]
    assert str(old.port) in error and "lrange" in error
    assert not [key for key in redis.client.scan_iter() if b"lock:" in key]


def test_beside_a_query_tier_the_earlier_tier_wins(preheat, old, redis, db):
    make_items(db, 2)
    old.client.mset({"item:2": "old", "item:3": "old"})
    plan = preheat.plan(tier(), {"name": "old", "copy": {"from": old.url}})
    assert preheat("run", plan, "--postgres", db.url).counts("written", "duplicate") == (3, 1)
    assert [value == b"old" for value in redis.each("GET", redis.keys())] == [False, False, True]
    preheat("verify", plan, "--postgres", db.url)


def test_pending_entries_outlast_their_messages(preheat, old, redis):
    for n in range(1, 301):
        old("XADD", "jobs", f"{n // 2}-{n % 2}", "n", n)
    for group, count in (("some", 120), ("all", 300)):
        old("XGROUP", "CREATE", "jobs", group, "0")
        old.client.xreadgroup(group, "worker", {"jobs": ">"}, count=count)
    old("COPY", "jobs", "emptied")
    old("XTRIM", "emptied", "MAXLEN", 0)
    old("XDEL", "jobs", "0-1", "9-1", "10-0", "100-1", "150-0")
    preheat("run", copying(preheat, old.url, {"write": {"existing": "keep"}}))
    assert redis.calls("restore") == 0 and redis.client.xpending("emptied", "all")["pending"] == 300
    assert_copied(old, [redis])
    preheat("verify", "plan.yaml")


def test_purge_leaves_a_copied_key_with_no_ttl_unless_the_plan_may_overwrite(preheat, old, redis):
    old("SET", "stock", 5)
    old("SET", "page", 1, "EX", 600)
    plan = copying(preheat, old.url, {})
    preheat("run", plan)
    redis("DECR", "stock")
    assert preheat("purge", plan, "--yes").counts("removed") == (1,) and redis("GET", "stock") == b"4"
    preheat("purge", copying(preheat, old.url, {"write": {"existing": "overwrite"}}), "--yes")
    assert redis.keys() == []


def test_refresh_every_waits_for_a_source_that_is_away_between_passes(preheat, old, redis):
    old("SET", "a", 1, "EX", 3000)
    job = preheat.start("refresh", copying(preheat, old.url), "--every", "2s", "--verbose")
    job.await_log("pass 1:")
    old.stop()
    job.await_log("retrying")
    old.start()
    old("SET", "b", 2, "EX", 3000)
    wait_for(lambda: redis.client.get("b") == b"2")
