"""`audit` by key pattern, judged by Redis's own answers."""

import contextlib
import os
import subprocess
import time
from xml.etree import ElementTree

import pytest
from support.harness import BINARY, Preheat

AUDIT = ("audit", "--window", "1ms")
COUNTS = {"session:*": 4000, "product:*": 3000, "cart:*:items": 2000, "page:*": 500, "queue:*": 100, "events": 1}


@pytest.fixture
def preheat(tmp_path, own, redis):
    return own(contextlib.closing(Preheat(tmp_path, redis.url)))


def repeat(redis, count, lua):
    redis("EVAL", f"local call, at = redis.call, {int(time.time()) + 3000} for i = 1, {count} do {lua} end", 0)


@pytest.fixture
def shop(redis):
    repeat(redis, 4000, "call('SETEX', 'session:' .. redis.sha1hex(i), 2000 + i % 2000, 'v')")
    repeat(redis, 3000, "call('SET', 'product:' .. i, string.rep('v', i), 'PXAT', at * 1000 + 500)")
    repeat(redis, 2000, "call('HSET', 'cart:' .. i .. ':items', 'a', i) call('EXPIRE', 'cart:' .. i .. ':items', 600 + i)")
    repeat(redis, 500, "call('SET', 'page:' .. i, 'v')")
    repeat(redis, 100, "call('RPUSH', 'queue:' .. i, 'job')")
    redis("XADD", "events", "*", "a", 1)


def by_pattern(report):
    return {row["pattern"]: row for row in report["patterns"]}


def advised(report, topic):
    return {row["pattern"]: given["advice"] for row in report["patterns"] for given in row["advice"] if given["topic"] == topic}


def test_each_pattern_has_its_own_figures_and_advice(preheat, redis, shop):
    report = preheat(*AUDIT)
    rows = by_pattern(report)
    assert [(glob, row["keys"]) for glob, row in rows.items()] == list(COUNTS.items())
    assert redis.calls("type") < 500
    for glob, row in rows.items():
        keys = redis.client.keys(glob)
        assert row["bytes"] == sum(redis.each("MEMORY USAGE", keys))
        assert row["types"] == {redis.client.type(keys[0]).decode(): 1}
        assert row["no_ttl"] == redis.each("TTL", keys).count(-1)
    assert rows["cart:*:items"]["ttl_seconds"] == pytest.approx({"min": 600, "max": 2600}, abs=60)
    assert {glob: row["cliff_keys"] for glob, row in rows.items() if row["cliffs"]} == {"product:*": 3000}
    assert list(advised(report, "no TTL")) == ["page:*"] and list(advised(report, "expiries")) == ["product:*"]
    text = preheat(*AUDIT, text=True).stdout
    assert 'of "product:*"' in text and "respread --match 'product:*'," in text and '"cart:*:items"' in text


def test_queues_need_no_ttl_and_are_known_by_type_or_name(preheat, redis, shop):
    redis("DEL", *redis.client.keys("page:*"))
    report = preheat(*AUDIT)
    assert report["no_ttl"] == 101 and [a["advice"] for a in report["advice"] if a["topic"] == "no TTL"] == [None]
    redis("ACL", "SETUSER", "default", "-type")
    report = preheat(*AUDIT)
    assert "TYPE" in report["not_checked"][0] and set(advised(report, "no TTL")) == {"events"}


def test_the_limit_fails_the_guilty_pattern_in_every_report(preheat, shop, tmp_path):
    report = preheat(*AUDIT, "--max-expiries-per-second", 1000, "--junit", "j.xml", "--metrics", "m.txt", expect=3)
    assert "--match 'product:*'" in report["hint"]
    failed = [case.get("name") for case in ElementTree.parse(tmp_path / "j.xml").iterfind(".//testcase[failure]")]
    assert failed == ["pattern product:*", "preheat audit"]
    assert 'preheat_pattern_cliff_keys{command="audit",plan="",pattern="product:*"} 3000\n' in (tmp_path / "m.txt").read_text()


def test_a_sample_scales_each_pattern(preheat, shop):
    whole, row = (by_pattern(preheat(*AUDIT, *more))["product:*"] for more in ([], ["--sample", 4000]))
    assert row["scanned"] < 2000
    for field in ("keys", "bytes", "cliff_keys"):
        assert row[field] == pytest.approx(whole[field], rel=0.2)


@pytest.mark.parametrize("prefix", [b"it's [$a]:", b"\xff'\n\\:"])
def test_the_advised_command_mends_the_cliff(preheat, redis, prefix):
    spelled = "".join(f"\\{byte:03}" for byte in prefix)
    repeat(redis, 300, f"call('SET', '{spelled}' .. i, 'v', 'PXAT', at * 1000 + 500)")
    (advice,) = advised(preheat(*AUDIT), "expiries").values()
    command = advice.removeprefix("flatten with preheat").partition(", and add")[0]
    subprocess.run(["bash", "-c", f'"$0" {command} --yes --quiet', os.fspath(BINARY)], env=preheat.env, check=True)
    assert advised(preheat(*AUDIT), "expiries") == {}


def test_a_small_cliff_is_listed_among_many_patterns_with_its_overlap(preheat, redis, tmp_path):
    repeat(redis, 8000, "call('SETEX', string.char(97 + i % 10, 97 + math.floor(i / 10) % 8) .. ':' .. i, 9000 + i, 'v')")
    repeat(redis, 40, "call('SET', 'rare:' .. i, 'v', 'PXAT', at * 1000 + 500) call('SETEX', 'rare:' .. i .. ':page', 99 + i, 1)")
    report = preheat(*AUDIT, "--metrics", "m.txt")
    assert len(report["patterns"]) == 50 == (tmp_path / "m.txt").read_text().count("preheat_pattern_keys{")
    assert sum(row["keys"] for row in report["patterns"]) + report["other_patterns"]["keys"] == 8080
    assert 'also matches "rare:*:page"' in advised(report, "expiries")["rare:*"]
