"""`audit` and `respread` on a Redis that holds more than a cache: no harmful advice, and no secret in a report."""

import json
import random
import stat
import string
import struct
import time

import pytest

AUDIT = ("audit", "--window", "1ms")
FILES = ("--junit", "junit.xml", "--metrics", "metrics.txt", "--termination-log", "end.txt")


def fill(redis, keys, value="v", ttl=900):
    with redis.client.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.set(key, value, ex=ttl)
        pipeline.execute()


def advice_on(report, topic):
    return next(given["advice"] for given in report["advice"] if given["topic"] == topic)


def test_only_a_cache_is_advised_to_respread(preheat, redis):
    forms = ["product:%d", "session:%d", "passwordReset:%d", "lock:order:%d", "bull:mail:%d", "page:%d", "page:%d:lock"]
    for form in forms:
        fill(redis, [form % i for i in range(1000 if form == "session:%d" else 300)])
    report = preheat(*AUDIT, "--max-expiries-per-second", 100, expect=3)
    advice = {row["pattern"]: row["advice"][0]["advice"] for row in report["patterns"]}
    assert len(advice) == len(forms) and [glob for glob in advice if "respread" in advice[glob]] == ["product:*"]
    assert "respread" not in report["hint"] + advice_on(report, "expiries")


@pytest.mark.parametrize("maxmemory", [0, "1gb"])
@pytest.mark.parametrize("other", [["SET", "session:a", 1, "EX", 100], ["SET", "lock:a", 1, "EX", 100], ["RPUSH", "mail", 1]])
def test_only_a_cache_is_advised_to_evict_any_key(preheat, redis, maxmemory, other):
    redis.client.config_set("maxmemory", maxmemory)
    fill(redis, ["product:1", "product:2"])
    assert "allkeys-lfu" in advice_on(preheat(*AUDIT), "memory")
    redis(*other)
    assert "allkeys" not in advice_on(preheat(*AUDIT), "memory")


@pytest.mark.parametrize("count", [1, 3, 200])
def test_no_session_or_address_reaches_a_report(preheat, redis, tmp_path, count):
    dice = random.Random(count)

    def secrets(alphabet, length, suffix=""):
        return ["".join(dice.choices(alphabet, k=length)) + suffix for _ in range(count)]

    letters, mixed = string.ascii_lowercase, string.ascii_letters + string.digits
    forms = {"session:%s": secrets(letters, 10), "sess_%s": secrets(mixed, 26), "app_cache:%s": secrets(mixed, 40),
             ":1:django.contrib.sessions.cache%s": secrets(letters + string.digits, 32),
             "cart:%s:items": secrets(letters, 6, "@example.com"), "seen:%s": secrets(letters, 6, "%40example.org")}
    for form, values in forms.items():
        fill(redis, [form % value for value in values], ttl=None if "cart" in form else 900)
    for call in (AUDIT, ["discover"], ["purge", "--match", "*"], ["respread", "--match", "*"]):
        outcome = preheat(*call, *FILES)
        public = outcome.stderr + "".join((tmp_path / name).read_text() for name in FILES[1::2])
        assert [value for values in forms.values() for value in values if value in public] == []
    text = preheat(*AUDIT, text=True).stdout
    assert [value for form, values in forms.items() for value in values if value in text and "app_cache" not in form] == []


def test_a_report_file_keeps_its_mode(preheat, redis, tmp_path):
    modes = dict(zip(FILES[1::2], (0o600, 0o640, 0o600)))
    for name, mode in modes.items():
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    preheat(*AUDIT, *FILES)
    assert {name: stat.S_IMODE((tmp_path / name).stat().st_mode) for name in modes if (tmp_path / name).read_text()} == modes


# Each gives the value for an expiry time, and says which ways of respread would have an effect.
VALUES = {
    "rails 7.1": (lambda at: b"\x00\x11\x02" + struct.pack("<dl", at, -1) + b"text", ["down"]),
    "rails 7.1, no expiry": (lambda at: b"\x00\x11\x02" + struct.pack("<dl", -1, -1) + b"text", ["down", "up"]),
    "rails 7.0": (lambda at: b"\x00\x04\x08[\x07i\x06f\x0f%d" % at, ["down"]),
    "keyv": (lambda at: json.dumps({"value": "text", "expires": at * 1000}), ["down"]),
    "logical_expiry": (lambda at: json.dumps({"row": {"id": 1}, "until": at - 600}), []),
    "a row with a time": (lambda at: json.dumps({"id": 1, "ends": at - 600}), ["down", "up"]),
}


@pytest.mark.parametrize("kind", VALUES)
def test_respread_is_refused_where_the_application_would_see_the_same_cliff(preheat, redis, kind):
    make, ways = VALUES[kind]
    keys = [f"product:{i}" for i in range(50)]
    for way in ("up", "down"):
        fill(redis, keys, make(int(time.time()) + 3600), ttl=3600)
        before = redis.each("PEXPIRETIME", keys)
        preheat("respread", "--match", "product:*", "--spread", way, "--yes", expect=0 if way in ways else 3)
        assert (redis.each("PEXPIRETIME", keys) != before) == (way in ways)


def test_one_key_that_may_not_be_read_does_not_hide_the_expiry_in_the_others(preheat, redis):
    fill(redis, [f"product:{i}" for i in range(24)], VALUES["keyv"][0](int(time.time()) + 3600), ttl=3600)
    redis("ACL", "SETUSER", "most", "on", "nopass", "+@all", "~preheat:*", "~product:[^1]", "~product:??")
    preheat.env["PREHEAT_REDIS_URL"] = redis.url.replace("//", "//most:x@")
    before = redis("PEXPIRETIME", "product:2")
    report = preheat("respread", "--match", "product:*", "--spread", "up", "--yes", expect=3)
    assert "expir" in report["error"] and redis("PEXPIRETIME", "product:2") == before


@pytest.mark.parametrize("options", [["--spread", "both"], ["--jitter", "100%"]])
def test_respread_refuses_a_wrong_call(preheat, options):
    assert options[0] in preheat("respread", "--match", "*", *options, expect=2)["error"]


@pytest.mark.parametrize("listed, pattern", [("product:%d", "product:{id}"), (":1:item:%d:detail", ":1:item:{id}:detail")])
def test_the_list_of_another_tier_gets_one_error_with_the_pattern_that_reads_it(preheat, redis, db, listed, pattern):
    db("CREATE TABLE items AS SELECT generate_series(1, 30) AS id")
    fill(redis, [listed % i for i in range(1, 21)])
    tier = {"name": "items", "key": "item:{id}", "query": "SELECT id FROM items WHERE id = ANY($1)",
            "hot_keys": {"file": preheat.write("hot.txt", preheat("discover", text=True).stdout)}}
    (problem,) = preheat("run", preheat.plan(tier), expect=2)["problems"]
    assert f'pattern: "{pattern}"' in problem["hint"]
    tier["hot_keys"]["pattern"] = pattern
    assert preheat("run", preheat.plan(tier)).counts("written") == (20,)
