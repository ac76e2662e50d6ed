"""`audit`, `respread` and `discover`, on keys that other programs wrote."""

import json
import collections
import contextlib
import itertools
import random
import subprocess
import time

import pytest
from redis import ResponseError
from support.harness import Preheat, make_items, reading, tier
from support.servers import wait_for
from support.topologies import Cluster

QUICK = ("--window", "10ms")


@pytest.fixture
def preheat(tmp_path, own, redis):
    """These commands need no PostgreSQL."""
    return own(contextlib.closing(Preheat(tmp_path, redis.url)))


def fill(redis, prefix, count, expiry):
    """`expiry` is Lua for the Unix time at which key number i expires."""
    redis("EVAL", f"for i = 1, {count} do redis.call('SET', '{prefix}' .. i, 'v', 'PXAT', ({expiry}) * 1000 + 500) end", 0)


@pytest.fixture
def cliff(redis):
    moment = int(time.time()) + 3000
    fill(redis, "cliff:", 3000, moment)
    fill(redis, "even:", 10000, f"{moment} + 2000 + i % 400")
    redis.client.mset({"forever:1": 1, "forever:big": "x" * 2_000_000})
    return moment


def test_audit_names_what_is_wrong(preheat, redis, cliff):
    redis.client.slowlog_reset()  # on a busy machine, filling Redis was slow too
    redis.client.config_set("slowlog-log-slower-than", 0)
    redis("ECHO", "s3cret")
    redis.client.config_set("slowlog-log-slower-than", 10**7)
    with reading(redis, ["forever:1", "absent"] * 20):
        report = preheat("audit", "--window", "100ms")
    assert (report["scanned"], report["no_ttl"], report["expiries"]["peak_per_second"]) == (13002, 2, 3000)
    assert [(c["keys"], c["seconds"]) for c in report["cliffs"]] == [(3000, 1)]
    assert report["biggest_keys"][0]["key"] == "forever:big" and report["hit_rate"]["p10"] == 0.5
    assert report["memory"]["policy"] == "noeviction" and "ECHO" in [entry["command"] for entry in report["slow_log"]]
    assert {a["topic"] for a in report["advice"] if a["advice"]} >= {"expiries", "no TTL", "biggest key", "memory", "hit rate", "slow log"}
    text = preheat("audit", *QUICK, text=True).stdout
    assert "cliff in" in text and "s3cret" not in text + report.stdout and redis.calls("keys") == 0


def test_audit_as_a_check(preheat, cliff):
    assert "3,000 keys" in preheat("audit", *QUICK, "--max-expiries-per-second", 2999, expect=3)["error"]
    report = preheat("audit", *QUICK, "--max-expiries-per-second", 25, "--match", "even:*")
    assert report["scanned"] == 10000 and report["cliffs"] == []


@pytest.mark.parametrize("match, total", [("*", 13002), ("cliff:*", 3000)])
def test_a_sample_is_scaled_to_the_whole(preheat, cliff, match, total):
    report = preheat("audit", *QUICK, "--sample", 1500, "--match", match, "--max-expiries-per-second", 2000, expect=3)
    assert report["scanned"] == 1500 and report["scale"] * 1500 == pytest.approx(total, rel=0.15)


@pytest.mark.parametrize("denied", ["-dbsize", "-info"])
def test_a_sample_is_scaled_by_whichever_count_redis_allows(preheat, redis, cliff, denied):
    redis("ACL", "SETUSER", "default", denied)
    assert preheat("audit", *QUICK, "--sample", 1500)["scale"] * 1500 == pytest.approx(13002, rel=0.15)


def test_audit_says_what_it_could_not_check(preheat, redis, cliff):
    redis("ACL", "SETUSER", "default", "-memory", "-slowlog", "-config", "-client", "-info")
    report = preheat("audit", *QUICK)
    assert report["scanned"] == 13002 and len(report["not_checked"]) == 3


def test_a_scan_keeps_to_its_rate(preheat, redis, cliff):
    started = time.monotonic()
    job = preheat.start("audit", *QUICK, "--max-keys-per-second", 10000)
    while job.process.poll() is None:
        assert redis.calls("pttl") <= (time.monotonic() - started) * 10000 + 600
    assert job.finish()["scanned"] == 13002


@pytest.mark.parametrize("arguments, jitter", [([], -0.1), (["--spread", "up"], 0.1), (["--spread", "up", "--jitter", "20%"], 0.2)])
def test_respread_moves_ttls_one_way_and_only_within_the_jitter(preheat, redis, cliff, arguments, jitter):
    redis("SET", "cliff:forever", "v")
    before = dict(zip(redis.keys(), redis.each("PEXPIRETIME", redis.keys())))
    shown = preheat("respread", "--match", "cliff:*", *arguments)
    assert shown["before"]["peak_per_second"] == 3000 and shown["after"]["peak_per_second"] < 15
    assert redis.each("PEXPIRETIME", before) == list(before.values())
    assert preheat("respread", "--match", "cliff:*", "--yes", *arguments)["lengthened" if jitter > 0 else "shortened"] == 3000
    after = dict(zip(before, redis.each("PEXPIRETIME", before)))
    moved = [after[key] / 1000 - cliff - 0.5 for key in before if key.startswith(b"cliff:") and before[key] > 0]
    shares = [seconds / jitter for seconds in moved]
    assert min(shares) >= 0 and 2900 < max(shares) <= 3001
    assert max(collections.Counter(map(int, moved)).values()) < 15
    assert all(after[key] == before[key] for key in before if before[key] < 0 or not key.startswith(b"cliff:"))
    assert set(redis.client.mget([key for key in before if key.startswith(b"cliff:")])) == {b"v"}


