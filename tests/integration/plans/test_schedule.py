"""When keys really expire, read back from Redis."""

import collections
import datetime
import time
import zoneinfo

import pytest
from support.harness import make_items, tier

ZONE = zoneinfo.ZoneInfo("Asia/Kathmandu")


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 2000)


def expiries(redis):
    return [milliseconds / 1000 for milliseconds in redis.each("PEXPIRETIME", redis.keys())]


def stamp(moment):
    return datetime.datetime.fromtimestamp(moment, ZONE).isoformat()


def window(start, end):
    """The daily window between two whole minutes."""
    return {"avoid": [{"from": stamp(start)[11:16], "to": stamp(end)[11:16]}], "timezone": ZONE.key}


@pytest.mark.parametrize("format", ["json", "hash"])
def test_hold_until_moves_the_whole_range(preheat, redis, format):
    hold = int(time.time()) + 86400
    preheat("run", preheat.plan(tier(value={"format": format}), ttl={"base": 1000, "hold_until": stamp(hold)}))
    assert collections.Counter(map(int, expiries(redis))) == {hold + second: 20 for second in range(100)}


def test_a_hold_that_has_passed_does_nothing(preheat):
    report = preheat("run", preheat.plan(ttl={"base": 1000, "hold_until": "2020-01-01T00:00:00Z"}))
    assert (report["tiers"][0]["ttl_min"], report["tiers"][0]["ttl_max"]) == (1000, 1100)


def test_avoid_steps_over_the_window_and_the_forecast_marks_it(preheat, redis):
    start = (int(time.time()) + 3600 + 300) // 60 * 60
    plan = preheat.plan(ttl={"base": "1h", "jitter": "1000s", **window(start, start + 1800)})
    report = preheat("run", plan)
    moments = expiries(redis)
    assert not [at for at in moments if start <= at < start + 1800] and min(moments) < start < max(moments)
    assert max(collections.Counter(map(int, moments)).values()) <= 2 + 3
    assert [b for b in report["expiries"]["buckets"] if b["avoided"] and b["keys"] == 0]
    text = preheat("preview", plan, text=True).stdout
    assert "(avoided)" in text and "peak: " in text and ZONE.key in text


@pytest.mark.parametrize("shards", [1, 3])
def test_the_limit_holds_over_tiers_copies_and_shards(preheat, redis, shards):
    plan = preheat.plan(tier(name="hot", key="hot:{id}", hot_keys=[1, 2, 3], copies=50), tier(),
                        ttl={"base": "1h", "jitter": "60s", "max_expiries_per_second": 10})
    reports = [preheat("run", plan, "--shard", f"{index}/{shards}") for index in range(shards)]
    counts = collections.Counter(map(int, expiries(redis)))
    assert sum(counts.values()) == 2150 and max(counts.values()) <= 10 and max(counts) - min(counts) < 260
    assert all(report["tiers"][1]["ttl_widened_by"] > 100 for report in reports)


@pytest.mark.parametrize("ttl, field", [
    ({"max_expiries_per_second": 1}, "max_expiries_per_second"), ({"jitter": "50%"}, "jitter"), ({"min": "2h"}, "min"),
    (lambda now: {"hold_until": stamp(now + 86400)}, "hold_until"),
    (lambda now: window(now + 1800, now + 20000), "avoid"),
])
def test_a_contradiction_names_both_fields_and_writes_nothing(preheat, redis, ttl, field):
    ttl = ttl(int(time.time())) if callable(ttl) else ttl
    plan = preheat.plan(tier(name="fine", key="a:{id}", hot_keys=[1]), tier(ttl={"max": "70m", **ttl}))
    error = preheat("run", plan, expect=2)["error"]
    assert f"ttl.{field}" in error and "ttl.max," in error and redis.keys() == []


@pytest.mark.parametrize("ttl, message", [
    ({"avoid": [{"from": "20:00", "to": "22:00"}]}, "needs ttl.timezone"), ({"hold_until": "2027-03-01 02:00"}, "UTC offset"),
    ({"timezone": "Mars/Olympus"}, "unknown time zone"), ({"hold_until": "2027-02-30T02:00:00Z"}, "UTC offset"),
    ({"avoid": [{"from": "08:00", "to": "20:00"}, {"from": "20:00", "to": "08:00"}], "timezone": "UTC"}, "whole day"),
])
def test_a_schedule_that_cannot_be_read(offline, ttl, message):
    assert message in offline("check", offline.plan(tier(ttl=ttl)), expect=2)["error"]


@pytest.mark.parametrize("existing", ["overwrite", "keep"])
def test_refresh_moves_keys_that_break_a_new_rule(preheat, redis, existing):
    preheat("run", preheat.plan())
    start = (int(time.time()) + 3600 + 200) // 60 * 60
    preheat("refresh", preheat.plan(ttl={"base": "1h", **window(start, start + 3600)}, write={"existing": existing}))
    assert not [at for at in expiries(redis) if start <= at < start + 3600]
    hold = start + 50000
    preheat("refresh", preheat.plan(ttl={"base": "1h", "hold_until": stamp(hold)}, write={"existing": existing}))
    assert min(expiries(redis)) >= hold