def test_a_pattern_that_lacks_the_prefix_is_told_so(preheat, redis):
    redis("SET", ":1:product:7", "x", "EX", 100)
    assert "with any prefix" in preheat("discover", "--match", "product:*", text=True).stderr
    for pattern, advice in [("product:*", "with any prefix"), ("*product:*", "Add --yes")]:
        assert advice in preheat("respread", "--match", pattern, text=True).stdout.splitlines()[-1]


def test_respread_needs_a_pattern(preheat):
    assert "--match" in preheat("respread", "--yes", expect=2)["error"]


def zipf(keys, reads):
    """Seeded reads, where the hot keys are not simply the first."""
    chance = random.Random(1)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, keys + 1)))
    return [f"k:{n}" for n in chance.choices(chance.sample(range(1, keys + 1), keys), cum_weights=weights, k=reads)]


def share_of_best(found, reads):
    counts = collections.Counter(reads)
    return sum(counts[key] for key in set(found)) / sum(count for _, count in counts.most_common(len(found)))


def test_discover_finds_the_top_of_a_zipf_load(preheat, redis):
    redis.client.config_set("maxmemory-policy", "allkeys-lfu")
    redis.client.config_set("lfu-decay-time", 0)
    fill(redis, "k:", 50000, int(time.time()) + 9000)
    reads = zipf(50000, 400000)
    for start in range(0, len(reads), 20000):
        redis("TOUCH", *reads[start:start + 20000])
    report = preheat("discover", text=True)
    found = report.stdout.splitlines()
    assert len(found) == 1000 and share_of_best(found, reads) >= 0.95 and "frequency" in report.stderr
    assert found[0] == collections.Counter(reads).most_common(1)[0][0]


def test_discover_falls_back_on_idle_time(preheat, redis):
    redis("SET", "source", "v")
    dump = redis("DUMP", "source")
    for key, idle in {"a:old": 900, "a:new": 5, "a:mid": 300, "b": 1}.items():
        redis("RESTORE", key, 0, dump, "IDLETIME", idle)
    report = preheat("discover", "--match", "a:*", "--top", 2)
    assert report["ranked_by"] == "idle_time" and [entry["key"] for entry in report["keys"]] == ["a:new", "a:mid"]
    redis("ACL", "SETUSER", "default", "-object")
    assert "--from" in preheat("discover", expect=1)["hint"]


@pytest.mark.parametrize("policy", ["allkeys-lrm", "volatile-lrm"])
def test_discover_refuses_a_policy_that_tracks_only_writes(preheat, redis, policy):
    try:
        redis.client.config_set("maxmemory-policy", policy)
    except ResponseError:
        pytest.skip(f"this server has no {policy}")
    redis("SET", "key", 1)
    report = preheat("discover", expect=1)
    assert policy in report["error"] and "no read order" in report["error"] and "--from" in report["hint"]


def test_a_plan_reads_discovers_list_unchanged(preheat, db, redis):
    names = ["plain", "two words ", "a #b", 'q"\\', "line\nbreak", "漢字"]
    db("CREATE TABLE items AS SELECT unnest(%s) AS id", names)
    for name in names:
        redis("SETEX", f"item:{name}", 60, json.dumps({"id": name}))
    listed = preheat.write("hot.txt", preheat("discover", "--quiet", text=True).stdout)
    report = preheat("run", preheat.plan(tier(hot_keys={"file": listed})), "--postgres", db.url)
    assert report.counts("planned", "written") == (6, 6)


def test_discover_counts_the_reads_in_a_real_capture(preheat, redis):
    capture = preheat.directory / "capture.txt"
    with open(capture, "wb") as out, subprocess.Popen(["redis-cli", "-p", str(redis.port), "MONITOR"], stdout=out) as monitor:
        wait_for(capture.read_bytes)
        for command in [("MGET", "a", 'b "漢"', "a"), ("hget", "a", "field"), ("EVAL", "redis.call('GET', 'c')", 0),
                        ("GET", 'b "漢"'), *[("SET", "written", "x" * 2_000_000), ("TTL", "written")], ("ECHO", "end")]:
            redis(*command)
        wait_for(lambda: capture.read_bytes().endswith(b'"end"\n'))
        monitor.terminate()
    with open(capture) as stream:
        report = preheat("discover", "--from", "-", stdin=stream, env={"PREHEAT_REDIS_URL": ""})
    assert [(entry["key"], entry["score"]) for entry in report["keys"]] == [("a", 3), ('b "漢"', 2), ("c", 1)]
    assert preheat("discover", "--from", capture, "--match", "[bc]*", "--top", 1, text=True).stdout == 'b "漢"\n'
    assert "no line of MONITOR" in preheat("discover", "--from", preheat.write("x", "1\n2\n"), expect=2)["error"]


def test_a_capture_with_more_keys_than_counters(preheat):
    reads = zipf(1000000, 500000)
    assert len(set(reads)) > 100000
    preheat.write("capture", "".join(f'1.5 [0 [::1]:9] "get" "{key}"\n' for key in reads))
    assert share_of_best(preheat("discover", "--from", "capture", text=True).stdout.splitlines(), reads) >= 0.99


def test_scans_cover_every_primary(preheat, db, own):
    cluster = own(Cluster())
    make_items(db, 3000)
    preheat.env.update(PREHEAT_REDIS_URL=cluster.url, PREHEAT_POSTGRES_URL=db.url)
    preheat("run", preheat.plan(ttl={"base": "1h", "jitter": 0}))
    assert preheat("audit", *QUICK)["scanned"] == len(preheat("discover", "--top", 5000)["keys"]) == 3000
    assert preheat("respread", "--match", "item:*", "--yes")["shortened"] == 3000
    assert preheat("audit", *QUICK, "--max-expiries-per-second", 20)["cliffs"] == []
